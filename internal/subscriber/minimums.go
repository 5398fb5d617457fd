package subscriber

import (
	"fmt"

	"github.com/nettb/nettb/policy"
)

// Minimums adds up the minimums of subscribers on one side, for each site.
type Minimums struct {
	side   policy.SubscriberSide
	bySite map[policy.SiteName]uint64
	total  uint64
}

// NewMinimums starts with those of some subscribers.
func NewMinimums(side policy.SubscriberSide, all ...Subscriber) *Minimums {
	m := &Minimums{side: side, bySite: map[policy.SiteName]uint64{}}
	for i := range all {
		m.Add(&all[i])
	}
	return m
}

// Add counts one more subscriber.
func (m *Minimums) Add(s *Subscriber) {
	minimum := s.At(m.side).MinRate.PerSecond
	m.bySite[policy.SiteName(s.Site)] += minimum
	m.total += minimum
}

// Warnings name a limit's sites that have no subscribers, and its rates that cannot cover their minimums.
func (m *Minimums) Warnings(limit policy.Limit) (warnings []string) {
	check := func(prefix string, rate policy.Rate, sum uint64) {
		if !rate.IsZero() && !rate.Packets && sum > rate.PerSecond {
			warnings = append(warnings, fmt.Sprintf("%sthe subscribers' minimums add up to %s, so rate %s cannot give all of them theirs at once",
				prefix, policy.Rate{PerSecond: sum}, rate))
		}
	}
	check("", limit.Shared.Rate, m.total)
	for _, rule := range limit.Rules {
		var sum uint64
		for _, site := range rule.Site {
			if _, isKnown := m.bySite[site]; !isKnown {
				warnings = append(warnings, fmt.Sprintf("rule %s: no subscriber has site %s", rule.Name, policy.Quote(site.String())))
			}
			sum += m.bySite[site]
		}
		check("rule "+rule.Name+": ", rule.Shared.Rate, sum)
	}
	return warnings
}
