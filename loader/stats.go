package loader

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nettb/nettb/internal/datapath"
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
	// QueueDelay is how long the target's own queue is now.
	QueueDelay time.Duration
	// FlowsCreated counts the entries ever made in the flow table.
	FlowsCreated uint64
	Rules        []RuleStats
}

// RuleStats are the counters of one rule.
type RuleStats struct {
	Name string
	maps.Counters
	QueueDelay time.Duration
}

// Table says how full a limit's flow table is.
type Table struct {
	Used, Size uint32
	// Evicted counts the flows that were pushed out to make room.
	Evicted uint64
}

// Stats reads a limit's counters. The qdisc's part in them is as of when Status listed the limit.
func (l *Loader) Stats(limit Status) (stats Stats, err error) {
	err = l.withMaps(limit, func(set *datapath.Set, rev *revision, config datapath.Config) error {
		total, err := set.Total()
		if err != nil {
			return err
		}
		stats = Stats{Counters: total.Counters, FlowsCreated: total.FlowsCreated, QueueDelay: queueDelay(total, config.Plan, config.Plan.Shared)}
		if delay, isKnown := limit.findings.delays[0]; isKnown {
			stats.QueueDelay = delay
		}
		stats.DroppedLater = l.guardDrops(limit.ID, rev)
		stats.DroppedLater.Packets += uint64(max(limit.revision.LostPackets+limit.findings.qdiscDrops, 0))
		for i, rule := range config.Plan.Rules {
			tally, err := set.Rule(config.Rules[i].Slot)
			if err != nil {
				return err
			}
			stats.Rules = append(stats.Rules, RuleStats{rule.Name, tally.Counters, queueDelay(tally, config.Plan, rule.Shared)})
		}
		return nil
	})
	return stats, err
}

func queueDelay(tally datapath.Tally, plan policy.Plan, bucket policy.PlannedBucket) time.Duration {
	if !bucket.Waits() || plan.Observe {
		return 0
	}
	return tally.Debt
}

func (l *Loader) guardDrops(id string, rev *revision) maps.Count {
	if rev.Guard == nil {
		return maps.Count{}
	}
	set, err := l.openMaps(id, rev.Guard)
	if err != nil {
		return maps.Count{} // Status reports it
	}
	defer set.Close()
	total, _ := set.Total()
	return total.Dropped
}

// Flows reads a limit's flow table, in no order.
func (l *Loader) Flows(limit Status) ([]maps.Flow, error) { return l.AppendFlows(nil, limit) }

// AppendFlows is Flows for a caller that has memory ready.
func (l *Loader) AppendFlows(to []maps.Flow, limit Status) (flows []maps.Flow, err error) {
	err = l.withMaps(limit, func(set *datapath.Set, _ *revision, config datapath.Config) error {
		flows, err = set.AppendFlows(to, config)
		return err
	})
	return flows, err
}

// Table measures a limit's flow table, which takes a pass over all of it.
func (l *Loader) Table(limit Status) (table Table, err error) {
	err = l.withMaps(limit, func(set *datapath.Set, _ *revision, _ datapath.Config) error {
		total, err := set.Total()
		if err != nil {
			return err
		}
		table.Used, table.Size, err = set.TableUse()
		table.Evicted = total.FlowsCreated - min(uint64(table.Used), total.FlowsCreated)
		return err
	})
	return table, err
}

// withMaps opens a limit's maps, and follows it if a writer has replaced them since it was listed.
func (l *Loader) withMaps(limit Status, read func(*datapath.Set, *revision, datapath.Config) error) error {
	for rev := limit.revision; rev != nil && rev.Main != nil; {
		set, err := l.openMaps(limit.ID, rev.Main)
		if err == nil {
			defer set.Close()
			config, err := rev.config()
			if err != nil {
				return err
			}
			return read(set, rev, config)
		}
		if !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%s: %w", limit.Target, err)
		}
		rec, _ := l.load(limit.ID)
		if rec.latest() == nil || rec.latest().Serial == rev.Serial {
			break
		}
		rev = rec.latest()
	}
	return fmt.Errorf("%s %w", limit.Target, ErrNoCounters)
}
