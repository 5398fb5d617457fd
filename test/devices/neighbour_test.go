package devices

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

// Offsets in struct __sk_buff.
const skbMark, skbPriority, skbTCIndex, skbTCClassid = 8, 32, 44, 72

// expect drops a packet unless a field has the value.
func expect(field int16, value int32) asm.Instructions {
	return asm.Instructions{asm.LoadMem(asm.R2, asm.R1, field, asm.Word), asm.JNE.Imm(asm.R2, value, "drop")}
}

func write(field int16, value int32) asm.Instructions {
	return asm.Instructions{asm.Mov.Imm(asm.R2, value), asm.StoreMem(asm.R1, field, asm.R2, asm.Word)}
}

// addNeighbour attaches another tool's tc program, which runs after nettb's and accepts what its steps do not drop.
func (s *site) addNeighbour(ns *lab.Namespace, device, side string, steps ...asm.Instructions) {
	s.t.Helper()
	const accept, drop = 0, 2
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: append(slices.Concat(steps...),
		asm.JEq.Imm(asm.R1, 0, "drop"), // never, but the verifier refuses code that nothing leads to
		asm.Mov.Imm(asm.R0, accept), asm.Return(), asm.Mov.Imm(asm.R0, drop).WithSymbol("drop"), asm.Return())})
	require.NoError(s.t, err)
	defer program.Close()
	link, err := ns.Netlink.LinkByName(device)
	require.NoError(s.t, err)
	s.run(ns, "", "tc", "qdisc", "replace", "dev", device, "clsact")
	parent := map[string]uint32{ingress: netlink.HANDLE_MIN_INGRESS, egress: netlink.HANDLE_MIN_EGRESS}[side]
	require.NoError(s.t, ns.Netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: link.Attrs().Index, Parent: parent, Protocol: unix.ETH_P_ALL, Priority: 100},
		Fd:          program.FD(), Name: "neighbour", DirectAction: true,
	}))
}

// addFieldOwner stands for a program that keeps flags in a packet's fields, as Cilium does. It
// trusts them to be clear as a packet comes in, and to be as it wrote them when the packet leaves.
func (s *site) addFieldOwner(in, out string) {
	const flags = 0x8005
	s.addNeighbour(s.host.Namespace, in, ingress, expect(skbTCIndex, 0), expect(skbTCClassid, 0), expect(skbMark, 0),
		write(skbTCIndex, flags), write(skbTCClassid, flags), write(skbMark, flags))
	if out != "" {
		s.addNeighbour(s.host.Namespace, out, egress, expect(skbTCIndex, flags), expect(skbMark, flags))
	}
}
