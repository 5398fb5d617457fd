package loader_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/labtest"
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
