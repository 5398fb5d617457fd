package part

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// quotaCounts are what a limit's quotas have used. They are in the quota table, which all limits share, and
// go by the target's account, so they outlast the limit. SaveUsage lets go of those that none needs.
type quotaCounts struct{ idle }

// Quotas lists a revision's quotas. The revision may be nil.
func Quotas(rev *record.Revision) []maps.Quota {
	if rev == nil || rev.Usage.Name == "" {
		return nil
	}
	// Quotas are the same at every site, so it does not matter whether this one can honour the rest.
	resolved, _ := Resolve(rev)
	return maps.Config{Resolved: resolved, UsageName: usageNameOf(rev)}.Quotas()
}

func usageNameOf(rev *record.Revision) maps.UsageName {
	return maps.UsageName{Name: rev.Usage.Name, Direction: rev.Usage.Direction}
}

func (quotaCounts) Plan(c *Change) (err error) {
	if resolved, _ := Resolve(c.Next); resolved.HasQuota() && c.ID.Holder() != "" {
		return &policy.InvalidError{Key: "quota", Err: errors.New("would outlast a temporary limit: set it on a lasting one")}
	} else if c.ID.Holder() != "" || !c.Next.Limit.KeepsHistory() {
		return nil
	}
	c.Next.Usage.Direction = c.Direction
	c.Next.Usage.Name, err = c.chooseAccount()
	return err
}

// openQuotaTable gives config the quota table, if it has a quota. Close it with the function that it returns.
func openQuotaTable(c *Change, config *maps.Config) (closeIt func(), err error) {
	if !config.NeedsQuotaTable() {
		return func() {}, nil
	}
	table, err := c.Locator.Store.Usage().Open()
	if err != nil {
		return func() {}, err
	}
	config.QuotaTable = table
	c.Next.Usage.Table, err = table.ID()
	return func() { _ = table.Close() }, err
}

func (quotaCounts) Prepare(c *Change) error {
	if quotas := Quotas(c.Next); quotas != nil {
		return c.Locator.Store.Usage().Provide(quotas, Quotas(c.Previous))
	}
	return nil
}

func (quotaCounts) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	quotas := Quotas(rev)
	if quotas == nil {
		return nil
	}
	keeper := l.Locator.Store.Usage()
	reading, err := keeper.Read(quotas)
	if err != nil {
		return fmt.Errorf("its quotas' usage cannot be read: %w; %s", err, retryAdvice)
	} else if reading.Table != rev.Usage.Table {
		found.Fail("the pins of its quotas' usage are gone" + RepairAdvice)
	}
	// A writer changes the two directions one after the other.
	if !isSpentByBoth(l, quotas) && !l.Locator.Store.IsLocked() {
		found.Fail("the other direction no longer spends its quota" + RepairAdvice + ", or set quota-both to none")
	}
	if reading.IsAstray && !l.Locator.Store.IsLocked() {
		found.Fail("the kernel does not count its quota in the window that was set" + RepairAdvice)
	}
	found.QuotaCounts = reading.Counts
	found.Notes = append(found.Notes, usageNotes(keeper, quotas, reading)...)
	return nil
}

// isSpentByBoth reports whether the other direction has each of the quotas that are for both.
func isSpentByBoth(l *Limit, quotas []maps.Quota) bool {
	others := sync.OnceValue(func() []maps.Quota { return Quotas(l.Locator.Store.Load(l.ID.Opposite()).Latest()) })
	return !slices.ContainsFunc(quotas, func(quota maps.Quota) bool { return quota.Both && !slices.Contains(others(), quota) })
}

// usageNotes say what is unknown of some quotas' usage.
func usageNotes(keeper usage.Keeper, quotas []maps.Quota, reading usage.Reading) (notes []string) {
	for i, count := range reading.Counts {
		if count.Lost.IsZero() {
			continue
		}
		note := fmt.Sprintf("what was used before %s is unknown, as %s was damaged or could not be read; enter a reading with `nettb usage --set`",
			count.Lost.Format(time.DateTime), keeper.File())
		if count.IsPartial {
			note = fmt.Sprintf("what was used before %s is unknown until nettb or its agent has read %s", count.Lost.Format(time.DateTime), keeper.File())
		}
		if quotas[i].Rule != "" {
			note = "rule " + quotas[i].Rule + ": " + note
		}
		notes = append(notes, note)
	}
	return notes
}

// LargeTables says which tables of many subscribers a save takes in, as each keeps the other writers waiting.
type LargeTables int

const (
	// LeftTables are those that a limit has left, whose bill must have all that has passed until then.
	LeftTables LargeTables = iota
	// UnusedTables are enough just after SaveLargeTables.
	UnusedTables
	// AllTables leaves none out.
	AllTables
)

// SaveUsage saves the history, and what quotas and subscribers have used. Failure is that of
// SaveLargeTables. It needs the writers' lock.
func SaveUsage(l *target.Locator, large LargeTables, failure error) error {
	store, limits := l.Store, usage.Limits{Failure: failure}
	records, err := store.All()
	limits.KeepsAll = err != nil
	for _, rec := range records {
		limits.KeepsAll = limits.KeepsAll || rec.Damage != nil
		for _, rev := range rec.Revisions() {
			// The kernel's table knows the data folder, which the process that undoes a change may not.
			for stage := range rev.Stages() {
				limits.KeepsCalendar = limits.KeepsCalendar || (stage.Limit.KeepsHistory() || stage.Limit.Group != "") && (stage != rev.Asked() || !rev.IsPending())
			}
			for _, quota := range Quotas(rev) {
				limits.Quotas = append(limits.Quotas, quota.Name)
			}
		}
		counters, err := countersOf(store, rec, rec.Current)
		limits.Counters, limits.Failure = append(limits.Counters, withOwner(l, rec, rec.Current, counters)...), errors.Join(limits.Failure, err)
		if link, hasOne := linkOf(store, rec.Header, rec.Current); hasOne && rec.Next == nil {
			limits.Links = append(limits.Links, link)
		}
	}
	isLeft := store.Usage().LeftTables(limits.Links)
	anyStays, err := saveTables(store, func(kept table.Table) bool { return large == AllTables || large == LeftTables && isLeft[kept.Name()] })
	limits.KeepsCalendar, limits.Failure = limits.KeepsCalendar || anyStays, errors.Join(limits.Failure, err)
	return errors.Join(limits.Failure, store.Usage().Save(limits))
}

// linkOf ties a revision, which may be nil, to its subscribers if it has any.
func linkOf(store record.Store, limit record.Header, rev *record.Revision) (link usage.Link, hasOne bool) {
	if link.Table, hasOne = SubscribersOf(store, rev); hasOne {
		link.Target, link.Direction, link.Side = cmp.Or(rev.Usage.Name, limit.Target.String()), limit.Direction, rev.Subscribers.Side
		link.IsTrial = isTrial(rev)
	}
	return link, hasOne
}
