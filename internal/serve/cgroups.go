package serve

import (
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cgroup"
	"github.com/nettb/nettb/loader"
)

const cgroupPoll = 100 * time.Millisecond

// cgroupWatch notices that the cgroup of a rule has been made, as it is anew each time that a
// service starts.
type cgroupWatch struct {
	ids    map[string]uint64 // by path; 0 if absent, or not yet looked at
	polled time.Time
	// hasSources is set if a rule has a `from`, for which any new interface may matter.
	hasSources bool
}

// watch sets the cgroups to watch to those that the limits' rules name.
func (w *cgroupWatch) watch(limits []loader.Status) {
	ids := map[string]uint64{}
	w.hasSources = false
	for _, limit := range limits {
		for _, rule := range limit.Limit.Rules {
			w.hasSources = w.hasSources || len(rule.From) > 0
			if rule.Cgroup != "" {
				ids[rule.Cgroup] = w.ids[rule.Cgroup]
			}
		}
	}
	w.ids = ids
}

// nextPoll never fires if there is nothing to watch.
func (w *cgroupWatch) nextPoll() <-chan time.Time {
	if len(w.ids) == 0 {
		return nil
	}
	return time.After(cgroupPoll - time.Since(w.polled))
}

func (w *cgroupWatch) haveChanged() (changed bool) {
	w.polled = time.Now()
	for path, was := range w.ids {
		w.ids[path], _ = cgroup.ID(path) // a pass reports a cgroup that cannot be read
		changed = changed || w.ids[path] != was
	}
	return changed
}

// hasNewCgroup reports whether a rule is broken for a reason of its own, which is always its cgroup.
func hasNewCgroup(limit loader.Status) bool {
	return slices.ContainsFunc(limit.Rules, func(rule loader.RuleStatus) bool {
		return rule.State == loader.Broken && rule.Reason != ""
	})
}
