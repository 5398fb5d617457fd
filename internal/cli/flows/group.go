package flows

import (
	"net/netip"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Grouping says which flows of a limit make one row. With the zero value each flow has its own.
type Grouping string

// The groupings.
const (
	BySrc        Grouping = "src"
	ByDst        Grouping = "dst"
	ByProcess    Grouping = "process"
	BySubscriber Grouping = "subscriber"
	BySite       Grouping = "site"
)

type groupKey struct {
	place            *Place
	src, dst         netip.Addr
	pid              int
	subscriber, site string
}

// Group adds up the rows of each group. Flows that have no such address, process, subscriber or site make one group.
func (g Grouping) Group(rows []Row) []Row {
	if g == "" {
		return rows
	}
	var groups []Row
	var paths []maps.PathSum
	index := map[groupKey]int{}
	for i := range rows {
		row := &rows[i]
		key := g.keyOf(row)
		at, known := index[key]
		if !known {
			at, index[key] = len(groups), len(groups)
			paths = append(paths, maps.PathSum{})
			groups = append(groups, Row{
				Flow:  &maps.Flow{FlowKey: maps.FlowKey{Src: key.src, Dst: key.dst}, Rule: row.Rule, Subscriber: row.Subscriber},
				Place: row.Place, Process: row.Process, site: key.site,
			})
		}
		groups[at].absorb(row)
		paths[at].Add(row.Path, row.Passed.Packets)
	}
	for i := range groups {
		groups[i].Path = paths[i].Path()
	}
	return groups
}

func (g Grouping) keyOf(row *Row) groupKey {
	key := groupKey{place: row.Place}
	switch {
	case g == BySrc:
		key.src = row.Src
	case g == ByDst:
		key.dst = row.Dst
	case g == BySubscriber:
		key.subscriber = row.SubscriberName()
	case g == BySite:
		key.site = row.Site()
	case row.Process != nil:
		key.pid = row.Process.PID
	}
	return key
}

// absorb adds a flow to a group. The group keeps a rule, subscriber or process only if all of its flows have
// it, and the limit of the one that was last held back unless that limit is for one flow alone.
func (r *Row) absorb(member *Row) {
	r.Members++
	r.Counters, r.Recent = r.Plus(member.Counters), r.Recent.plus(member.Recent)
	r.QueueDelay, r.SeenAt = max(r.QueueDelay, member.QueueDelay), max(r.SeenAt, member.SeenAt)
	if member.LimitedBy != "" && member.LimitedAt >= r.LimitedAt {
		r.LimitedBy, r.LimitedAt, r.Limit, r.Holder = member.LimitedBy, member.LimitedAt, member.Limit, member.Holder
		if r.LimitedBy == maps.LevelFlow || r.LimitedBy == maps.LevelSubscriber && r.site != "" {
			r.Limit = policy.Rate{}
		}
	}
	if r.Subscriber != member.Subscriber {
		r.Subscriber = nil
	} else if r.Subscriber != nil && r.LimitedBy == "" {
		r.Limit = r.Subscriber.Rate
	}
	if r.Rule != member.Rule {
		r.Rule = ""
	}
	if r.Process != nil && (member.Process == nil || member.Process.PID != r.Process.PID) {
		r.Process = nil
	}
}
