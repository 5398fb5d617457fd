// Package stopgap holds a new veth to an allowance while its limit is being set. It loads in a
// moment, and pins nothing, so the kernel removes it if the process ends.
package stopgap

import (
	"fmt"
	"io"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/nettb/nettb/policy"
)

// Attach lets so many bytes pass one side of an interface, and drops the rest until it is closed.
// It fails with ebpf.ErrNotSupported on a kernel without tcx, where a filter would outlast the process.
func Attach(index int, side policy.Direction, allowance uint64) (io.Closer, error) {
	passed, err := ebpf.NewMap(&ebpf.MapSpec{Name: "nettb_stopgap", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	if err != nil {
		return nil, fmt.Errorf("make the stopgap's counter: %w", err)
	}
	defer passed.Close()
	const next, drop, lengthOffset = -1, 2, 0
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "nettb_stopgap", Type: ebpf.SchedCLS, Instructions: asm.Instructions{
		asm.LoadMapValue(asm.R2, passed.FD(), 0),
		asm.LoadMem(asm.R3, asm.R2, 0, asm.DWord),
		asm.LoadImm(asm.R4, int64(allowance), asm.DWord),
		asm.Mov.Imm(asm.R0, drop),
		asm.JGE.Reg(asm.R3, asm.R4, "end"),
		asm.LoadMem(asm.R3, asm.R1, lengthOffset, asm.Word),
		asm.StoreXAdd(asm.R2, asm.R3, asm.DWord),
		asm.Mov.Imm(asm.R0, next),
		asm.Return().WithSymbol("end"),
	}})
	if err != nil {
		return nil, fmt.Errorf("load the stopgap: %w", err)
	}
	defer program.Close()
	hook := ebpf.AttachTCXEgress
	if side == policy.Ingress {
		hook = ebpf.AttachTCXIngress
	}
	attached, err := link.AttachTCX(link.TCXOptions{Interface: index, Program: program, Attach: hook, Anchor: link.Head()})
	if err != nil {
		return nil, fmt.Errorf("attach the stopgap: %w", err)
	}
	return attached, nil
}
