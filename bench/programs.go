package main

import (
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

// onlyLooksUp is the least that exact counters for each flow cost: one lookup in an LRU table with
// the shortest key, and one atomic addition. It reads nothing of the packet, and drops it if the
// entry is missing.
var onlyLooksUp = assembled("a lookup and a count", func(t *trial) asm.Instructions {
	table := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.LRUHash, KeySize: 8, ValueSize: 8, MaxEntries: 16384}))
	t.cleanup(func() { _ = table.Close() })
	check(table.Put(uint64(0), uint64(0)))
	return append(asm.Instructions{
		asm.Mov.Imm(asm.R2, 0),
		asm.StoreMem(asm.RFP, -8, asm.R2, asm.DWord),
		asm.LoadMapPtr(asm.R1, table.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -8),
		asm.FnMapLookupElem.Call(),
		asm.JNE.Imm(asm.R0, 0, "found"),
		asm.Mov.Imm(asm.R0, 2),
		asm.Return(),
		asm.Mov.Imm(asm.R1, 1).WithSymbol("found"),
		asm.StoreXAdd(asm.R0, asm.R1, asm.DWord),
	}, returnPass...)
})
