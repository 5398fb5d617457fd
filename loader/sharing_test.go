package loader_test

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
)

// bystander is someone else's filter, which counts packets and ends their way through the hook.
type bystander struct {
	t     *testing.T
	count *ebpf.Map
}

func hookQdisc(end *lab.End, isIngressOnly bool) netlink.Qdisc {
	attrs := netlink.QdiscAttrs{LinkIndex: end.Index, Parent: netlink.HANDLE_CLSACT, Handle: netlink.MakeHandle(0xffff, 0)}
	if isIngressOnly {
		return &netlink.Ingress{QdiscAttrs: attrs}
	}
	return &netlink.Clsact{QdiscAttrs: attrs}
}

// addBystander adds its filter as tc does by default, and its qdisc unless one is there.
func addBystander(t *testing.T, end *lab.End, parent uint32, isIngressOnly bool) bystander {
	return addFilter(t, end, parent, isIngressOnly, netlink.TC_ACT_OK)
}

func addFilter(t *testing.T, end *lab.End, parent uint32, isIngressOnly bool, verdict netlink.TcAct) bystander {
	count, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1})
	require.NoError(t, err)
	t.Cleanup(func() { _ = count.Close() })
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{
		asm.LoadMapValue(asm.R1, count.FD(), 0), asm.Mov.Imm(asm.R2, 1), asm.StoreXAdd(asm.R1, asm.R2, asm.DWord),
		asm.Mov.Imm(asm.R0, int32(verdict)), asm.Return(),
	}})
	require.NoError(t, err)
	defer program.Close()
	if err := end.Netlink.QdiscAdd(hookQdisc(end, isIngressOnly)); err != nil {
		require.ErrorIs(t, err, unix.EEXIST)
	}
	require.NoError(t, end.Netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: end.Index, Parent: parent, Protocol: unix.ETH_P_ALL, Priority: 49152},
		Fd:          program.FD(), Name: "bystander", DirectAction: true,
	}))
	return bystander{t, count}
}

func (b bystander) seen() (packets uint64) {
	require.NoError(b.t, b.count.Lookup(uint32(0), &packets))
	return packets
}

func TestSharingTheHook(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ isFirst, isIngress, isIngressOnly bool }{
		"clsact before":        {isFirst: true},
		"clsact after":         {},
		"ingress qdisc before": {true, true, true},
		"ingress qdisc after":  {false, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t, labtest.Silent)
			end, parent, sink := n.Sender, uint32(netlink.HANDLE_MIN_EGRESS), labtest.Sink(t, n.Receiver)
			eth0 := egressOf(t, end)
			if c.isIngress {
				end, parent, eth0 = n.Receiver, netlink.HANDLE_MIN_INGRESS, egressOf(t, n.Receiver).ingress()
			}
			const settings = "rate=1pps burst=10p mode=police"
			if !c.isFirst {
				eth0.set(settings)
			}
			other := addBystander(t, end, parent, c.isIngressOnly)
			eth0.set(settings)
			assert.Empty(t, eth0.requireState(loader.Enforced).Notes)

			send(t, lab.UDP{Count: 100}, n.Sender, sink)
			await(t, "the limit has dropped", func() bool { return eth0.stats().Dropped.Packets > 0 })
			eth0.clear()
			send(t, lab.UDP{Count: 100}, n.Sender, sink)
			await(t, "the other filter has seen all that arrived", func() bool {
				return sink.Count() >= 110 && other.seen() == uint64(sink.Count())
			})
		})
	}
}

func TestEgressBesideAnIngressQdisc(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0 := egressOf(t, n.Sender)
	addBystander(t, n.Sender, netlink.HANDLE_MIN_INGRESS, true)
	before := labtest.Snapshot(t, n.Sender, eth0.StateDir())
	if _, err := eth0.try("rate=1mbit"); labtest.HasTCX(t) {
		require.NoError(t, err)
		eth0.requireState(loader.Enforced)
		eth0.clear()
	} else {
		require.ErrorContains(t, err, "replace it with clsact")
	}
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, eth0.StateDir()))
}

func TestAProgramAheadIsNoted(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0 := egressOf(t, n.Sender)
	eth0.set("rate=1mbit")
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}})
	require.NoError(t, err)
	defer program.Close()
	require.NoError(t, n.Sender.Do(func() error {
		if eth0.status().Attach == "clsact" {
			return netlink.FilterAdd(&netlink.BpfFilter{
				FilterAttrs: netlink.FilterAttrs{LinkIndex: n.Sender.Index, Parent: netlink.HANDLE_MIN_EGRESS, Protocol: unix.ETH_P_ALL, Priority: 1},
				Fd:          program.FD(), DirectAction: true,
			})
		}
		ahead, err := link.AttachTCX(link.TCXOptions{Interface: n.Sender.Index, Program: program, Attach: ebpf.AttachTCXEgress, Anchor: link.Head()})
		t.Cleanup(func() { _ = ahead.Close() })
		return err
	}))
	assert.Contains(t, fmt.Sprint(eth0.status().Notes), "another program runs first on eth0")

	eth0.clear()
	eth0.set("rate=1mbit")
	assert.Empty(t, eth0.status().Notes)
}

func TestClearLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, queues := range map[string]int{"one queue": 1, "four queues": 4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t, labtest.Silent, labtest.Queues(queues))
			require.NoError(t, n.Sender.Netlink.LinkSetTxQLen(n.Sender.Link(), (queues-1)*100))
			out := egressOf(t, n.Sender)
			in, before := out.ingress(), labtest.Snapshot(t, n.Sender, out.StateDir())
			out.set("rate=1mbit")
			in.set("rate=1mbit")
			out.set("rate=2mbit rule=web proto=tcp rate=1mbit")
			assert.Equal(t, before.QueueLength, labtest.Snapshot(t, n.Sender, out.StateDir()).QueueLength)

			out.clear()
			in.requireState(loader.Enforced)
			in.clear()
			assert.Equal(t, before, labtest.Snapshot(t, n.Sender, out.StateDir()))
		})
	}
}
