package loader_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// addPod takes inner's namespace for a pod, and its peer's for the host.
func addPod(t *testing.T, inner *lab.End, direction policy.Direction, settings string) (subject, loader.Pod) {
	pod := loader.Pod{Sandbox: loader.Sandbox{ID: "0123", Name: "shop/web", Netns: inner.Path(), Interface: inner.Name}}
	s := egressOf(t, inner.Peer)
	s.target, s.direction = pod.Target(), direction
	require.NoError(t, s.from.Do(func() error {
		_, err := s.AddPod(t.Context(), pod, map[policy.Direction]policy.Limit{direction: limitOf(t, settings)})
		return err
	}))
	return s, pod
}

func TestAPodCannotGetAroundItsGuard(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	upload, _ := addPod(t, n.Sender, policy.Egress, "rate=2mbit")
	status, sink := upload.requireState(loader.Enforced), labtest.Sink(t, n.Receiver)
	assert.True(t, status.Guarded)

	start := time.Now()
	assertTCPKeepsTo(t, status.Resolved.Shared, lab.TCP{}, n.Sender, n.Receiver)
	assert.Zero(t, upload.stats().DroppedLater, "honest traffic never meets the guard")

	const count = 2000
	frame := n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, 9), sink.Addr, make([]byte, frameBytes-42))
	_, err := lab.Frames{Frame: func(int) []byte { return frame }, Count: count, BypassQdisc: true}.Send(t.Context(), n.Sender)
	require.NoError(t, err)
	// The guard may also drop the last packet of the transfer.
	await(t, "all is counted", func() bool { return upload.stats().DroppedLater.Packets+uint64(sink.Count()) >= count })
	bucket := status.Resolved.Shared
	assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+int64(bucket.Queue.Tokens(bucket.Rate))+3*largestPacket)

	upload.set("")
	assert.False(t, upload.requireState(loader.Counting).Guarded)
	host := labtest.Snapshot(t, n.Receiver, upload.StateDir())
	assert.Zero(t, host.Programs+host.Filters)
}

func TestAPodsDownloadIsShapedOnTheHost(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	host, inner, empty := n.Sender, n.Receiver, t.TempDir()
	hostBefore, innerBefore := labtest.Snapshot(t, host, empty), labtest.Snapshot(t, inner, empty)
	download, pod := addPod(t, inner, policy.Ingress, "rate=4mbit")
	bucket := download.requireState(loader.Enforced).Resolved.Shared
	assert.Equal(t, policy.Shape, bucket.Mode)
	assert.Equal(t, innerBefore, labtest.Snapshot(t, inner, empty))

	assertTCPKeepsTo(t, bucket, lab.TCP{}, host, inner)

	outer := download
	outer.target, outer.direction = policy.Target{Interface: host.Name}, policy.Egress
	assert.Contains(t, outer.set("rate=1mbit").Resolved.Shared.Reason, "pod:shop/web already shapes there")
	outer.clear()
	download.requireState(loader.Enforced)

	require.NoError(t, host.Do(func() error { return download.RemovePod(t.Context(), pod) }))
	assert.Equal(t, hostBefore, labtest.Snapshot(t, host, download.StateDir()))
}
