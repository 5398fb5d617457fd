package main

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/nettb/nettb/internal/lab"
)

// attachedPrograms lists the programs on one of an interface's tcx hooks.
func attachedPrograms(ns *lab.Namespace, index int, hook ebpf.AttachType) (ids []ebpf.ProgramID) {
	check(ns.Do(func() error {
		for _, program := range must(link.QueryPrograms(link.QueryOptions{Target: index, Attach: hook})).Programs {
			ids = append(ids, program.ID)
		}
		return nil
	}))
	return ids
}

const baselineKeySize = 40

// baselineTime times the least that any per-flow limiter does.
func baselineTime(t *trial) sample {
	n, _ := t.network(false)
	flows := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.LRUHash, KeySize: baselineKeySize, ValueSize: 64, MaxEntries: 4096}))
	defer flows.Close()
	var key [baselineKeySize]byte
	copy(key[:], frames(n, smallFrame, 0, 1)(0)[addressesAt:portsAt+4])
	check(flows.Put(key, [64]byte{}))
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: baseline(flows)}))
	defer program.Close()
	found, nanoseconds := timeProgram(n, program)
	if found != 1 {
		check(errors.New("the baseline program did not find its flow"))
	}
	return sample{nanoseconds}
}

// baseline copies an IPv4 frame's addresses and ports into a key, reads the
// clock and looks the key up. It returns 1 if the flow is there.
func baseline(flows *ebpf.Map) asm.Instructions {
	const dataAt, dataEndAt = 76, 80 // in struct __sk_buff
	program := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, dataAt, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, dataEndAt, asm.Word),
		asm.Mov.Imm(asm.R0, 0),
		asm.Mov.Reg(asm.R4, asm.R2),
		asm.Add.Imm(asm.R4, payloadAt),
		asm.JGT.Reg(asm.R4, asm.R3, "exit"),
	}
	for at := int16(0); at < baselineKeySize; at += 8 {
		program = append(program, asm.StoreMem(asm.RFP, at-baselineKeySize, asm.R0, asm.DWord))
	}
	for at := int16(0); at < portsAt+4-addressesAt; at += 4 {
		program = append(program,
			asm.LoadMem(asm.R4, asm.R2, addressesAt+at, asm.Word),
			asm.StoreMem(asm.RFP, at-baselineKeySize, asm.R4, asm.Word))
	}
	return append(program,
		asm.FnKtimeGetNs.Call(),
		asm.LoadMapPtr(asm.R1, flows.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -baselineKeySize),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "exit"),
		asm.Mov.Imm(asm.R0, 1),
		asm.Return().WithSymbol("exit"))
}
