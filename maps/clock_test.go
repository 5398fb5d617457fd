package maps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// One flow runs for years. It must change its rule in the very millisecond that Go's own clock says.
func TestRulesGoByTheLocalClock(t *testing.T) {
	const limit = `rate: 100gbit, rules: [{name: timed, when: ["fri-sun 22:00-07:00", "02:15-02:45:30", wed]}]`
	for _, name := range []string{"Europe/Berlin", "Australia/Lord_Howe", "America/St_Johns"} {
		zone, err := time.LoadLocation(name)
		require.NoError(t, err)
		start := time.Date(2040, time.February, 1, 12, 0, 0, 0, zone)
		r := newRig(t, limit, withLeases, func(c *maps.Config) { c.Clock = maps.NewLocalClock(zone, time.Duration(start.UnixNano())) })
		schedule, frame := policy.Schedule(r.config.Resolved.Rules[0].Match.When), toPort(1)
		var matched uint64
		for change := start; change.Before(start.AddDate(0, scaled(14, 3), 0)); {
			change = schedule.NextChange(change)
			for _, at := range []time.Time{change.Add(-2 * time.Millisecond), change.Add(-time.Millisecond), change} {
				if r.now = at.Sub(start); schedule.Holds(at) {
					matched++
				}
				require.True(t, r.passes(frame, 100))
				require.Equal(t, matched, r.rule("timed").Passed.Packets, at)
			}
		}
		require.NotZero(t, matched)
	}
}
