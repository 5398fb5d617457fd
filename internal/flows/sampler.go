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

// Sampler reads flow tables, and takes rates from one sample to the next.
type Sampler struct {
	Loader *loader.Loader
	// SeenWithin leaves out the flows that have been idle for longer, and HeldWithin forgets a
	// bucket that has not held a flow back for so long. Zero is no bound.
	SeenWithin, HeldWithin time.Duration

	// Failures says, by the limit's ID, why a table could not be read for the last sample.
	Failures map[string]error

	tables map[string]*table // by limit
}

// table is the last reading of one limit.
type table struct {
	at    time.Duration
	flows []maps.Flow
	spare []maps.Flow // for the next reading
}

// makeRoom has the kernel map the next reading's memory now, which is a third of that reading's time.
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

// Measure lists flows with their rates and processes. It takes two samples an interval apart, or
// only one if nothing has been sent lately.
func (s *Sampler) Measure(ctx context.Context, limits []loader.Status, interval time.Duration) ([]Row, error) {
	due, lately := time.After(interval), maps.Now()-max(time.Second, interval)
	rows := s.Sample(limits)
	var processes Processes
	processes.Find(rows) // reads /proc during the wait, not after it
	if !slices.ContainsFunc(rows, func(row Row) bool { return row.SeenAt > lately }) {
		return rows, nil
	}
	for _, table := range s.tables {
		table.makeRoom()
	}
	select {
	case <-due:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	rows = s.sample(rows[:0], limits)
	processes.Find(rows)
	return rows, nil
}

func (s *Sampler) appendRows(rows []Row, limit *loader.Status, before, current *table) []Row {
	place := &Place{Target: limit.Target.String(), Direction: limit.Direction, limit: limit}
	paths, earlier := pathsOf(limit.Plan), lookup{table: before}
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
		row := Row{Flow: flow, Place: place, Limit: paths[flow.Rule].limit(flow.LimitedBy)}
		if before != nil && flow.SeenAt > before.at {
			row.Recent = PaceBetween(earlier.counters(i, flow.FlowKey), &flow.Counters, current.at-before.at)
		}
		if flow.DepartsAt > max(current.at-waitedWithin, flow.SeenAt) && !limit.Plan.Observe {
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
