package loader_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// bypass sends frames of one flow around the limiter, and waits until each has arrived or was dropped.
func (s subject) bypass(from *lab.End, to *lab.Sink, count int) {
	s.t.Helper()
	accounted := func() uint64 { return s.stats().DroppedLater.Packets + uint64(to.Count()) }
	before := accounted()
	frame := from.UDPFrame(netip.AddrPortFrom(from.IPv4, 9), to.Addr, make([]byte, frameBytes-42))
	_, err := lab.Frames{Frame: func(int) []byte { return frame }, Count: count, BypassQdisc: true}.Send(s.t.Context(), from)
	require.NoError(s.t, err)
	await(s.t, "all is counted", func() bool { return accounted() >= before+uint64(count) })
}

func TestAGuardHoldsFlowAndRuleRates(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{
		"flow-rate=2mbit",
		"flow-rate=2mbit per=dst",
		"rule=web proto=tcp dport=1 rule=all proto=udp,tcp rate=2mbit",
		"flow-rate=1gbit rule=all proto=udp,tcp flow-rate=2mbit",
		"rule=all proto=udp,tcp rate=2mbit rule=marked mark=1 exempt=true",
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t, labtest.Silent)
			upload, _ := addPod(t, n.Sender, policy.Egress, settings)
			assert.True(t, upload.requireState(loader.Enforced).Guarded)
			sink, start := labtest.Sink(t, n.Receiver), time.Now()
			upload.bypass(n.Sender, sink, 3000)
			const bytesPerSecond, mostAhead = 250e3, 800e3
			assert.Positive(t, sink.Total())
			assert.LessOrEqual(t, float64(sink.Total()), bytesPerSecond*time.Since(start).Seconds()+mostAhead)
		})
	}
}

func TestAnHonestPodLosesNothingToItsGuard(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{
		"flow-rate=8mbit",
		"rate=16mbit flow-rate=8mbit per=dst",
		"rate=16mbit rule=all proto=udp rate=8mbit weight=2",
		"rate=16mbit quota=500kB/1h over-quota=2mbit",
		"quota=100kB/1h rule=marked mark=1 exempt=true",
		"flow-rate=1mbit rule=marked mark=1 flow-rate=16mbit rule=all proto=udp rate=1mbit",
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t, labtest.Silent)
			upload, _ := addPod(t, n.Sender, policy.Egress, settings)
			sink := labtest.Sink(t, n.Receiver)
			send(t, lab.UDP{Count: 4000, Rate: 32e6, Mark: 1}, n.Sender, sink)
			assert.Zero(t, upload.drain(sink).DroppedLater.Bytes, "a qdisc counts no bytes")
			assert.Positive(t, sink.Total())
		})
	}
}

func (s subject) spent() (all []uint64) {
	s.t.Helper()
	for _, usage := range s.status().Usage {
		all = append(all, usage.Used)
	}
	return all
}

func TestAGuardCountsWhatGetsAroundAQuotaAndNothingTwice(t *testing.T) {
	t.Parallel()
	for settings, quotas := range map[string]int{
		"quota=500kB/1h":                                 1,
		"quota=500kB/1h rate=8mbit":                      1,
		"quota=1GB/1h rule=all proto=udp quota=500kB/1h": 2,
		"quota=500kB/1h rule=x mark=1":                   1,
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			n := labtest.Pair(t, labtest.Silent)
			upload, _ := addPod(t, n.Sender, policy.Egress, settings)
			assert.Empty(t, upload.requireState(loader.Enforced).Notes)
			sink := labtest.Sink(t, n.Receiver)
			assertSpent := func(bytes uint64) {
				t.Helper()
				assert.EqualValues(t, bytes, sink.Total())
				assert.Equal(t, slices.Repeat([]uint64{bytes}, quotas), upload.spent())
			}
			send(t, lab.UDP{Count: 100, Rate: 4e6}, n.Sender, sink)
			upload.drain(sink)
			assertSpent(100e3)
			upload.bypass(n.Sender, sink, 100)
			assertSpent(200e3)
			// The quota runs out while these wait in the queue.
			send(t, lab.UDP{Count: 1000, Rate: 12e6}, n.Sender, sink)
			await(t, "the quota's worth has arrived", func() bool { return sink.Total() >= 500e3 })
			assert.Zero(t, upload.stats().DroppedLater.Bytes)
			upload.bypass(n.Sender, sink, 1000)
			assertSpent(500e3)
		})
	}
}

func TestAGuardCountsNoOffloadedPacketTwice(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	upload, _ := addPod(t, n.Sender, policy.Egress, "rate=16mbit quota=1GB/1h")
	assertTCPKeepsTo(t, upload.status().Resolved.Shared, lab.TCP{}, n.Sender, n.Receiver)
	await(t, "the quota has what the limiter has passed", func() bool { return upload.spent()[0] == upload.stats().Passed.Bytes })
}

func TestAGuardSlowsBeyondAQuota(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	upload, _ := addPod(t, n.Sender, policy.Egress, "quota=100kB/1h over-quota=2mbit")
	sink, start := labtest.Sink(t, n.Receiver), time.Now()
	upload.bypass(n.Sender, sink, 3000)
	const bytesPerSecond, mostAhead = 250e3, 800e3
	assert.Greater(t, float64(sink.Total()), 100e3)
	assert.LessOrEqual(t, float64(sink.Total()), bytesPerSecond*time.Since(start).Seconds()+mostAhead)
}
