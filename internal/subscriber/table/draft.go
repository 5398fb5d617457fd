package table

import (
	"time"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

// draft is a change that has been made to the name index in memory, and not yet to its files or the table.
type draft struct {
	*view
	lines subscriber.Lines
	// wanted counts what the name index will hold.
	wanted maps.TableHead
	placed []maps.Placed
	former []subscriber.Address
	raised map[maps.Row]*maps.SubscriberCounts
	// mends says that the table may differ from the name index anywhere.
	mends bool
}

func newDraft(v *view) *draft {
	return &draft{view: v, lines: subscriber.NewLines(), wanted: v.head, raised: map[maps.Row]*maps.SubscriberCounts{}}
}

// recount reads the whole name index, and finds out whether the table can be trusted to agree with it.
func (d *draft) recount() error {
	if err := d.index.readAll(); err != nil {
		return err
	}
	d.wanted.LastRow, d.wanted.Names, d.wanted.Subscribers = 0, 0, 0
	for e := range d.index.all {
		d.wanted.LastRow, d.wanted.Names = max(d.wanted.LastRow, e.row), d.wanted.Names+1
		if e.removed == 0 {
			d.wanted.Subscribers++
		}
	}
	d.mends = d.wanted.Names != d.head.Names || d.head.State != maps.TableReady && d.wanted.Names > 0
	d.head.LastRow = d.wanted.LastRow
	return nil
}

// entryOf gives a new name a row, and no plan yet.
func (d *draft) entryOf(name string, removed int64) entry {
	e := d.index.get(name)
	if e.row == 0 {
		d.wanted.LastRow++
		d.wanted.Names++
		e = entry{d.wanted.LastRow, removed, name}
		d.index.put(e)
	}
	return e
}

// set takes a subscriber and its line.
func (d *draft) set(s *subscriber.Subscriber, line string) {
	e := d.entryOf(s.Name, 1)
	d.remove(e)
	d.index.put(entry{e.row, 0, line})
	d.wanted.Subscribers++
	d.placed = append(d.placed, s.Placed(e.row))
}

func (d *draft) remove(e entry) {
	if e.removed != 0 {
		return
	}
	old, err := d.lines.Decode(e.line)
	d.former, d.mends = append(d.former, old.AllAddresses()...), d.mends || err != nil
	e.removed = max(time.Now().Unix(), 1)
	d.index.put(e)
	d.wanted.Subscribers--
}

// adopt takes over counts from elsewhere, also for names that have no plan now.
func (d *draft) adopt(all []Counts) {
	for i := range all {
		removed := all[i].Removed
		if removed == 0 {
			removed = max(time.Now().Unix(), 1)
		}
		d.raised[d.entryOf(all[i].Name, removed).row] = &all[i].SubscriberCounts
	}
}

// commit puts the draft in force. Meanwhile the table is in the given state.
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
	d.wanted.State = maps.TableReady
	for _, step := range []func() error{
		func() error { return d.kernel.SetHead(d.head) },
		d.prepareRows,
		d.index.write,
		d.widen,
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
