package loader_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestChangesUnderLoadGiveNothingAway(t *testing.T) {
	inEachMode(t, []string{"police", "shape"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		changes := 100
		if labtest.Emulated() {
			changes = 20
		}
		bucket, sink := eth0.set("rate=500kbit burst=20kB"+mode).Resolved.Shared, labtest.Sink(t, n.Receiver)
		start := time.Now()
		stop := stream(t, lab.UDP{Rate: 3e6}, n.Sender, sink)
		for i := range changes {
			settings := fmt.Sprintf("rate=%dkbit burst=20kB", 499+i%2) + mode
			if i == changes/2 {
				settings += " max-flows=5000 rule=web proto=tcp rate=100kbit" // needs a new program, and then another
			}
			eth0.set(settings)
		}
		awaitFloor(t, bucket, sink)
		offered := stop()
		stats := eth0.drain(sink)

		assert.LessOrEqual(t, sink.Total(), allowance(bucket, start)+20_000+frameBytes)
		assert.Equal(t, offered, stats.Passed.Packets+stats.Dropped.Packets)
		assert.EqualValues(t, sink.Count(), stats.Passed.Packets)
	})
}

// At the low rate a large datagram takes eight minutes, and the queue is longer still.
func TestNoStallAfterALargeChangeOfRate(t *testing.T) {
	inEachMode(t, modes, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		for _, end := range []*lab.End{n.Sender, n.Receiver} {
			require.NoError(t, end.Netlink.LinkSetMTU(end.Link(), 65000))
		}
		queue, sink := "", labtest.Sink(t, n.Receiver)
		if mode != " mode=police" {
			queue = " queue=300kB"
		}
		eth0.set("rate=1kbit" + queue + mode)
		stream(t, lab.UDP{Size: 60_000, Rate: 30e6}, n.Sender, sink)
		await(t, "packets are held back", func() bool {
			stats := eth0.stats()
			return stats.Delayed.Packets+stats.Dropped.Packets >= 2
		})

		awaitFloor(t, eth0.set("rate=20mbit"+queue+mode).Resolved.Shared, sink)
	})
}

// What waits at the high rate would take minutes at the low one.
func TestNoStallAfterALargeCutInRate(t *testing.T) {
	inEachMode(t, []string{"shape", "leaky"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		bulk, later := labtest.Sink(t, n.Receiver), labtest.Sink(t, n.Receiver)
		eth0.set("rate=5mbit queue=2s" + mode)
		burst(t, 1200, n.Sender, bulk)

		bucket := eth0.set("rate=40kbit queue=1s" + mode).Resolved.Shared
		stream(t, lab.UDP{Rate: 4e4}, n.Sender, later)
		awaitFloor(t, bucket, later)
		await(t, "the old queue is gone", func() bool {
			return eth0.stats().DroppedLater.Packets+uint64(bulk.Count()) > 1000
		})
	})
}
