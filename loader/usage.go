package loader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// DefaultDataDir is the data folder unless Options or $NETTB_DATA_DIR name another.
const DefaultDataDir = usage.DefaultDir

// Usage is what one quota has used.
type Usage struct {
	Target    policy.Target
	Direction policy.Direction
	// Rule is empty for the target's own quota.
	Rule string
	// Subscriber is set for a subscriber's quota, which [Loader.Subscribers] reads.
	Subscriber string
	// Label is that subscriber's.
	Label string
	Quota policy.Quota
	// IsObserved is set if the limit only observes, so that the quota holds nothing back.
	IsObserved bool
	// Used is in the quota's unit, bytes or packets. It can be more than the amount.
	Used uint64
	// Resets is when a fixed window ends. For a sliding one it is when use next comes back or, once the
	// amount is used up, when enough has for traffic to pass again.
	Resets time.Time
	// UnknownBefore is set if Used counts only from then on, because the store was damaged or could not be read.
	UnknownBefore time.Time
	// UsedUpAt is set if, at its pace so far, the amount will not last the window. [Loader.Foresee] fills in these two.
	UsedUpAt   time.Time
	LeftBehind []LeftBehind

	limit record.ID
	quota maps.Quota
}

// Left is what remains of the amount.
func (u Usage) Left() uint64 { return max(u.Quota.Allowance.Amount.Amount, u.Used) - u.Used }

// IsExhausted reports whether the amount is used up.
func (u Usage) IsExhausted() bool { return u.Left() == 0 }

// ID is the same for two readings of one quota, such as those of both its directions.
func (u Usage) ID() string { return u.quota.Name }

// Usage reads the quotas of limits that Status has listed anew, in their order and each target's own first.
func (l *Loader) Usage(limits ...Status) (all []Usage, err error) {
	for _, limit := range limits {
		all = append(all, limit.unread()...)
	}
	if all == nil {
		return nil, nil
	}
	quotas := make([]maps.Quota, len(all))
	for i := range all {
		quotas[i] = all[i].quota
	}
	reading, err := l.store.Usage().Read(quotas)
	if err != nil {
		return nil, err
	}
	return withCounts(all, reading.Counts), nil
}

// unread lists the limit's quotas with nothing used.
func (s *Status) unread() (all []Usage) {
	if s.report == nil {
		return nil
	}
	for _, quota := range part.Quotas(s.report.Revision) {
		all = append(all, Usage{
			Target: s.Target, Direction: s.Direction, Rule: quota.Rule, Quota: quota.Quota, IsObserved: s.Limit.Observe,
			limit: record.ID(s.ID), quota: quota,
		})
	}
	return all
}

func withCounts(all []Usage, counts []maps.QuotaCount) []Usage {
	for i, count := range counts {
		all[i].Used, all[i].Resets, all[i].UnknownBefore = count.Used(), count.Resets(all[i].Quota.Allowance.Amount.Amount), count.Lost
	}
	return all
}

// ResolvedNow is Plan with the over-quota rate in place of each rate whose quota is used up.
func (s *Status) ResolvedNow() policy.Resolved { return s.slowed(s.Resolved) }

func (s *Status) slowed(resolved policy.Resolved) policy.Resolved {
	if !slices.ContainsFunc(s.Usage, Usage.IsExhausted) {
		return resolved
	}
	slow := func(rule string, buckets *policy.ResolvedBuckets) {
		if buckets.Quota.Spares() {
			rule = ""
		}
		if buckets.Slowed.IsOn() && slices.ContainsFunc(s.Usage, func(u Usage) bool { return u.Rule == rule && u.IsExhausted() }) {
			buckets.Shared = buckets.Slowed
		}
	}
	slow("", &resolved.ResolvedBuckets)
	resolved.Rules = slices.Clone(resolved.Rules)
	for i := range resolved.Rules {
		slow(resolved.Rules[i].Name, &resolved.Rules[i].ResolvedBuckets)
	}
	return resolved
}

func (u Usage) slows() bool { return u.IsExhausted() && !u.Quota.Over.Rate().IsZero() }

// SetUsage enters a reading, in the quota's unit, in place of what a quota has counted. If only
// saving it fails, the reading is in force all the same.
func (l *Loader) SetUsage(ctx context.Context, of Usage, used uint64) error {
	return enforce.Write(ctx, l.store, l.engine, func(s *enforce.Session) error {
		if kept, hasOne := part.SubscribersOf(s.Store, s.Store.Load(of.limit).Latest()); hasOne && of.Subscriber != "" {
			if err := l.store.Usage().EnterSubscriber(kept, of.Subscriber, used); err != nil {
				return err
			}
			return saveUsage(s, part.AllTables, nil)
		}
		if !slices.Contains(part.Quotas(s.Store.Load(of.limit).Latest()), of.quota) {
			return fmt.Errorf("the quota of %s has just changed; try again", of.Target)
		}
		if _, err := s.Store.Mount(); err != nil {
			return err
		}
		if err := l.store.Usage().Enter(of.quota, used); err != nil {
			return err
		}
		return saveUsage(s, part.LeftTables, nil)
	})
}

// SaveUsage writes the history and what all quotas have used to the data folder, as every method that writes does
// too, and the counts of all subscribers, which those save only while they are few. With nothing to
// save it does nothing. It needs package loader/sqlite to be imported.
func (l *Loader) SaveUsage(ctx context.Context) error {
	if !l.store.Usage().IsInUse() {
		return nil
	}
	if !usage.CanSave() {
		return store.ErrNotLinked
	}
	failure := part.SaveLargeTables(l.store)
	return enforce.Write(ctx, l.store, l.engine, func(s *enforce.Session) error { return saveUsage(s, part.UnusedTables, failure) })
}

// SavingOnRequest returns a Loader that saves usage only in SaveUsage and SetUsage. It spares the
// disk in a service that writes every few seconds.
func (l *Loader) SavingOnRequest() *Loader {
	sparing := *l
	sparing.savesOnRequest = true
	return &sparing
}

func saveUsage(s *enforce.Session, large part.LargeTables, failure error) error {
	keeper := s.Store.Usage()
	if !keeper.IsInUse() || !usage.CanSave() {
		return nil
	}
	if err := part.SaveUsage(s.Locator, large, failure); err != nil {
		return fmt.Errorf("save usage in %s: %w", keeper.Dir(), err)
	}
	return nil
}
