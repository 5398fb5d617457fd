package metrics

import (
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
)

// remainder follows the traffic of a limit that matches no rule, which the kernel counts only as
// part of the total. A plain difference would not do for a counter: it dips when a rule's packet
// comes between two reads, which Prometheus takes for a reset, and leaps when a rule is removed.
type remainder struct {
	total, value maps.Counters
	rules        map[string]maps.Counters
	retired      maps.Counters // of the rules that are gone
}

// update returns the counters as of these stats. They never go down while the total does not.
func (r *remainder) update(stats loader.Stats) maps.Counters {
	if hasRestarted(r.total, stats.Counters) {
		*r = remainder{}
	}
	var matched maps.Counters
	rules := make(map[string]maps.Counters, len(stats.Rules))
	for _, rule := range stats.Rules {
		rules[rule.Name], matched = rule.Counters, matched.Plus(rule.Counters)
	}
	for name, before := range r.rules {
		if hasRestarted(before, rules[name]) {
			r.retired = r.retired.Plus(before)
		}
	}
	r.total, r.rules = stats.Counters, rules
	matched = matched.Plus(r.retired)
	// The total is read first, so the difference is never too high.
	totals, parts := fields(&r.total), fields(&matched)
	for i, value := range fields(&r.value) {
		*value = max(*value, *totals[i]-min(*parts[i], *totals[i]))
	}
	return r.value
}

func hasRestarted(before, after maps.Counters) bool {
	return after.Passed.Packets < before.Passed.Packets || after.Dropped.Packets < before.Dropped.Packets
}

func fields(c *maps.Counters) []*uint64 {
	all := []*uint64{&c.Marked}
	for _, count := range []*maps.Count{&c.Passed, &c.Delayed, &c.Dropped, &c.HandedBack, &c.WouldDrop, &c.WouldDelay} {
		all = append(all, &count.Packets, &count.Bytes)
	}
	return all
}
