package loader_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// A queue that does not know the overhead would let out at once what the program takes to be waiting.
func TestTheQueueChargesTheOverhead(t *testing.T) {
	t.Parallel()
	const frame, cost, count = 64, 318, 100 // 50 bytes and 200 more fill six cells
	n := labtest.Pair(t, labtest.Silent)
	eth0 := egressOf(t, n.Sender)
	timeToSend := func(settings string) time.Duration {
		sink := labtest.Sink(t, n.Receiver)
		eth0.set("mode=leaky rate=80kB/s queue=2s " + settings)
		start := time.Now()
		send(t, lab.UDP{Size: frame, Count: count}, n.Sender, sink)
		await(t, "all has arrived", func() bool { return sink.Count() == count })
		return sink.Arrivals()[count-1].At.Sub(start)
	}
	atFullCost := (count - 2) * cost * time.Second / 80_000
	assert.Greater(t, timeToSend("overhead=200,atm"), atFullCost)
	await(t, "frames cost their length again", func() bool { return timeToSend("") < atFullCost })
}
