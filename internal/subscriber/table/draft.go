package table

import (
	"fmt"
	"math"
	"time"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

const ready = maps.TableReady

// draft is a change that has been made to the name index in memory, and not yet to its files or the table.
type draft struct {
	*view
	table Table
	lines subscriber.Lines
	// wanted counts what the name index will hold.
	wanted maps.TableHead
	placed []maps.Placed
	former []subscriber.Address
	raised map[maps.Row]*maps.SubscriberCounts
	// touched has each name whose standing changes.
	touched []touch
	// mends says that the table may differ from the name index anywhere.
	mends bool
}

type touch struct {
	name string
	tried
}

func (t Table) newDraft(v *view) *draft {
	return &draft{view: v, table: t, lines: subscriber.NewLines(), wanted: v.head, raised: map[maps.Row]*maps.SubscriberCounts{}}
}

// redraft runs work on a draft that has read the whole name index.
func (t Table) redraft(work func(*draft) error) error {
	return t.withCalendar(func(v *view) error {
		d := t.newDraft(v)
		if err := d.recount(); err != nil {
			return err
		}
		return work(d)
	})
}

// recount reads the whole name index, and finds out whether the table can be trusted to agree with it.
func (d *draft) recount() error {
	if err := d.index.readAll(); err != nil {
		return err
	}
	d.wanted.LastRow, d.wanted.Names, d.wanted.Subscribers, d.wanted.Edits = 0, 0, 0, 0
	for e := range d.index.all {
		d.wanted.LastRow, d.wanted.Names = max(d.wanted.LastRow, e.row), d.wanted.Names+1
		if e.removed == 0 {
			d.wanted.Subscribers++
		}
		if e.standing().IsByHand() {
			d.wanted.Edits++
		}
	}
	if !d.note.KnowsFile {
		d.wanted.Edits = max(d.wanted.Edits, d.head.Edits)
	}
	d.mends = d.wanted.Names != d.head.Names || d.head.State != ready && d.wanted.Names > 0
	d.head.LastRow = d.wanted.LastRow
	return nil
}

func thisSecond() int64 { return max(time.Now().Unix(), 1) }

// entryOf gives a new name a row, and no plan yet.
func (d *draft) entryOf(name string, removed int64) entry {
	e := d.index.get(name)
	if e.row == 0 {
		d.wanted.LastRow++
		d.wanted.Names++
		e = entry{row: d.wanted.LastRow, removed: removed, line: name}
		d.index.put(e)
	}
	return e
}

// put gives a name a standing. The subscriber is that of its line, or nil if the caller has none at hand.
func (d *draft) put(name string, want Standing, s *subscriber.Subscriber) error {
	e := d.entryOf(name, thisSecond())
	was := e.standing()
	if was == want {
		return nil
	}
	if was.Line != want.Line && was.Line != "" {
		old, err := d.lines.Decode(was.Line)
		d.former, d.mends = append(d.former, old.AllAddresses()...), d.mends || err != nil
		e.removed = thisSecond()
		d.wanted.Subscribers--
	}
	if was.Line != want.Line && want.Line != "" {
		if s == nil {
			decoded, err := d.lines.Decode(want.Line)
			if err != nil {
				return fmt.Errorf("read a stored plan: %w", err)
			}
			s = &decoded
		}
		e.removed, e.line, d.placed = 0, want.Line, append(d.placed, s.Placed(e.row))
		d.note.Add(s)
		d.wanted.Subscribers++
	}
	if want.IsByHand() && !was.IsByHand() {
		d.wanted.Edits++
	} else if was.IsByHand() && !want.IsByHand() {
		d.wanted.Edits--
	}
	e.filed, d.touched = want.Filed, append(d.touched, touch{name, tried{was, want}})
	d.index.put(e)
	return nil
}

// putFreely is put for a plan from another time or place. It leaves out the addresses that now belong
// to a row which is not changing, and the whole plan if none is left.
func (d *draft) putFreely(name string, want Standing, isChanging map[maps.Row]bool) error {
	if want.Line == "" {
		return d.put(name, want, nil)
	}
	s, err := d.lines.Decode(want.Line)
	s.DropAddresses(func(address subscriber.Address) bool {
		holder, isExact, failure := d.kernel.RowOf(address)
		if failure != nil {
			err = failure
		}
		return isExact && !isChanging[holder]
	})
	if err != nil {
		return err
	}
	if want.Line = ""; s.HasAddress() {
		want.Line = d.lines.Encode(&s)
	}
	return d.put(name, want, &s)
}

// adopt takes over counts from elsewhere, also for names that have no plan now.
func (d *draft) adopt(all []Counts) {
	for i := range all {
		removed := all[i].Removed
		if removed == 0 {
			removed = thisSecond()
		}
		d.raised[d.entryOf(all[i].Name, removed).row] = &all[i].SubscriberCounts
	}
}

// commit puts the draft in force. Meanwhile the table is in the given state. The caller then saves the plans.
func (d *draft) commit(meanwhile maps.TableState) error {
	addresses := -len(d.former)
	for _, s := range d.placed {
		addresses += len(s.Addresses)
	}
	if err := d.kernel.Grow(d.wanted.LastRow, max(addresses, 0)); err != nil {
		return err
	}
	if d.head.State != maps.TableNew {
		d.head.State = meanwhile
	}
	d.wanted.State, d.note.IsUnsaved = ready, true
	// A writer that is killed must not leave it said that all names are marked.
	during := d.note
	during.KnowsFile = during.KnowsFile && d.knewFile
	for _, step := range []func() error{
		func() error { return d.kernel.SetHead(d.head) },
		d.prepareRows,
		func() error { return d.index.writeNote(during) },
		d.index.write,
		func() error { return d.index.writeNote(d.note) },
		d.widen,
		d.changeWindows,
		func() error { return d.kernel.Put(d.placed, d.former, d.now) },
		func() error { return d.kernel.SetHead(d.wanted) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	d.head, d.placed, d.former, d.mends = d.wanted, nil, nil, false
	return nil
}

// commitAll is commit for a change to any number of names, and saves them.
func (d *draft) commitAll(meanwhile maps.TableState) error {
	if err := d.commit(meanwhile); err != nil {
		return err
	}
	return d.saveTouched()
}

func (d *draft) prepareRows() error {
	for row := d.head.LastRow + 1; row <= d.wanted.LastRow; row++ {
		if err := d.kernel.Clear(row); err != nil {
			return err
		}
	}
	for row, counts := range d.raised {
		if err := d.kernel.Raise(row, counts, d.now); err != nil {
			return err
		}
	}
	return nil
}

// changeWindows gives each quota that gets another window its use in that, before its amount holds.
func (d *draft) changeWindows() error {
	var unheld []maps.Placed
	isChanging := map[maps.Row]bool{}
	for _, s := range d.placed {
		if s.Quota.IsZero() {
			continue
		}
		counts, err := d.kernel.Counts(s.Row, d.now)
		if err != nil {
			return err
		}
		if old := counts.QuotaCount.Window; old != (maps.Window{}) && old != maps.WindowOf(s.Quota) {
			s.Quota.Allowance.Amount.Amount = math.MaxInt64
			unheld, isChanging[s.Row] = append(unheld, s), true
		}
	}
	if unheld == nil {
		return nil
	}
	var isDue [shards]bool
	for e := range d.index.all {
		if isChanging[e.row] {
			isDue[shardOf(e.name())] = true
		}
	}
	return d.table.counting(func(c *Counting) error {
		c.head.Lost = d.wanted.Lost
		// The plans must hold whatever becomes of the store. The next save catches up, or reports why it cannot.
		save := func() { _ = d.table.home.Keeper.SaveShards(d.table, c, func(shard int) bool { return isDue[shard] }) }
		save()
		err := d.kernel.Put(unheld, nil, c.now)
		save()
		return err
	})
}

// widen extends a repair to every subscriber, and to every address in the table.
func (d *draft) widen() (err error) {
	if !d.mends {
		return nil
	}
	if err := d.index.readAll(); err != nil {
		return err
	}
	d.placed = nil
	for e := range d.index.all {
		if s, err := d.lines.Decode(e.line); err == nil && e.removed == 0 {
			d.placed = append(d.placed, s.Placed(e.row))
		}
	}
	d.former, err = d.kernel.Addresses()
	return err
}
