package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// paces is the traffic of one limit: the target's under "", each rule's under its name, and each
// site's under sitesPrefix and its name.
type paces map[string]flows.Pace

// measurePaces watches the limits' counters, and returns the paces and the sites by limit. It is quick unless
// there is traffic, which needs a second to even out. A limit with no counters is left out.
func measurePaces(ctx context.Context, l *loader.Loader, limits []loader.Status) (map[string]paces, map[string][]loader.Site) {
	type reading struct {
		loader.Stats
		sites []loader.Site
		at    time.Time
	}
	first, measured := map[string]reading{}, map[string]paces{}
	sites, reader := map[string][]loader.Site{}, newSiteReader(l)
	for _, limit := range limits {
		sites[limit.ID] = reader.of(limit)
		if stats, err := l.Stats(limit); err == nil {
			first[limit.ID], measured[limit.ID] = reading{stats, sites[limit.ID], time.Now()}, paces{}
		}
	}
	isBusy := false
	for _, found := range first {
		isBusy = isBusy || found.Passed.Packets > 0
	}
	// The first wait outlasts the 200 ms for which TCP pauses under a policer.
	for _, wait := range []time.Duration{250 * time.Millisecond, 750 * time.Millisecond} {
		if !isBusy {
			break
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, sites
		}
		isBusy, reader = false, newSiteReader(l)
		for _, limit := range limits {
			before, isKnown := first[limit.ID]
			sites[limit.ID] = reader.of(limit)
			if after, err := l.Stats(limit); isKnown && err == nil {
				measured[limit.ID] = pacesBetween(before.Stats, after, time.Since(before.at))
				measured[limit.ID].addSites(before.sites, sites[limit.ID], time.Since(before.at))
				isBusy = isBusy || measured[limit.ID][""].Offered > 0
			}
		}
	}
	return measured, sites
}

func (p paces) addSites(before, after []loader.Site, elapsed time.Duration) {
	for i := range after {
		if i < len(before) && before[i].Name == after[i].Name {
			p[sitesPrefix+after[i].Name] = flows.PaceBetween(&before[i].Counters, &after[i].Counters, elapsed)
		}
	}
}

func pacesBetween(before, after loader.Stats, elapsed time.Duration) paces {
	found := paces{"": flows.PaceBetween(&before.Counters, &after.Counters, elapsed)}
	for i, rule := range after.Rules {
		if i < len(before.Rules) && before.Rules[i].Name == rule.Name {
			found[rule.Name] = flows.PaceBetween(&before.Rules[i].Counters, &rule.Counters, elapsed)
		}
	}
	return found
}

// describeUse gives a pace against a rate, if there is one: "9.80 Mbit/s of 10mbit (98%)".
func describeUse(pace flows.Pace, rate policy.Rate) string {
	now := pace.In(rate)
	if rate.IsZero() {
		return flows.Rate(now)
	}
	return fmt.Sprintf("%s of %s (%.0f%%)", flows.Rate(now), rate, 100*float64(now.PerSecond)/float64(rate.PerSecond))
}
