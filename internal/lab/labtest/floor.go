package labtest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
)

const (
	// A default burst is spent within floorLead, so it cannot stand in for the rate.
	floorLead, floorWindow = 300 * time.Millisecond, 500 * time.Millisecond
	floorPatience          = 30 * time.Second
	floorPoll              = 20 * time.Millisecond
)

// Steady reports whether the clock counts instructions, so that no test is ever held up.
func Steady() bool { return os.Getenv("NETTB_TEST_STEADY") == "1" }

// floorPart is how much of its rate a limit must pass. Only a steady clock allows a close look.
func floorPart() float64 {
	if Steady() {
		return 0.95
	}
	return 0.5
}

// AwaitFloor waits until the meters together show the floor of a rate, in bits a second, for half a
// second. Call it while traffic is offered at that rate or more. A busy machine only takes longer
// to get there, but a limit that lets too little through never does, and fails the test.
func AwaitFloor(tb testing.TB, rate float64, meters ...*lab.Meter) {
	tb.Helper()
	awaitFloor(tb, rate, time.Now(), meters...)
}

// AwaitFloorOfEach is AwaitFloor for meters that each have a bucket of this rate to themselves.
func AwaitFloorOfEach(tb testing.TB, rate float64, meters ...*lab.Meter) {
	tb.Helper()
	start := time.Now()
	for _, meter := range meters {
		awaitFloor(tb, rate, start, meter)
	}
}

func awaitFloor(tb testing.TB, rate float64, start time.Time, meters ...*lab.Meter) {
	tb.Helper()
	best := 0.0
	for from := start.Add(floorLead); best < floorPart()*rate; from = from.Add(floorPoll) {
		if from.Sub(start) > floorPatience {
			tb.Fatalf("traffic stayed under %.0f%% of %.0f bit/s for %s: its best was %.1f%%", 100*floorPart(), rate, floorPatience, 100*best/rate)
		}
		to := from.Add(floorWindow)
		time.Sleep(time.Until(to))
		seen := 0.0
		for _, meter := range meters {
			seen += meter.Rate(from, to)
		}
		best = max(best, seen)
	}
}

// AssertTCPKeepsTo runs a TCP flow on each path, which is a sender and a receiver, until together
// they reach the floor of a rate in bits a second. They may be ahead of that rate by so many bytes
// at most. It returns the wire bytes that arrived.
func AssertTCPKeepsTo(tb testing.TB, rate float64, ahead int64, tcp lab.TCP, paths ...[2]*lab.End) int64 {
	tb.Helper()
	ctx, stop := context.WithCancel(tb.Context())
	defer stop()
	tcp.Meter = lab.NewMeter()
	start := time.Now()
	var flows []*lab.TCPFlow
	for _, path := range paths {
		flow, err := tcp.Start(ctx, path[0], path[1])
		require.NoError(tb, err)
		flows = append(flows, flow)
	}
	AwaitFloor(tb, rate, tcp.Meter)
	stop()
	for _, flow := range flows {
		require.NoError(tb, flow.Wait())
	}
	arrived := tcp.Meter.Total()
	assert.LessOrEqual(tb, arrived, int64(rate/8*time.Since(start).Seconds())+ahead, "more got through than %.0f bit/s allows", rate)
	return arrived
}
