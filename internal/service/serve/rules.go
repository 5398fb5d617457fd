package serve

import (
	"slices"
	"time"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/loader"
)

const cgroupPoll = 100 * time.Millisecond

// ruleWatch follows what rules name outside their limit. A rule's cgroup is made anew each time
// that its service starts, and so is the interface of a container that it has for a sender.
type ruleWatch struct {
	ids    map[string]uint64 // by path; 0 if absent, or not yet looked at
	polled time.Time
	// hasSenders is set if a rule has a `from`, for which any new interface may matter.
	hasSenders bool
}

// watch sets the cgroups to watch to those that the limits' rules name.
func (w *ruleWatch) watch(limits []loader.Status) {
	ids := map[string]uint64{}
	w.hasSenders = false
	for _, limit := range limits {
		for _, rule := range limit.Limit.Rules {
			w.hasSenders = w.hasSenders || len(rule.From) > 0
			if rule.Cgroup != "" {
				ids[rule.Cgroup] = w.ids[rule.Cgroup]
			}
		}
	}
	w.ids = ids
}

// nextPoll never fires if there is nothing to watch.
func (w *ruleWatch) nextPoll() <-chan time.Time {
	if len(w.ids) == 0 {
		return nil
	}
	return time.After(cgroupPoll - time.Since(w.polled))
}

func (w *ruleWatch) haveChanged() (changed bool) {
	w.polled = time.Now()
	for path, was := range w.ids {
		w.ids[path], _ = cgroup.ID(path) // a pass reports a cgroup that cannot be read
		changed = changed || w.ids[path] != was
	}
	return changed
}

// hasStaleRule reports whether a rule is broken for a reason of its own: a new cgroup or sender.
func hasStaleRule(limit loader.Status) bool {
	return slices.ContainsFunc(limit.Rules, func(rule loader.RuleStatus) bool {
		return rule.State == loader.Broken && rule.Reason != ""
	})
}
