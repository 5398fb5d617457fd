package loader

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Subscriber is one row of a subscribers' file: its Name, Addresses and Site, the Rate and MinRate
// of Down and of Up, and its Quota. Its method Set reads a column's text.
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
	// Rate and MinRate are its plan's, for this direction.
	Rate, MinRate policy.Rate
	maps.Counters
	// Usage is nil unless it has a quota.
	Usage *Usage
	// IsRemoved is set for a name that has only its counters left.
	IsRemoved bool
}

// Subscribers reads all the subscribers of limits that Status has listed: each limit's in turn, by name.
func (l *Loader) Subscribers(limits ...Status) (all []SubscriberStats, err error) {
	read := map[table.Table][]*table.Member{}
	for _, limit := range limits {
		kept, hasOne := l.subscribersOf(limit)
		if !hasOne {
			continue
		}
		if _, isRead := read[kept]; !isRead {
			if read[kept], err = kept.Members(); err != nil {
				return nil, fmt.Errorf("read the subscribers of %s: %w", limit.Target, err)
			}
		}
		side := limit.Limit.Subscribers.SideAt(limit.Direction)
		all = slices.Grow(all, len(read[kept]))
		for _, member := range read[kept] {
			rates := member.At(side)
			stats := SubscriberStats{
				&member.Subscriber, limit.Target, limit.Direction, rates.Rate, rates.MinRate, member.CountersAt(side), nil, member.IsRemoved,
			}
			if !member.Quota.IsZero() {
				stats.Usage = &Usage{
					Target: limit.Target, Direction: limit.Direction, Subscriber: member.Name, Quota: member.Quota, IsObserved: limit.Limit.Observe,
					Used: member.QuotaCount.Used(), Resets: member.QuotaCount.Ends, UnknownBefore: limit.report.Subscribers.Lost,
					limit: record.ID(limit.ID), quota: maps.Quota{Name: limit.Limit.Subscribers.File + "\x00" + member.Name},
				}
				stats.Usage.Quota.Both = true
			}
			all = append(all, stats)
		}
	}
	return all, nil
}

func (l *Loader) subscribersOf(limit Status) (_ table.Table, hasOne bool) {
	if limit.report == nil {
		return table.Table{}, false
	}
	return part.SubscribersOf(l.store, limit.report.Revision)
}

// SetSubscriber changes or adds one subscriber of a target, in both directions, until its file is
// next read. For a new one, edit gets a Subscriber with only its name. The time that this takes
// hardly depends on how many others there are.
func (l *Loader) SetSubscriber(ctx context.Context, target policy.Target, name string, edit func(*Subscriber) error) (changes SubscriberChanges, err error) {
	err = l.withSubscribers(ctx, target, func(tables []table.Table) error {
		for _, kept := range tables[1:] {
			if _, err := kept.Set(name, edit, true); err != nil {
				return err
			}
		}
		for _, kept := range tables {
			made, err := kept.Set(name, edit, false)
			if err != nil {
				return err
			} else if made != (SubscriberChanges{}) {
				changes = made
			}
		}
		return nil
	})
	return changes, err
}

// RemoveSubscriber takes away a subscriber's plan until its file is next read. The name keeps its
// counters and what its quota has used, and has them again if it returns.
func (l *Loader) RemoveSubscriber(ctx context.Context, target policy.Target, name string) error {
	return l.withSubscribers(ctx, target, func(tables []table.Table) error {
		missing := 0
		for _, kept := range tables {
			if err := kept.Remove(name); errors.Is(err, ErrNoSubscriber) && missing+1 < len(tables) {
				missing++
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// withSubscribers runs work as the only writer, on the tables of a target's limits. There is at least one.
func (l *Loader) withSubscribers(ctx context.Context, target policy.Target, work func([]table.Table) error) error {
	return enforce.Write(ctx, l.store, l.engine, func(s *enforce.Session) error {
		if err := s.RecoverUnfinished(); err != nil {
			return err
		}
		ids, err := s.Select([]policy.Target{target})
		if err != nil {
			return err
		}
		var tables []table.Table
		for _, id := range ids {
			rev, err := s.InForce(s.Store.Load(id))
			if err != nil {
				return fmt.Errorf("%s: %w", target, err)
			}
			if kept, hasOne := part.SubscribersOf(s.Store, rev); hasOne && !slices.Contains(tables, kept) {
				tables = append(tables, kept)
			}
		}
		if tables == nil {
			return &policy.InvalidError{Err: fmt.Errorf("%s has no subscribers: give it a file with `nettb set %[1]s --subscribers FILE`; a header alone will do", target)}
		}
		if err = work(tables); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("the pins of the subscribers of %s are gone%s", target, part.RepairAdvice)
		}
		return err
	})
}

// nameSubscribers gives each of a limit's flows its subscriber.
func (l *Loader) nameSubscribers(limit Status, flows []maps.Flow) error {
	kept, hasOne := l.subscribersOf(limit)
	if !hasOne || len(flows) == 0 {
		return nil
	}
	return kept.NameFlows(flows, limit.Limit.Subscribers.SideAt(limit.Direction))
}
