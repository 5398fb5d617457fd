package subscriber

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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

// Warnings name the sites that a limit or its subscribers have and the other lacks, and the rates
// that cannot cover their minimums. The sites are those of the limit's file, each after its parent.
func (m *Minimums) Warnings(limit policy.Limit, sites []Site) (warnings []string) {
	exceeds := func(rate policy.Rate, sum uint64) bool {
		return !rate.IsZero() && !rate.Packets && sum > rate.PerSecond
	}
	check := func(prefix string, rate policy.Rate, sum uint64) {
		if exceeds(rate, sum) {
			warnings = append(warnings, fmt.Sprintf("%sthe subscribers' minimums add up to %s, so rate %s cannot give all of them theirs at once",
				prefix, policy.Rate{PerSecond: sum}, rate))
		}
	}
	check("", limit.Shared.Rate, m.total)
	unknown := maps.Clone(m.bySite)
	for _, rule := range limit.WithoutPercentages().Rules {
		var sum uint64
		for _, site := range rule.Site {
			if _, isKnown := m.bySite[site]; !isKnown {
				warnings = append(warnings, fmt.Sprintf("rule %s: no subscriber has site %s", rule.Name, policy.Quote(site.String())))
			}
			sum += m.bySite[site]
			delete(unknown, site)
		}
		check("rule "+rule.Name+": ", rule.Shared.Rate, sum)
	}
	if limit.Subscribers.Sites == "" {
		return warnings
	}
	var short, missing []string
	below := map[string]uint64{}
	for _, site := range slices.Backward(sites) {
		sum := below[site.Name] + m.bySite[policy.SiteName(site.Name)]
		if below[site.Parent] += sum; exceeds(site.At(m.side), sum) {
			short = append(short, policy.Quote(site.Name))
		}
		delete(unknown, policy.SiteName(site.Name))
	}
	if slices.Reverse(short); short != nil {
		warnings = append(warnings, "the subscribers' minimums add up to more than these sites can give them at once: "+someOf(short))
	}
	delete(unknown, "")
	for _, name := range slices.Sorted(maps.Keys(unknown)) {
		missing = append(missing, policy.Quote(name.String()))
	}
	if missing != nil {
		warnings = append(warnings, MissingSites(missing...))
	}
	return warnings
}

// MissingSites is the warning for sites that subscribers have and their file lacks. The names are quoted.
func MissingSites(names ...string) string {
	return "these sites are not in the file of sites, so their subscribers have only their plans: " + someOf(names)
}

func someOf(names []string) string {
	const mostNamed = 5
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed], ", "), len(names)-mostNamed)
	}
	return strings.Join(names, ", ")
}
