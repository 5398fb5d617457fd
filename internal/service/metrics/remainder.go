package metrics

import (
	"cmp"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
)

// remainders are those of one limit's target, under "", and of each rule that is or has been a parent.
type remainders map[string]*remainder

// update returns the target's and each rule's own traffic, less that of the rules below. They add up to the total.
func (all remainders) update(stats loader.Stats) map[string]maps.Counters {
	own, below := map[string]maps.Counters{"": stats.Counters}, map[string][]loader.RuleStats{"": nil}
	for _, rule := range stats.Rules {
		own[rule.Name], below[rule.Parent] = rule.Counters, append(below[rule.Parent], rule)
	}
	for name := range below {
		all[name] = cmp.Or(all[name], &remainder{})
	}
	for name, rest := range all {
		if total, isThere := own[name]; isThere {
			own[name] = rest.update(loader.Stats{Counters: total, Rules: below[name]})
		} else {
			delete(all, name)
		}
	}
	return own
}

// remainder follows the traffic of a level that matches no rule below it, which the kernel counts only as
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
