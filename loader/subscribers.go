package loader

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Subscriber is one row of a subscribers' file: its Name, Label, Addresses, MACs and Site, the Rate and
// MinRate of Down and of Up, its Quota, Burst and Peak, and IsSuspended. Its method Set reads a column's text.
type Subscriber = subscriber.Subscriber

// SubscriberChanges counts the subscribers that are Added, Changed and Removed.
type SubscriberChanges = table.Difference

// ErrNoSubscriber means that a target has no subscriber of some name.
var ErrNoSubscriber = table.ErrNoSuchName

// SubscriberStats are a subscriber's counters in the direction of one limit. They count what has met
// its plan under any limit that names the same file and side.
type SubscriberStats struct {
	*Subscriber
	Target    policy.Target
	Direction policy.Direction
	Side      policy.SubscriberSide
	// Rate and MinRate are its plan's, for this direction.
	Rate, MinRate policy.Rate
	maps.Counters
	// Usage is nil unless it has a quota.
	Usage *Usage
	// IsRemoved is set for a name that has only its counters left.
	IsRemoved bool
	// IsByHand is set if its plan is not its file's, and IsInFile if that has the name at all.
	IsByHand, IsInFile bool
	// Until is when a change by hand is undone. Only FindSubscriber fills it in.
	Until time.Time
}

// Subscribers reads all the subscribers of limits that Status has listed: each limit's in turn, by name.
func (l *Loader) Subscribers(limits ...Status) (all []SubscriberStats, err error) {
	for _, limit := range limits {
		start := len(all)
		if err := l.EachSubscriber([]Status{limit}, nil, func(s SubscriberStats) { all = append(all, s) }); err != nil {
			return nil, err
		}
		slices.SortFunc(all[start:], func(a, b SubscriberStats) int { return cmp.Compare(a.Name, b.Name) })
	}
	return all, nil
}

// EachSubscriber is Subscribers for a great many: it visits them in no order, and keeps none. It skips
// those that isWanted, which may be nil, turns down, and need not read their counters.
func (l *Loader) EachSubscriber(limits []Status, isWanted func(*Subscriber) bool, visit func(SubscriberStats)) error {
	sharing := map[table.Table][]*Status{}
	for i := range limits {
		if kept, hasOne := l.subscribersOf(limits[i]); hasOne {
			sharing[kept] = append(sharing[kept], &limits[i])
		}
	}
	for kept, limits := range sharing {
		unknownBefore := l.store.Usage().UnknownBefore(kept, limits[0].report.Subscribers.Lost)
		err := kept.Each(func(m *table.Member) bool { return isWanted == nil || isWanted(&m.Subscriber) }, func(m *table.Member) {
			for _, limit := range limits {
				visit(limit.statsOf(m, unknownBefore))
			}
		})
		if err != nil {
			return fmt.Errorf("read the subscribers of %s: %w", limits[0].Target, err)
		}
	}
	return nil
}

// FindSubscriber reads a limit's subscriber of some name or, failing that, the one with such an IP or
// MAC address. If there is none, the error is ErrNoSubscriber.
func (l *Loader) FindSubscriber(limit Status, nameOrAddress string) (SubscriberStats, error) {
	kept, hasOne := l.subscribersOf(limit)
	if !hasOne {
		return SubscriberStats{}, fmt.Errorf("%s %w", policy.Quote(nameOrAddress), ErrNoSubscriber)
	}
	member, until, err := kept.Find(nameOrAddress)
	if err != nil {
		return SubscriberStats{}, err
	}
	stats := limit.statsOf(member, l.store.Usage().UnknownBefore(kept, limit.report.Subscribers.Lost))
	stats.Until = until
	return stats, nil
}

func (s *Status) statsOf(member *table.Member, unknownBefore func(string, maps.QuotaCount) time.Time) SubscriberStats {
	side := s.Limit.Subscribers.SideAt(s.Direction)
	stats := SubscriberStats{
		Subscriber: &member.Subscriber, Target: s.Target, Direction: s.Direction, Side: side, Rate: member.At(side).Rate, MinRate: member.At(side).MinRate,
		Counters: member.CountersAt(side), IsRemoved: member.IsRemoved, IsByHand: member.IsByHand, IsInFile: member.IsInFile,
	}
	if !member.Quota.IsZero() {
		stats.Usage = &Usage{
			Target: s.Target, Direction: s.Direction, Subscriber: member.Name, Label: member.Label, Quota: member.Quota, IsObserved: s.Limit.Observe,
			Used: member.QuotaCount.Used(), Resets: member.QuotaCount.Ends, UnknownBefore: unknownBefore(member.Name, member.QuotaCount),
			limit: record.ID(s.ID), quota: maps.Quota{Name: s.Limit.Subscribers.File + "\x00" + member.Name},
		}
		stats.Usage.Quota.Both = true
	}
	return stats
}

func (l *Loader) subscribersOf(limit Status) (_ table.Table, hasOne bool) {
	if limit.report == nil {
		return table.Table{}, false
	}
	return part.SubscribersOf(l.store, limit.report.Revision)
}

// nameSubscribers gives each of a limit's flows its subscriber.
func (l *Loader) nameSubscribers(limit Status, flows []maps.Flow) error {
	kept, hasOne := l.subscribersOf(limit)
	if !hasOne || len(flows) == 0 {
		return nil
	}
	return kept.NameFlows(flows, limit.Limit.Subscribers.SideAt(limit.Direction))
}
