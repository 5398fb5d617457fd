package loader

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// ErrNoCounters means that a limit has no maps to read: it is pending, damaged, or just cleared.
var ErrNoCounters = errors.New("has no counters")

// Stats are a limit's counters, its rules' traffic included.
type Stats struct {
	maps.Counters
	// DroppedLater is what passed and was then dropped by the qdisc or by a sandbox's guard.
	// A qdisc counts no bytes, and an offloaded packet as one.
	DroppedLater maps.Count
	// QueueDelay is how long the target's own queue is now. Beside shares, it is that of all other traffic.
	QueueDelay time.Duration
	// FlowsCreated counts the entries ever made in the flow table.
	FlowsCreated uint64
	Rules        []RuleStats
}

// RuleStats are the counters of one rule, with those of the rules below it.
type RuleStats struct {
	Name, Parent string
	maps.Counters
	QueueDelay time.Duration
}

// Table says how full a limit's flow table is.
type Table struct {
	Used, Size uint32
	// Evicted counts the flows that were pushed out to make room.
	Evicted uint64
	// IsFull is set if, within maps.FullFor, a new flow or address got no entry and had to share a bucket.
	IsFull bool
}

// Stats reads a limit's counters. The qdisc's part in them is as of when Status listed the limit.
func (l *Loader) Stats(limit Status) (stats Stats, err error) {
	if limit.Target.Kind == policy.Group {
		return l.groupStats(limit)
	}
	err = l.withMaps(limit, func(set *maps.Set, rev *record.Revision, config maps.Config) error {
		stats, err = l.readStats(limit, set, rev, config)
		return err
	})
	return stats, err
}

// StatsAndTable is Stats and Table in one, which opens the limit's maps only once.
func (l *Loader) StatsAndTable(limit Status) (stats Stats, table Table, err error) {
	if limit.Target.Kind == policy.Group {
		stats, err = l.groupStats(limit)
		return stats, table, err
	}
	err = l.withMaps(limit, func(set *maps.Set, rev *record.Revision, config maps.Config) error {
		if stats, err = l.readStats(limit, set, rev, config); err == nil {
			table, err = readTable(set, stats.FlowsCreated)
		}
		return err
	})
	return stats, table, err
}

func (l *Loader) readStats(limit Status, set *maps.Set, rev *record.Revision, config maps.Config) (Stats, error) {
	total, err := set.Total()
	if err != nil {
		return Stats{}, err
	}
	known := limit.report.Delays
	if slices.ContainsFunc(limit.Usage, Usage.slows) {
		config.Resolved, known = limit.slowed(config.Resolved), nil // the qdisc reckons at the usual rates
	}
	levels := map[int]maps.Totals{policy.Top: total}
	for i, rule := range config.Rules {
		if levels[i], err = set.Rule(rule.Slot); err != nil {
			return Stats{}, err
		}
	}
	delays := queueDelays{config, config.Resolved.Nesting(), levels, known}
	stats := Stats{
		Counters: total.Counters, DroppedLater: limit.report.DroppedLater(l.store, rev), QueueDelay: delays.at(policy.Top), FlowsCreated: total.FlowsCreated,
	}
	for i, rule := range config.Resolved.Rules {
		stats.Rules = append(stats.Rules, RuleStats{rule.Name, rule.Parent, levels[i].Counters, delays.at(i)})
	}
	return stats, nil
}

// queueDelays has the totals of the target and each rule by their index, and by slot the delays that the qdisc knows.
type queueDelays struct {
	maps.Config
	nesting policy.Nesting
	levels  map[int]maps.Totals
	known   map[uint32]time.Duration
}

// at returns the delay of a rule, or of the target for policy.Top. Where the qdisc knows it, that counts.
func (q queueDelays) at(level int) time.Duration {
	own, totals, outermost := q.Resolved.BucketsAt(level), q.levels[level], q.Resolved.Outermost(q.nesting, level)
	delay, isKnown := q.known[q.SlotAt(level)]
	switch {
	case q.Resolved.Observe || !own.Shared.Waits() && own.Share.IsZero():
		return 0
	case own.Share.IsZero() && isKnown:
		return delay
	case own.Share.IsZero():
		return totals.Debt
	case !isKnown && (level == policy.Top || q.nesting[level] == outermost):
		delay = min(totals.ShareBacklog, q.levels[outermost].Debt)
	case !isKnown:
		// Deeper down, any of the rates above may have made the backlog.
		for above := range q.nesting.Above(level) {
			delay = max(delay, q.levels[above].Debt)
		}
		delay = min(totals.ShareBacklog, max(delay, q.levels[outermost].Debt))
	}
	if delay = totals.ShareDelay(delay, q.Resolved.BucketsAt(outermost).Shared, q.Resolved.Qdisc); level != policy.Top && own.Shared.Waits() {
		return max(delay, totals.Debt)
	}
	return delay
}

// Flows reads a limit's flow table, in no order.
func (l *Loader) Flows(limit Status) ([]maps.Flow, error) { return l.AppendFlows(nil, limit) }

// AppendFlows is Flows for a caller that has memory ready.
func (l *Loader) AppendFlows(to []maps.Flow, limit Status) (flows []maps.Flow, err error) {
	err = l.withMaps(limit, func(set *maps.Set, rev *record.Revision, config maps.Config) error {
		if flows, err = set.AppendFlows(to, config); err != nil {
			return err
		}
		added := flows[len(to):]
		return cmp.Or(l.addPaths(limit, rev, added), l.nameSubscribers(limit, added), l.nameHolders(limit, added))
	})
	return flows, err
}

// Table measures a limit's flow table, which takes a pass over all of it.
func (l *Loader) Table(limit Status) (table Table, err error) {
	if limit.Target.Kind == policy.Group {
		return table, nil // each member has its own
	}
	err = l.withMaps(limit, func(set *maps.Set, _ *record.Revision, _ maps.Config) error {
		total, err := set.Total()
		if err != nil {
			return err
		}
		table, err = readTable(set, total.FlowsCreated)
		return err
	})
	return table, err
}

func readTable(set *maps.Set, flowsCreated uint64) (Table, error) {
	used, size, err := set.TableUse()
	if err != nil {
		return Table{}, err
	}
	isFull, err := set.IsTableFull()
	return Table{Used: used, Size: size, Evicted: flowsCreated - min(uint64(used), flowsCreated), IsFull: isFull}, err
}

func (l *Loader) withMaps(limit Status, read func(*maps.Set, *record.Revision, maps.Config) error) error {
	// A Status that the caller has built has no report.
	err := cmp.Or(limit.report, new(enforce.Report)).WithMaps(l.store, read)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s %w", limit.Target, ErrNoCounters)
	} else if err != nil {
		return fmt.Errorf("%s %s: %w", limit.Target, limit.Direction, err)
	}
	return nil
}
