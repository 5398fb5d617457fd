package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// count is the least and the most that a quota can have used.
type count struct{ least, most uint64 }

// countName names the count of one quota in one window.
type countName struct {
	name, rule string
	// direction is "both" for a quota that both spend.
	direction string
	window    maps.Window
}

func countOf(at place, rule string, quota policy.Quota) countName {
	if quota.Both {
		return countName{at.name, rule, maps.Both, maps.WindowOf(quota)}
	}
	return countName{at.name, rule, at.direction.String(), maps.WindowOf(quota)}
}

// sees reports whether a count is of the same target or rule as another, and of a direction.
func (c countName) sees(other countName, direction string) bool {
	return c.name == other.name && c.rule == other.rule && (c.direction == direction || c.direction == maps.Both || direction == maps.Both)
}

// spend adds to every count that a direction has had, as one that comes back must have missed nothing.
func (w *world) spend(of countName, direction policy.Direction, more count) {
	for other, used := range w.counts {
		if other.sees(of, direction.String()) {
			w.counts[other] = count{used.least + more.least, used.most + more.most}
		}
	}
}

// enterReading gives a reading to a count, and to those that take its place as quota-both changes.
func (w *world) enterReading(of countName, used uint64) {
	for other := range w.counts {
		if other.sees(of, of.direction) && other.window == of.window {
			w.counts[other] = count{used, used}
		}
	}
	both, opposite := of, of
	both.direction, opposite.direction = maps.Both, map[string]string{"egress": "ingress", "ingress": "egress"}[of.direction]
	if _, isKnown := w.counts[both]; isKnown {
		w.counts[both] = count{max(used, w.counts[opposite].least), max(used, w.counts[opposite].most)}
		w.lastSeen[both] = w.counts[both].least
	}
}

// expected returns a count. One that is new goes on from a count in whose place it comes.
func (w *world) expected(of countName) count {
	if known, isKnown := w.counts[of]; isKnown {
		return known
	}
	var sources []count
	for other, used := range w.counts {
		if other.sees(of, of.direction) {
			// One direction does not get what the other has spent alone since they last shared a count.
			if other.direction == maps.Both && of.direction != maps.Both {
				used.least = min(used.least, w.lastSeen[other])
			}
			sources = append(sources, used)
		}
	}
	if sources == nil {
		return count{}
	}
	want := sources[0]
	for _, used := range sources {
		want = count{min(want.least, used.least), max(want.most, used.most)}
	}
	return want
}

// compareCounts also narrows each count of the model to the one that it finds.
func (w *world) compareCounts(limits []loader.Status) error {
	all, err := w.loader().Usage(limits...)
	subscribers, failure := w.loader().Subscribers(limits...)
	found := map[countName]uint64{}
	for _, usage := range all {
		found[countOf(placeAt(usage.Target, usage.Direction), usage.Rule, usage.Quota)] = usage.Used
	}
	for _, s := range subscribers {
		if s.Usage != nil && !s.IsRemoved {
			found[subscriberCount(w.now(placeAt(s.Target, s.Direction)).Subscribers.File)] = s.Usage.Used
		}
	}
	for of, used := range found {
		if want := w.expected(of); time.Now().Day() == w.today && (used < want.least || used > want.most) {
			return fmt.Errorf("the quota %v has used %d, and not %d to %d", of, used, want.least, want.most)
		}
	}
	for of, used := range found {
		w.counts[of], w.lastSeen[of] = count{used, used}, used
	}
	return errors.Join(err, failure)
}

// series names a history: a target's or a rule's, or with no place that of all subscribers.
type series struct {
	place
	rule string
}

// counters reads the kernel's counters for each series that is being kept.
func (w *world) counters() (map[series]uint64, error) {
	limits, err := w.status()
	found, isRead := map[series]uint64{}, map[string]bool{}
	for _, limit := range slices.DeleteFunc(limits, func(limit loader.Status) bool { return !limit.Limit.KeepsHistory() }) {
		bytes := func(c maps.Counters) uint64 {
			if limit.Direction == policy.Ingress {
				return c.Passed.Bytes + c.Dropped.Bytes
			}
			return c.Passed.Bytes
		}
		stats, unread := w.loader().Stats(limit)
		found[series{place: placeOf(limit)}] = bytes(stats.Counters)
		for _, rule := range stats.Rules {
			found[series{placeOf(limit), rule.Name}] = bytes(rule.Counters)
		}
		subscribers, failure := w.loader().Subscribers(limit)
		for _, s := range subscribers {
			if key := fmt.Sprint(limit.Limit.Subscribers.File, s.Name, s.Side); !isRead[key] {
				isRead[key], found[series{}] = true, found[series{}]+s.Passed.Bytes
			}
		}
		err = errors.Join(err, unread, failure)
	}
	return found, err
}

// counting notes what the kernel's counters grow by while some traffic is sent. There is no other traffic.
func (w *world) counting(send func() error) error {
	before, err := w.counters()
	if err := errors.Join(err, send()); err != nil {
		return err
	}
	after, err := w.counters()
	for of := range after {
		w.history[of] += after[of] - before[of]
	}
	return err
}

// compareHistory comes before the probes, so each action meets traffic that is not saved yet.
func (w *world) compareHistory([]loader.Status) error {
	return w.nettb.Namespace.Do(func() error {
		if err := w.loader().SaveUsage(w.t.Context()); err != nil {
			return err
		}
		w.looks++
		span := []loader.Span{loader.ByDay, loader.ByMonth}[w.looks%2]
		for of, want := range w.history {
			target, _ := policy.ParseTarget(strings.TrimPrefix(w.realName(of.name), retiredMark))
			q := loader.HistoryQuery{Target: target, Directions: []policy.Direction{of.direction}, Span: span, Rule: of.rule}
			if of == (series{}) {
				q = loader.HistoryQuery{Target: policy.Target{Interface: "e*"}, Directions: directions, Span: span, AllSubscribers: true}
			}
			var got uint64
			_, err := w.loader().History(w.t.Context(), q, func(periods []loader.Period) error {
				for _, period := range periods {
					got += period.Bytes
				}
				return nil
			})
			if err != nil || got != want {
				return errors.Join(err, fmt.Errorf("the history %v has %d bytes by %s, and the kernel has counted %d", of, got, span, want))
			}
		}
		return nil
	})
}
