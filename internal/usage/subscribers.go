package usage

import (
	"errors"
	"os"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Link says that a limit has a table's subscribers. The store keeps their counts by table, and
// finds them by the target, so they outlast a change of the file's name.
type Link struct {
	Target    string
	Direction policy.Direction
	Side      policy.SubscriberSide
	Table     table.Table
}

// last returns the limit's latest link in the store. Its File is empty if there is none.
func (l Link) last(s *store.Store) (store.Link, error) {
	last, _, err := store.SubscriberLinks.Find(s, "target = ? AND direction = ? ORDER BY turn DESC", l.Target, l.Direction.String())
	return last, err
}

func (l Link) put(s *store.Store) error {
	last, err := l.last(s)
	if err != nil || last.File == l.Table.Name() && last.Side == l.Side.String() {
		return err
	}
	return store.SubscriberLinks.Put(s, store.Link{
		Target: l.Target, Direction: l.Direction.String(), File: l.Table.Name(), Side: l.Side.String(), Turn: last.Turn + 1,
	})
}

// SavedCounts implements table.Keeper.
func (k Keeper) SavedCounts(t table.Table) (all []table.Counts, lost time.Time) {
	now := maps.ThisMoment()
	// Without this note, the first save only dates the traffic less well.
	_ = writeScratch(k.scratch, lookedKind+t.Name(), now.SinceBoot)
	_ = k.askForSaver()
	if !k.hasSaved() {
		return nil, lost
	}
	err := k.UseStore(func(s *store.Store) (err error) {
		if err = store.SubscriberCounts.Verify(s); err == nil {
			all, err = readSaved(s, t.Name(), now)
		}
		if lost = s.Lost; now.Wall.Sub(lost) > keptFor {
			lost = time.Time{}
		}
		return err
	})
	if err != nil {
		// The first save that works adds what was saved.
		_ = writeScratch(k.scratch, partialKind+t.Name(), true)
		return nil, now.Wall
	}
	_ = os.RemoveAll(k.scratch.path(partialKind + t.Name()))
	return all, lost
}

// Inherit lets a limit's table go on from the counts of the one that it had before, even before a
// reboot. Previous is that one if it is still in the kernel.
func (k Keeper) Inherit(link Link, previous *table.Table) error {
	changing.Lock()
	defer changing.Unlock()
	var unsaved error
	if previous != nil {
		if unsaved = k.SaveSubscribers(*previous); errors.Is(unsaved, os.ErrNotExist) {
			unsaved = nil
		}
	}
	if unsaved == nil && k.hasSaved() {
		unsaved = k.inherit(link, previous)
	}
	if unsaved == nil || previous == nil {
		return nil
	}
	// The quotas must hold all the same. The counters would later be taken for new traffic.
	all, err := previous.AllCounts()
	for i := range all {
		all[i].Down, all[i].Up = maps.Counters{}, maps.Counters{}
	}
	if err != nil {
		return err
	}
	return link.Table.Raise(all)
}

func (k Keeper) inherit(link Link, previous *table.Table) error {
	var from string
	err := k.UseStore(func(s *store.Store) error {
		last, err := link.last(s)
		if from = last.File; previous != nil {
			from = previous.Name()
		}
		return err
	})
	if err != nil || from == "" || from == link.Table.Name() {
		return err
	}
	return link.Table.Count(func(c *table.Counting) error {
		var all []table.Counts
		err := k.UseStore(func(s *store.Store) (err error) {
			// What the table has counted for other limits must be entered before it is raised.
			if err := k.saveTable(s, link.Table, c); err != nil {
				return err
			}
			if all, err = readSaved(s, from, c.Now().Moment); err != nil {
				return err
			}
			return s.Write(func() error { return errors.Join(raiseSaved(s, link.Table.Name(), all, c.Now()), link.put(s)) })
		})
		if err != nil {
			return err
		}
		return link.Table.Raise(all)
	})
}

// enteredReading is a reading that no save has seen yet.
type enteredReading struct {
	Name string
	At   time.Time
}

// EnterSubscriber puts a reading in place of what a subscriber's quota has counted.
func (k Keeper) EnterSubscriber(t table.Table, name string, used uint64) error {
	return t.Count(func(c *table.Counting) error {
		if err := writeScratch(k.scratch, enteredKind+t.Name()+digest(name), enteredReading{name, c.Now().Wall}); err != nil {
			return err
		}
		return t.Enter(name, used)
	})
}

// UnknownBefore returns a function that says from when a subscriber's quota counts, if that is not
// the start of its window because saved counts were lost at a time. That time may be zero.
func (k Keeper) UnknownBefore(t table.Table, lost time.Time) func(name string, count maps.QuotaCount) time.Time {
	if lost.IsZero() {
		return func(string, maps.QuotaCount) time.Time { return lost }
	}
	isEntered, zone := map[string]bool{}, k.Zone()
	_ = k.UseStore(func(s *store.Store) error { // in doubt, a count is unknown
		notes, err := store.Notes.Select(s, "shelf = ?", enteredShelf+" "+t.Name())
		for _, note := range notes {
			var at time.Time
			isEntered[note.Key] = at.UnmarshalText(note.Value) == nil && at.After(lost)
		}
		return err
	})
	return func(name string, count maps.QuotaCount) time.Time {
		// A window with a length starts anew as its count is lost, a moment after that is noted.
		if isEntered[name] || WindowStart(count, zone).After(lost.Add(time.Minute)) {
			return time.Time{}
		}
		return lost
	}
}
