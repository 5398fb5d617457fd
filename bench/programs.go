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

// loadBaseline loads the least that any per-flow limiter does, with the flows of two senders in its table.
func loadBaseline(t *trial, n *lab.Network, flowsEach int) *ebpf.Program {
	flows := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.LRUHash, KeySize: baselineKeySize, ValueSize: 64, MaxEntries: 16384}))
	defer flows.Close()
	for sender := range 2 {
		frame := frames(n, smallFrame, sender, flowsEach)
		for flow := range flowsEach {
			var key [baselineKeySize]byte
			copy(key[:], frame(flow)[addressesAt:portsAt+4])
			check(flows.Put(key, [64]byte{}))
		}
	}
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: baseline(flows)}))
	t.cleanup(func() { _ = program.Close() })
	return program
}

func baselineTime(t *trial) sample {
	n, _ := t.network(false)
	found, nanoseconds := timeProgram(n, loadBaseline(t, n, 1))
	if found != 1 {
		check(errors.New("the baseline program did not find its flow"))
	}
	return sample{nanoseconds}
}

// baselineLimiter attaches the baseline, which limits nothing, to show the most that a limiter of 1,000 flows could reach.
var baselineLimiter = limiter{name: "clock and lookup", peer: true, install: func(t *trial, end *lab.End) {
	program := loadBaseline(t, &lab.Network{Sender: end, Receiver: end.Peer}, 500)
	check(end.Do(func() error {
		attached := must(link.AttachTCX(link.TCXOptions{Interface: end.Index, Program: program, Attach: ebpf.AttachTCXEgress}))
		t.cleanup(func() { _ = attached.Close() })
		return nil
	}))
}}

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
