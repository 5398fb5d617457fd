package labtest

import (
	"testing"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

const (
	// A default burst is spent within floorLead, so it cannot stand in for the rate.
	floorLead, floorWindow = 300 * time.Millisecond, 500 * time.Millisecond
	floorPatience          = 30 * time.Second
	floorPoll              = 20 * time.Millisecond
)

// AwaitFloor waits until the meters together show half of a rate, in bits a second, for half a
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
	for from := start.Add(floorLead); best < rate/2; from = from.Add(floorPoll) {
		if from.Sub(start) > floorPatience {
			tb.Fatalf("traffic stayed under half of %.0f bit/s for %s: its best was %.1f%%", rate, floorPatience, 100*best/rate)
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
