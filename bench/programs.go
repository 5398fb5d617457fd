package main

import (
	"encoding/binary"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/nettb/nettb/bpf"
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

// assembled attaches a program that limits nothing, to show what the hook and its parts cost.
func assembled(name string, assemble func(*trial) asm.Instructions) limiter {
	return limiter{name: name, peer: true, install: func(t *trial, end *lab.End) {
		program := must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: assemble(t)}))
		defer program.Close()
		check(end.Do(func() error {
			attached := must(link.AttachTCX(link.TCXOptions{Interface: end.Index, Program: program, Attach: ebpf.AttachTCXEgress}))
			t.cleanup(func() { _ = attached.Close() })
			return nil
		}))
	}}
}

var returnPass = asm.Instructions{asm.Mov.Imm(asm.R0, -1), asm.Return()}

var onlyReturns = assembled("a bare return", func(*trial) asm.Instructions { return returnPass })

// onlyLooksUp is the least that exact counters for each flow cost: one lookup in an array with the
// shortest entries, and one atomic addition. The index is a hash of an IPv4 frame's ports.
var onlyLooksUp = assembled("a lookup and a count", func(t *trial) asm.Instructions { return t.lookUpAndCount(8, manyFlowsTable) })

// onlyLooksUpFlows does the same in a table that takes as much memory as nettb's of so many entries.
func onlyLooksUpFlows(entries uint32) limiter {
	return assembled(onlyLooksUp.name, func(t *trial) asm.Instructions {
		return t.lookUpAndCount(int32(binary.Size(bpf.NettbFlow{})), entries)
	})
}

// behind puts a program in front of a qdisc.
func behind(program, qdisc limiter) limiter {
	return limiter{name: qdisc.name + " behind " + program.name, peer: true, install: func(t *trial, end *lab.End) {
		qdisc.install(t, end)
		program.install(t, end)
	}}
}

func (t *trial) lookUpAndCount(valueSize int32, entries uint32) asm.Instructions {
	const dataAt, dataEndAt = 76, 80 // in struct __sk_buff
	const golden32 = 0x9e3779b1 - 1<<32
	table := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: uint32(valueSize), MaxEntries: entries}))
	t.cleanup(func() { _ = table.Close() })
	return asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, dataAt, asm.Word),
		asm.LoadMem(asm.R3, asm.R1, dataEndAt, asm.Word),
		asm.Add.Imm(asm.R2, payloadAt),
		asm.JGT.Reg(asm.R2, asm.R3, "pass"),
		asm.LoadMem(asm.R2, asm.R2, portsAt-payloadAt, asm.Word),
		asm.HostTo(asm.BE, asm.R2, asm.Word),
		asm.Mul.Imm32(asm.R2, golden32),
		asm.Mul.Imm(asm.R2, int32(entries)),
		asm.RSh.Imm(asm.R2, 32),
		asm.StoreMem(asm.RFP, -4, asm.R2, asm.Word),
		asm.LoadMapPtr(asm.R1, table.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, "pass"),
		asm.Mov.Imm(asm.R1, 1),
		asm.StoreXAdd(asm.R0, asm.R1, asm.DWord),
		asm.Mov.Imm(asm.R0, -1).WithSymbol("pass"),
		asm.Return(),
	}
}
