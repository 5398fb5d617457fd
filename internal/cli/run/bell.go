package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
)

// No tracepoint tells of a process that starts in another cgroup than its parent's, so the bell also
// rings by the clock. Where the kernel has no tracepoints at all, it rings more often.
const ringsEvery, ringsBlindlyEvery = 500 * time.Millisecond, 50 * time.Millisecond

// A bell lets the kernel say that there is something to look at: a gate has met a new interface,
// or some process of the machine has changed its cgroup.
type bell struct {
	ring   *ebpf.Map
	reader *ringbuf.Reader
	moves  link.Link // nil if the kernel cannot tell of them
}

func newBell() (b *bell, err error) {
	b = new(bell)
	if b.ring, err = ebpf.NewMap(&ebpf.MapSpec{Name: "nettb_bell", Type: ebpf.RingBuf, MaxEntries: uint32(os.Getpagesize())}); err != nil {
		return nil, fmt.Errorf("make a ring buffer: %w", err)
	}
	if b.reader, err = ringbuf.NewReader(b.ring); err != nil {
		return nil, errors.Join(err, b.ring.Close())
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "nettb_moves", Type: ebpf.RawTracepoint, License: license,
		Instructions: slices.Concat(b.instructions(), asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}),
	})
	if err == nil {
		defer program.Close()
		b.moves, _ = link.AttachRawTracepoint(link.RawTracepointOptions{Name: "cgroup_attach_task", Program: program})
	}
	return b, nil
}

// instructions ring the bell from a program. They use the 8 bytes at 32 below the frame pointer.
func (b *bell) instructions() asm.Instructions {
	const at = -32
	return asm.Instructions{
		asm.StoreImm(asm.RFP, at, 0, asm.Word),
		asm.LoadMapPtr(asm.R1, b.ring.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, at),
		asm.Mov.Imm(asm.R3, 4),
		asm.Mov.Imm(asm.R4, 0),
		asm.FnRingbufOutput.Call(),
	}
}

// listen returns a channel that has a value whenever the bell has rung, until it is closed.
func (b *bell) listen(ctx context.Context) <-chan struct{} {
	rung, period := make(chan struct{}, 1), ringsEvery
	if b.moves == nil {
		period = ringsBlindlyEvery
	}
	go func() {
		for ctx.Err() == nil {
			b.reader.SetDeadline(time.Now().Add(period))
			if _, err := b.reader.Read(); errors.Is(err, ringbuf.ErrClosed) {
				return
			}
			select {
			case rung <- struct{}{}:
			default:
			}
		}
	}()
	return rung
}

func (b *bell) close() (err error) {
	if b.moves != nil {
		err = b.moves.Close()
	}
	return errors.Join(err, b.reader.Close(), b.ring.Close())
}
