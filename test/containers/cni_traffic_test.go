//go:build containers

package containers

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestCNIRuntimesNoBurstIsUnset(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	for _, burst := range []uint64{2147483647, 4294967295, 34359738359} {
		pod := n.pod(fmt.Sprint("burst-", burst), n.chain("ptp")).annotated(cniBandwidth{10e6, burst, 10e6, burst}).start()
		assertCNIHeld(t, pod.End, n.outside, 10e6)
		assertCNIHeld(t, n.outside, pod.End, 10e6)
	}
}

func TestCNIEgressIsWhatThePodSends(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"bridge", "ptp"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			n := newCNINode(t)
			sender := n.pod("sender", n.chain(kind, `"egressRate": 10000000`)).start()
			receiver := n.pod("receiver", n.chain(kind, `"ingressRate": 10000000`)).start()
			assert.Equal(t, []string{"pod:shop/receiver ingress 10000000 enforced", "pod:shop/sender egress 10000000 enforced"}, n.limits())

			assertCNIHeld(t, sender.End, n.outside, 10e6)
			assertCNIFree(t, n.outside, sender.End, 10e6)
			assertCNIHeld(t, n.outside, receiver.End, 10e6)
			assertCNIFree(t, receiver.End, n.outside, 10e6)
		})
	}
}

func TestCNILimitsTrafficBetweenPodsOnABridge(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	limited := n.pod("limited", n.chain("bridge")).annotated(cniBandwidth{IngressRate: 10e6, EgressRate: 10e6}).start()
	neighbour := n.pod("neighbour", n.chain("bridge")).start()
	assertCNIHeld(t, limited.End, neighbour.End, 10e6)
	assertCNIHeld(t, neighbour.End, limited.End, 10e6)
}

func TestCNILimitsAMacvlanInside(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	macvlan := `{"type": "macvlan", "master": "eth0", "ipam": {"type": "static", "addresses": [{"address": "10.0.1.9/24"}]}}`
	pod := n.pod("web", n.list("1.0.0", macvlan, n.entry(`"egressRate": 10000000, "ingressRate": 10000000`))).start()
	assertCNIHeld(t, pod.End, n.outside, 10e6)
	assertCNIHeld(t, n.outside, pod.End, 10e6)
	shown := n.nettb.Must("status").Stdout
	assert.Contains(t, shown, "no host-side veth")
	assert.NotContains(t, shown, "mode police", "the download waits in a veth pair")
}

func TestCNISubnetsAreThoseOfThePeer(t *testing.T) {
	t.Parallel()
	for _, subnets := range []string{`"unshapedSubnets": ["10.0.1.2/32"]`, `"shapedSubnets": ["10.0.1.1/32"]`} {
		t.Run(subnets, func(t *testing.T) {
			t.Parallel()
			n := newCNINode(t)
			pod := n.pod("web", n.chain("bridge", subnets)).annotated(cniBandwidth{IngressRate: 10e6, EgressRate: 10e6}).start()
			assertCNIFree(t, pod.End, n.outside, 10e6)
			assertCNIFree(t, n.outside, pod.End, 10e6)
			assertCNIHeld(t, pod.End, n.host, 10e6)
			assertCNIHeld(t, n.host, pod.End, 10e6)
		})
	}
}

func TestCNIFlowRateHoldsEachFlow(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	pod := n.pod("web", n.chain("ptp", `"flowRate": 10000000`)).annotated(cniBandwidth{EgressRate: 1e9}).start()
	assertCNIHeld(t, pod.End, n.outside, 10e6)
	assertCNIHeld(t, n.outside, pod.End, 10e6)
	assert.Greater(t, transferRate(t, pod.End, n.outside, 8, 1e6), 20e6, "each flow has a bucket of its own")
}

func TestCNIPodsAreTargets(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	pod := n.pod("web", n.chain("bridge")).annotated(cniBandwidth{EgressRate: 100e6}).start()
	transferRate(t, pod.End, n.outside, 1, 1e6)

	assert.Equal(t, "cni", n.report("status", "pod:shop/web")[0].Source)
	assert.Greater(t, n.report("stats", "pod:shop/web")[0].Passed.Bytes, int64(1e6))
	busiest := n.report("flows", "--sort", "bytes")[0]
	assert.Equal(t, "pod:shop/web", busiest.Target)
	assert.Greater(t, busiest.Passed.Bytes, int64(1e6))

	n.nettb.Must("set", "pod:shop/web", "--rate", "10mbit")
	assertCNIHeld(t, pod.End, n.outside, 10e6)
	assert.NoError(t, pod.check(), "an operator's change is no fault")
	require.NoError(t, pod.del())
	n.assertNoState()
}

func TestCNIPodWithNoBandwidthCanGetALimit(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	pod := n.pod("web", n.chain("ptp")).start()
	assert.Empty(t, n.limits())
	assert.NoError(t, pod.check())
	assertCNIFree(t, n.outside, pod.End, 10e6)

	n.nettb.Must("set", "pod:shop/web", "--ingress", "--rate", "10mbit")
	assertCNIHeld(t, n.outside, pod.End, 10e6)
	require.NoError(t, pod.del())
	n.assertNoState()
}

func TestCNIGuardHoldsAPodThatDeletesItsQdisc(t *testing.T) {
	t.Parallel()
	const rate = 10e6
	n := newCNINode(t)
	pod := n.pod("web", n.chain("bridge")).annotated(cniBandwidth{EgressRate: rate}).start()
	require.NoError(t, pod.check())
	root := &netlink.GenericQdisc{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: pod.Index, Parent: netlink.HANDLE_ROOT}}
	require.NoError(t, pod.Netlink.QdiscDel(root))
	assertCNIError(t, pod.check(), 100, "pod:shop/web egress")

	// Raw frames that bypass the qdisc miss the program inside as well, so only the guard is left.
	inner, err := pod.Netlink.LinkByIndex(pod.Index)
	require.NoError(t, err)
	bridge, err := n.host.Netlink.LinkByName("cni0")
	require.NoError(t, err)
	pod.MAC, pod.Peer = inner.Attrs().HardwareAddr, &lab.End{MAC: bridge.Attrs().HardwareAddr}
	sink := labtest.Sink(t, n.outside)
	frame := pod.UDPFrame(netip.AddrPortFrom(pod.IPv4, 9), sink.Addr, make([]byte, 1200))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	start := time.Now()
	_, err = lab.Frames{Frame: func(int) []byte { return frame }, Count: 10000, PerSecond: 10000, BypassQdisc: true}.Send(ctx, pod.End)
	require.NoError(t, err)
	elapsed := time.Since(start)

	require.Eventually(t, func() bool { return float64(sink.Total()) > rate/8/2 }, time.Minute, 10*time.Millisecond)
	const guardBurst = 600 << 10
	assert.Less(t, float64(sink.Total()), rate/8*elapsed.Seconds()+guardBurst)
	assert.Positive(t, n.report("stats", "pod:shop/web")[0].DroppedLater.Packets)
}
