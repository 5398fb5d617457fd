package servetest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// Limits lists what `nettb status` reports, each as "TARGET DIRECTION SOURCE STATE RATE".
func Limits(t *testing.T, nettb *labtest.Runner) (lines []string) {
	t.Helper()
	report := labtest.Decode[struct {
		Targets []struct {
			Target, Direction, Source, State string
			Rate                             uint64 `json:"rate_bits_per_second"`
		}
	}](t, nettb.Run("status", "--json"))
	for _, limit := range report.Targets {
		lines = append(lines, fmt.Sprintf("%s %s %s %s %gmbit", limit.Target, limit.Direction, limit.Source, limit.State, float64(limit.Rate)/1e6))
	}
	return lines
}

// AwaitLimits waits until Limits gives just these.
func AwaitLimits(t *testing.T, nettb *labtest.Runner, want ...string) {
	t.Helper()
	var got []string
	defer func() { assert.Equal(t, want, got) }()
	Await(t, "the limits", func() bool {
		got = Limits(t, nettb)
		return slices.Equal(want, got)
	})
}

// AssertEventsLed checks that five changes in a row, made since start, were not left to the
// service's periodic pass, which would need 20 seconds for them. An emulated guest may too.
func AssertEventsLed(t *testing.T, start time.Time) {
	t.Helper()
	if !labtest.Emulated() {
		assert.Less(t, time.Since(start), 19*time.Second)
	}
}
