package queue

import (
	"fmt"
	"math"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// The limiter leaves a packet's class in a note (bpf/note.h), and a filter on the root reads it.
// HTB would also take it from the packet's priority, but VLANs, Wi-Fi and other programs read that.

// Offsets in struct __sk_buff.
const (
	skbLength    = 0
	skbClassNote = 56 // cb[2]
	skbGSOSize   = 176
)

// classifier sends a packet whose note another program has cleared into the target's bulk leaf. One
// with segments of over so many bytes goes by no class.
func classifier(largest int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Imm32(asm.R0, Handle),
		asm.LoadMem(asm.R2, asm.R1, skbGSOSize, asm.Word),
		asm.JNE.Imm(asm.R2, 0, "measured"),
		asm.LoadMem(asm.R2, asm.R1, skbLength, asm.Word),
		asm.JGT.Imm(asm.R2, largest, "done").WithSymbol("measured"),
		asm.LoadMem(asm.R0, asm.R1, skbClassNote, asm.Word),
		asm.Mov.Reg(asm.R2, asm.R0),
		asm.RSh.Imm(asm.R2, 16),
		asm.JEq.Imm(asm.R2, Handle>>16, "done"),
		asm.Mov.Imm32(asm.R0, int32(firstBulkID(0))),
		asm.Return().WithSymbol("done"),
	}
}

func filterName(leaf leafKind) string { return "nettb-" + string(leaf) }

func putFilter(device netdev.Device, leaf leafKind) error {
	if fault, err := filterFault(device, leaf); fault == "" || err != nil {
		return err
	}
	// If the MTU is raised, a splitter must not get the packets that it would drop.
	const linkHeaders = 32
	largest := int32(math.MaxInt32)
	if leaf == splitLeaf {
		largest = largestSplitMTU + linkHeaders
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Name: "nettb_class", Type: ebpf.SchedCLS, Instructions: classifier(largest)})
	if err != nil {
		return fmt.Errorf("load htb's filter: %w", err)
	}
	defer program.Close()
	err = netlink.FilterReplace(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: device.Attrs().Index, Parent: Handle, Handle: 1, Protocol: unix.ETH_P_ALL, Priority: 1},
		Fd:          program.FD(), Name: filterName(leaf),
	})
	if err != nil {
		return fmt.Errorf("add htb's filter, which needs the kernel's cls_bpf: %w", err)
	}
	return nil
}

func filterFault(device netdev.Device, leaf leafKind) (string, error) {
	filters, err := netdev.Dump(func() ([]netlink.Filter, error) { return netlink.FilterList(device.Link, Handle) })
	has := func(leaf leafKind) bool {
		return slices.ContainsFunc(filters, func(filter netlink.Filter) bool {
			program, isBPF := filter.(*netlink.BpfFilter)
			return isBPF && program.Name == filterName(leaf)
		})
	}
	switch {
	case err != nil || has(leaf) || leaf == splitLeaf && has(fqLeaf):
		return "", err
	case has(splitLeaf):
		return "its MTU has outgrown its htb leaves", nil
	default:
		return "its htb filter is gone", nil
	}
}
