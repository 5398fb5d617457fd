package devices

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// Offsets in struct __sk_buff.
const skbMark, skbPriority, skbTCIndex, skbCB, skbTCClassid = 8, 32, 44, 48, 72

// expect drops a packet unless a field has the value.
func expect(field int16, value int32) asm.Instructions {
	return asm.Instructions{asm.LoadMem(asm.R2, asm.R1, field, asm.Word), asm.JNE.Imm(asm.R2, value, "drop")}
}

func write(field int16, value int32) asm.Instructions {
	return asm.Instructions{asm.Mov.Imm(asm.R2, value), asm.StoreMem(asm.R1, field, asm.R2, asm.Word)}
}

// handOn leaves every packet to the next program. It is a branch, as the verifier refuses code that nothing leads to.
func handOn() asm.Instructions {
	return asm.Instructions{asm.JEq.Imm(asm.R1, 0, "stay"), asm.Mov.Imm(asm.R0, -1), asm.Return(), asm.Mov.Imm(asm.R0, 0).WithSymbol("stay")}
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

// Both directions of a router are limited, and its firewall sets fields that a tc program then checks.
func TestAFirewallKeepsItsFieldsAndCannotFlushALimit(t *testing.T) {
	const mark, priority = 0x1234, 6
	for _, mode := range []string{"police", "shape"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newQuietRouter(t)
			s.deliver(egress, 1) // ARP is done before the neighbour would drop it
			s.nettb.Must("set", "in0", "--ingress", "--mode", mode, "--rate", "10mbit")
			s.nettb.Must("set", "out0", "--mode", mode, "--rate", "10mbit")
			s.nettb.Must("set", "out0", "--rule", "marked", "--mark", "0x1234", "--rate", "1mbit")
			s.run(s.host.Namespace, `table ip t {
				chain in { type filter hook prerouting priority 0; meta mark set 0x1234; }
				chain out { type filter hook postrouting priority 0; meta priority set "0:6"; }
			}
			`, "nft", "-f", "-")
			checks := slices.Concat(expect(skbMark, mark), expect(skbTCIndex, 0), expect(skbPriority, priority))
			s.addNeighbour(s.host.Namespace, "out0", egress, checks)
			s.deliver(egress, 5)
			assert.EqualValues(t, 5, s.counted())

			s.run(s.host.Namespace, "", "nft", "flush", "ruleset")
			s.run(s.host.Namespace, "", "tc", "filter", "del", "dev", "out0", egress, "pref", "100")
			s.deliver(egress, 5)
			assert.EqualValues(t, 5+5, s.passed("out0").Packets)
			for _, limit := range s.statuses() {
				assert.Equal(t, "enforced", limit.State, limit.Reason)
			}
		})
	}
}

func TestADownloadWaitsAndKeepsTheFieldsThatANeighbourWrites(t *testing.T) {
	t.Parallel()
	const packets, flags = 5, 0x8005
	s := newQuietRouter(t)
	s.deliver(egress, 1) // ARP is done before the neighbour would drop it
	steps := slices.Concat(write(skbMark, flags), write(skbTCIndex, flags))
	for word := range int16(5) {
		steps = append(steps, write(skbCB+4*word, 0)...)
	}
	s.addNeighbour(s.host.Namespace, "in0", ingress, steps, handOn())
	s.addNeighbour(s.host.Namespace, "out0", egress, expect(skbMark, flags), expect(skbTCIndex, flags))
	s.nettb.Must("set", "in0", "--ingress", "--mode", "shape", "--rate", "1mbit")
	s.deliver(egress, packets)
	assert.EqualValues(t, packets, s.passed("in0").Packets)
	assert.Equal(t, "enforced", s.onlyStatus().State)
}

// Cilium removes every filter from a hook that it takes over, and its bandwidth manager replaces the root qdisc.
func TestALimitThatANeighbourRemovesIsBroken(t *testing.T) {
	for name, c := range map[string]struct{ direction, command string }{
		"filters": {ingress, "filter del dev eth0 ingress"},
		"qdisc":   {egress, "qdisc replace dev eth0 root pfifo"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.nettb.Must("set", "eth0", "--"+c.direction, "--mode", "shape", "--rate", "10mbit")
			s.run(s.host.Namespace, c.command+"\n", "tc", "-batch", "-")
			assert.Equal(t, "broken", s.onlyStatus().State)
			s.deliver(c.direction, 3)
		})
	}
}

func TestARuleStaysExemptBesideAProgramThatClearsItsNotes(t *testing.T) {
	t.Parallel()
	s := newQuietRouter(t)
	s.deliver(egress, 1)
	var steps asm.Instructions
	for word := range int16(5) {
		steps = append(steps, write(skbCB+4*word, 0)...)
	}
	s.addNeighbour(s.host.Namespace, "out0", egress, steps)
	s.nettb.Must("set", "out0", "--rate", "8kbit")
	warnings := s.nettb.Must("set", "out0", "--rule", "free", "--proto", "udp", "--exempt").Stderr
	if !labtest.HasFQ(t) {
		assert.Contains(t, warnings, "all packets wait in one queue")
		return
	}
	assert.NotContains(t, warnings, "one queue")
	assert.NotContains(t, s.nettb.Exec(exec.Command("tc", "qdisc", "show", "dev", "out0")).Stdout, "htb")
	s.deliver(egress, 200)
}
