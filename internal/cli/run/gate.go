package run

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/policy"
)

const (
	license = "Dual MIT/GPL"
	// allowance is how many bytes pass a closed gate: enough for a handshake, a query or TCP's first window.
	allowance      = 16 << 10
	mostInterfaces = 1 << 14
	loopbackIndex  = 1
)

// A gate stands between the sockets of a cgroup and each interface that has no limit for them yet. At
// their first packet there it rings the bell, and past the allowance it drops until it is opened. So
// only the interfaces that a command uses need a limit, and none is unlimited meanwhile.
type gate struct {
	doors    *ebpf.Map // by the index of an interface
	programs map[ebpf.AttachType]*ebpf.Program
	links    []link.Link
}

// A door is the state of a gate at one interface.
type door struct{ IsOpen, PassedBytes uint32 }

// Where a door's fields are, and those of struct __sk_buff.
const (
	doorIsOpen, doorPassedBytes      = 0, 4
	skbLength, skbArrival, skbDevice = 0, 36, 40
)

// gateSides holds what differs between the directions. At egress the verdict 2 drops a packet as a
// full queue does; with 0 the sender would get EPERM.
var gateSides = map[policy.Direction]struct {
	attach ebpf.AttachType
	index  int16
	drop   int32
}{
	policy.Egress:  {ebpf.AttachCGroupInetEgress, skbDevice, 2},
	policy.Ingress: {ebpf.AttachCGroupInetIngress, skbArrival, 0},
}

// newGate loads a closed gate for each direction that has a rate.
func newGate(rates map[policy.Direction]policy.Rate, b *bell) (g *gate, err error) {
	g = &gate{programs: map[ebpf.AttachType]*ebpf.Program{}}
	if g.doors, err = ebpf.NewMap(&ebpf.MapSpec{
		Name: "nettb_doors", Type: ebpf.Hash, KeySize: 4, ValueSize: 8, MaxEntries: mostInterfaces, Flags: unix.BPF_F_NO_PREALLOC,
	}); err != nil {
		return nil, fmt.Errorf("make a map of interfaces: %w", err)
	}
	for direction := range rates {
		side := gateSides[direction]
		if g.programs[side.attach], err = ebpf.NewProgram(&ebpf.ProgramSpec{
			Name: "nettb_gate", Type: ebpf.CGroupSKB, AttachType: side.attach, License: license,
			Instructions: g.instructions(side.index, side.drop, b),
		}); err != nil {
			return nil, errors.Join(fmt.Errorf("load a program for cgroups: %w", err), g.close())
		}
	}
	return g, nil
}

// attach lasts until close, or the end of this process.
func (g *gate) attach(cgroup *os.File) error {
	for side, program := range g.programs {
		attached, err := link.AttachRawLink(link.RawLinkOptions{Target: int(cgroup.Fd()), Program: program, Attach: side})
		if err != nil {
			return fmt.Errorf("attach a program to %s: %w", cgroup.Name(), err)
		}
		g.links = append(g.links, attached)
	}
	return nil
}

func (g *gate) instructions(index int16, drop int32, b *bell) asm.Instructions {
	const key, value, pass = -8, -16, 1
	mapAndKey := asm.Instructions{asm.LoadMapPtr(asm.R1, g.doors.FD()), asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, key)}
	return slices.Concat(asm.Instructions{
		asm.LoadMem(asm.R6, asm.R1, skbLength, asm.Word),
		asm.LoadMem(asm.R0, asm.R1, index, asm.Word),
		asm.JLE.Imm(asm.R0, loopbackIndex, "pass"),
		asm.StoreMem(asm.RFP, key, asm.R0, asm.Word),
	}, mapAndKey, asm.Instructions{
		asm.FnMapLookupElem.Call(),
		asm.JNE.Imm(asm.R0, 0, "known"),
		// The first packet makes a closed door, and rings.
		asm.StoreImm(asm.RFP, value+doorIsOpen, 0, asm.Word),
		asm.StoreMem(asm.RFP, value+doorPassedBytes, asm.R6, asm.Word),
	}, mapAndKey, asm.Instructions{
		asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, value),
		asm.Mov.Imm(asm.R4, int32(ebpf.UpdateNoExist)),
		asm.FnMapUpdateElem.Call(),
		asm.JNE.Imm(asm.R0, 0, "drop"),
	}, b.instructions(), asm.Instructions{
		asm.Ja.Label("pass"),

		asm.LoadMem(asm.R1, asm.R0, doorIsOpen, asm.Word).WithSymbol("known"),
		asm.JNE.Imm(asm.R1, 0, "pass"),
		asm.LoadMem(asm.R1, asm.R0, doorPassedBytes, asm.Word),
		asm.JGE.Imm(asm.R1, allowance, "drop"),
		asm.Add.Imm(asm.R0, doorPassedBytes),
		asm.StoreXAdd(asm.R0, asm.R6, asm.Word),

		asm.Mov.Imm(asm.R0, pass).WithSymbol("pass"), asm.Return(),
		asm.Mov.Imm(asm.R0, drop).WithSymbol("drop"), asm.Return(),
	})
}

// waiting lists the interfaces at which packets have met a closed door.
func (g *gate) waiting() (indexes []int, err error) {
	var index uint32
	var state door
	entries := g.doors.Iterate()
	for entries.Next(&index, &state) {
		if state.IsOpen == 0 {
			indexes = append(indexes, int(index))
		}
	}
	return indexes, entries.Err()
}

func (g *gate) open(index int) error { return g.doors.Put(uint32(index), door{IsOpen: 1}) }

// forget makes an interface new to the gate again.
func (g *gate) forget(index int) error {
	if err := g.doors.Delete(uint32(index)); !errors.Is(err, ebpf.ErrKeyNotExist) {
		return err
	}
	return nil
}

func (g *gate) close() (err error) {
	for _, attached := range g.links {
		err = errors.Join(err, attached.Close())
	}
	for _, program := range g.programs {
		err = errors.Join(err, program.Close())
	}
	return errors.Join(err, g.doors.Close())
}
