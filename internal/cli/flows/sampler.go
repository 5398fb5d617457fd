package flows

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
)

// A flow's queue delay is the wait of its last packet, unless that left longer ago than this.
const waitedWithin = 250 * time.Millisecond

// moment is the shortest time over which Glance takes a rate.
const moment = 80 * time.Millisecond

// Sampler reads flow tables, and takes rates from one sample to the next.
type Sampler struct {
	Loader *loader.Loader
	// SeenWithin leaves out the flows that have been idle for longer, and HeldWithin forgets a
	// bucket that has not held a flow back for so long. Zero is no bound.
	SeenWithin, HeldWithin time.Duration

	// Failures says, by the limit's ID, why a table could not be read for the last sample.
	Failures map[string]error

	tables    map[string]*table // by limit
	processes Processes
}

// table is the last reading of one limit.
type table struct {
	at    time.Duration
	flows []maps.Flow
	spare []maps.Flow // for the next reading
}

// makeRoom touches the memory for the next reading now. Its page faults would take a third of that reading's time.
func (t *table) makeRoom() {
	t.spare = make([]maps.Flow, cap(t.flows)+cap(t.flows)/8)
	clear(t.spare)
}

func (t *table) room() []maps.Flow {
	if t == nil {
		return nil
	}
	return t.spare[:0]
}

// Sample reads the limits' flows. A limit's first sample has no rates. A limit with no counters has
// no flows, and neither has one that is noted in Failures.
func (s *Sampler) Sample(limits []loader.Status) []Row { return s.sample(nil, limits) }

func (s *Sampler) sample(rows []Row, limits []loader.Status) []Row {
	tables := make(map[string]*table, len(limits))
	s.Failures = map[string]error{}
	for i := range limits {
		limit, at := &limits[i], maps.Now()
		before := s.tables[limit.ID]
		flows, err := s.Loader.AppendFlows(before.room(), *limit)
		if errors.Is(err, loader.ErrNoCounters) {
			continue
		} else if err != nil {
			s.Failures[limit.ID] = err
			continue
		}
		tables[limit.ID] = &table{at: at, flows: flows}
		rows = s.appendRows(rows, limit, before, tables[limit.ID])
	}
	s.tables = tables
	return rows
}

// Measure lists flows with their rates and processes, from two samples an interval apart.
func (s *Sampler) Measure(ctx context.Context, limits []loader.Status, interval time.Duration) ([]Row, error) {
	due := time.After(interval)
	return s.sampleWhen(ctx, due, s.Sample(limits), limits)
}

// Glance is Measure over the shortest interval that gives true rates: none if no flow is busy, a
// moment if all the busy ones send steadily, and otherwise a second.
func (s *Sampler) Glance(ctx context.Context, limits []loader.Status) (rows []Row, err error) {
	afterMoment, afterSecond := time.After(moment), time.After(time.Second)
	rows = s.Sample(limits)
	first := s.tables
	switch {
	case !s.anyFlow(isBusy):
		s.processes.Find(rows)
		return rows, nil
	case !s.anyFlow(isPausing):
		if rows, err = s.sampleWhen(ctx, afterMoment, rows, limits); err != nil || !s.anyFlow(isPausing) {
			return rows, err
		}
		s.tables = first
	}
	return s.sampleWhen(ctx, afterSecond, rows, limits)
}

// isBusy leaves out a flow of one packet, which has no rate.
func isBusy(flow *maps.Flow, now time.Duration) bool {
	return now-flow.SeenAt < time.Second && offered(&flow.Counters) > 1
}

// isPausing reports whether a busy flow has gaps or drops, which would spoil a rate taken over a moment.
func isPausing(flow *maps.Flow, now time.Duration) bool {
	return isBusy(flow, now) && (now-flow.SeenAt > moment/20 || flow.Dropped.Packets > 0)
}

func (s *Sampler) anyFlow(holds func(flow *maps.Flow, now time.Duration) bool) bool {
	for _, table := range s.tables {
		for i := range table.flows {
			if holds(&table.flows[i], table.at) {
				return true
			}
		}
	}
	return false
}

// sampleWhen takes the next sample when it is due, in place of the rows of the last.
func (s *Sampler) sampleWhen(ctx context.Context, due <-chan time.Time, rows []Row, limits []loader.Status) ([]Row, error) {
	s.processes.Find(rows) // reads /proc during the wait, not after it
	for _, table := range s.tables {
		table.makeRoom()
	}
	select {
	case <-due:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	rows = s.sample(rows[:0], limits)
	s.processes.Find(rows)
	return rows, nil
}

func (s *Sampler) appendRows(rows []Row, limit *loader.Status, before, current *table) []Row {
	place := &Place{Target: limit.Target.String(), Direction: limit.Direction, limit: limit}
	paths, earlier := pathsOf(limit.ResolvedNow()), lookup{table: before}
	isOlder := func(at, bound time.Duration) bool { return bound != 0 && current.at-at > bound }
	first := len(rows)
	rows = slices.Grow(rows, len(current.flows))
	for i := range current.flows {
		flow := &current.flows[i]
		if isOlder(flow.SeenAt, s.SeenWithin) {
			continue
		}
		if isOlder(flow.LimitedAt, s.HeldWithin) {
			flow.LimitedBy = ""
		}
		row := Row{Flow: flow, Place: place, Limit: paths[flow.Rule].of(flow).limit(flow.LimitedBy)}
		if row.isHeldByName() && flow.Holder != flow.Rule {
			row.Limit = flow.HolderRate
		}
		if before != nil && flow.SeenAt > before.at {
			row.Recent = PaceBetween(earlier.counters(i, flow.FlowKey), &flow.Counters, current.at-before.at)
		}
		if flow.DepartsAt > max(current.at-waitedWithin, flow.SeenAt) && !limit.Resolved.Observe {
			row.QueueDelay = flow.DepartsAt - flow.SeenAt
		}
		rows = append(rows, row)
	}
	blameInnermost(rows[first:], paths)
	return rows
}

// lookup finds flows in an earlier reading. A table that has gained and lost no flow reads in the
// same order, and then needs no index.
type lookup struct {
	*table
	index map[maps.FlowKey]int
}

func (l *lookup) counters(position int, key maps.FlowKey) *maps.Counters {
	if position < len(l.flows) && l.flows[position].FlowKey == key {
		return &l.flows[position].Counters
	}
	if l.index == nil {
		l.index = make(map[maps.FlowKey]int, len(l.flows))
		for i := range l.flows {
			l.index[l.flows[i].FlowKey] = i
		}
	}
	if i, known := l.index[key]; known {
		return &l.flows[i].Counters
	}
	return &maps.Counters{}
}
