package cli

import (
	"time"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func (a *app) localTime() time.Time {
	if a.clock.IsZero() {
		a.clock = a.loader().LocalTime()
	}
	return a.clock
}

// A phase says whether a rule's times hold now, and until when.
type phase struct {
	isOn bool
	// ends is zero if it never does.
	now, ends time.Time
}

// phaseOf takes a rule with no times as always on.
func phaseOf(match policy.Match, now time.Time) phase {
	if len(match.When) == 0 {
		return phase{isOn: true}
	}
	return phase{policy.Schedule(match.When).Holds(now), now, policy.Schedule(match.When).NextChange(now)}
}

// end is as short as it can be: "07:00", or "Mon 07:00" if that is a day away or more.
func (p phase) end() string {
	layout := "15:04"
	if p.ends.Second() != 0 {
		layout = time.TimeOnly
	}
	if p.ends.Sub(p.now) >= 24*time.Hour {
		layout = "Mon " + layout
	}
	return p.ends.Format(layout)
}

// scheduledNow names the rules whose times have begun and will end.
func scheduledNow(limit loader.Status, now time.Time) (names []string) {
	for i, rule := range limit.Limit.Rules {
		if p := phaseOf(rule.Match, now); p.isOn && !p.ends.IsZero() && limit.Rules[i].Reason == "" && limit.State != loader.Broken && limit.Attach != "" {
			names = append(names, "rule "+rule.Name+" until "+p.end())
		}
	}
	return names
}

type phaseJSON struct {
	IsOn   *bool `json:"active,omitzero"`
	Change int64 `json:"next_change_unix_ms,omitzero"`
}

func encodePhase(match policy.Match, now time.Time) phaseJSON {
	if len(match.When) == 0 {
		return phaseJSON{}
	}
	p := phaseOf(match, now)
	return phaseJSON{&p.isOn, unixMilli(p.ends)}
}
