package part

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// history keeps a limit's counters over time. A save enters what they have grown by, so this part
// need only say where they start, and hand over their last readings.
type history struct{ idle }

func keepsHistory(rev *record.Revision) bool { return rev != nil && rev.Usage.History.Began != 0 }

func (history) Plan(c *Change) error {
	switch {
	case c.ID.Holder() != "" && c.Next.Limit.History:
		return &policy.InvalidError{Key: "history", Err: errors.New("would outlast a temporary limit: set it on a lasting one")}
	case c.ID.Holder() != "" || !c.Next.Limit.KeepsHistory():
		return nil
	case keepsHistory(c.Previous):
		c.Next.Usage.History = c.Previous.Usage.History
		return nil
	}
	c.Next.Usage.History = record.History{Began: maps.ThisMoment().SinceBoot}
	if c.Previous == nil {
		return nil
	}
	// What the limit has counted so far belongs to no known time.
	earlier := *c.Previous
	earlier.Usage.History = c.Next.Usage.History
	counters, err := countersOf(c.Locator.Store, c.Record, &earlier)
	c.Next.Usage.History.Bases = map[string]maps.Count{}
	for _, counter := range counters {
		c.Next.Usage.History.Bases[counter.ID] = counter.Count
	}
	return err
}

// Prepare makes the kernel's table of quotas, which is what tells the savers that they have work.
// It opens one that is there too, as a killed writer may have left it half made.
func (history) Prepare(c *Change) error {
	if !keepsHistory(c.Next) {
		return nil
	}
	table, err := c.Locator.Store.Usage().Open()
	if err != nil {
		return err
	}
	return table.Close()
}

// Release hands over the counters that keep does not go on with. Neither a full state folder nor
// pins that cannot be read may keep a limit in force.
func (history) Release(l *Limit, keep *record.Revision) error {
	kept, _ := countersOf(l.Locator.Store, l.Record, keep)
	var last []usage.Counter
	for _, rev := range l.Revisions() {
		counters, _ := countersOf(l.Locator.Store, l.Record, rev)
		last = append(last, slices.DeleteFunc(withOwner(l.Locator, l.Record, rev, counters), func(counter usage.Counter) bool {
			return slices.ContainsFunc(kept, func(other usage.Counter) bool { return other.ID == counter.ID })
		})...)
	}
	keeper := l.Locator.Store.Usage()
	if len(last) == 0 || !keeper.IsInUse() {
		return nil
	}
	err := keeper.KeepLast(last)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		_ = keeper.Save(usage.Limits{Counters: last, KeepsAll: true, KeepsCalendar: true}) // Status reports a failure
		return nil
	}
	return err
}

func (history) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	if !rev.Limit.KeepsHistory() || l.ID.Holder() != "" {
		return nil
	}
	keeper := l.Locator.Store.Usage()
	// A limit whose program reads the table has another part that reports this.
	if keepsHistory(rev) && rev.Usage.Table == 0 && !keeper.IsInUse() {
		found.Fail("the pins of its usage are gone" + RepairAdvice)
	}
	if reading, err := keeper.Read(nil); err == nil && reading.SaveError != 0 {
		found.Notes = append(found.Notes, fmt.Sprintf("usage cannot be saved in %s: %s; after a reboot, what was used since the last save would be unknown",
			keeper.File(), reading.SaveError))
	}
	return nil
}

// countersOf reads the counters of a revision's target and rules, if it keeps a history and has its maps.
func countersOf(store record.Store, rec record.Record, rev *record.Revision) (counters []usage.Counter, err error) {
	if !keepsHistory(rev) {
		return nil, nil
	}
	add := func(id string, rule policy.Rule, totals maps.Totals) {
		counter := usage.Counter{
			ID:       fmt.Sprintf("%d-%s", rev.Usage.History.Began, id),
			Series:   usage.Series{Target: rev.Usage.Name, Direction: rec.Direction.String(), Rule: rule.Name},
			ResetDay: cmp.Or(maps.WindowOf(rule.Quota).ResetDay, rev.Limit.Quota.ResetDay),
			Count:    totals.Passed, Began: rev.Usage.History.Began, Read: maps.ThisMoment().SinceBoot,
		}
		// What arrives has crossed the line, even if it is dropped here.
		if counter.Base = rev.Usage.History.Bases[counter.ID]; rec.Direction == policy.Ingress {
			counter.Count = counter.Count.Plus(totals.Dropped)
		}
		counters = append(counters, counter)
	}
	if rev.IsGroup {
		tree, _ := GroupOf(rec.Header, rev)
		own, err := store.ReadGroup(tree)
		if own != nil && err == nil {
			add(fmt.Sprintf("group-%d-%d", tree, own.Began), policy.Rule{Buckets: rev.Limit.Buckets}, own.Totals)
		}
		return counters, err
	}
	set, err := OpenMaps(store.PinsOf(rec.ID), rev)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer set.Close()
	slots := append([]record.Slot{{}}, rev.Slots...)
	for i, rule := range append([]policy.Rule{{Buckets: rev.Limit.Buckets}}, rev.Limit.Rules...) {
		totals, id, err := set.TotalsAt(slots[i].Number)
		if err != nil {
			return nil, err
		}
		add(fmt.Sprintf("%d-%d-%d", id, slots[i].Number, slots[i].Since), rule, totals)
	}
	return counters, nil
}
