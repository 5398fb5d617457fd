package usage

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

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

// Move is a limit's change to another table or side, or the end of its trial of one.
type Move struct {
	Link
	// Previous is the table that it has had until now, unless that was on trial.
	Previous *table.Table
	// IsShared reports whether another target has the new table.
	IsShared func() (bool, error)
}

// Inherit lets a limit's table go on from the counts and the changes by hand of the one that it had
// before, even before a reboot. A trial takes nothing along, and nor does a move to another target's table.
func (k Keeper) Inherit(move Move) error {
	changing.Lock()
	defer changing.Unlock()
	var unsaved error
	if move.Previous != nil {
		unsaved = k.saveIfThere(*move.Previous)
	}
	var taken heritage
	if unsaved == nil && k.hasSaved() {
		taken, unsaved = k.saveMove(move)
	}
	if unsaved != nil {
		if move.Previous == nil || *move.Previous == move.Table || move.IsTrial {
			return nil
		} else if isShared, err := move.IsShared(); isShared || err != nil {
			return err
		}
		// The quotas must hold all the same. The counters would later be taken for new traffic.
		all, err := move.Previous.AllCounts()
		if err != nil {
			return err
		}
		for i := range all {
			all[i].Down, all[i].Up = maps.Counters{}, maps.Counters{}
		}
		taken.from, taken.counts = move.Previous.Name(), all
	}
	if taken.from == "" {
		return nil
	}
	return errors.Join(move.Table.Adopt(taken.from), move.Table.Raise(taken.counts))
}

func (k Keeper) saveIfThere(t table.Table) error {
	if err := k.SaveSubscribers(t); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// heritage is what a table takes over from the one of some name. That is empty if it takes nothing.
type heritage struct {
	from   string
	counts []table.Counts
}

// saveMove enters a move in the store, and returns what the kernel's table must take over.
func (k Keeper) saveMove(move Move) (taken heritage, err error) {
	var from string
	var changesSide bool
	err = k.UseStore(func(s *store.Store) (err error) {
		if changesSide, err = move.changesSide(s); err != nil {
			return err
		}
		last, err := move.last(s)
		if from = tableOf(last.File); move.Previous != nil {
			from = move.Previous.Name()
		}
		return err
	})
	stays := from == move.Table.Name() || from == "" && !move.IsTrial
	if err != nil || stays && !changesSide {
		return taken, err
	}
	isShared, err := move.IsShared()
	if err == nil && !stays && move.Previous == nil && from != "" {
		err = k.saveIfThere(move.Table.Sibling(from)) // another limit may have gone on counting in it
	}
	if err != nil {
		return taken, err
	}
	err = move.Table.Count(func(c *table.Counting) error {
		return k.UseStore(func(s *store.Store) error {
			// What the table has counted for other limits must be entered before it is raised or joined.
			if err := k.saveTable(s, move.Table, c, table.EveryShard); err != nil {
				return err
			}
			// After a reboot, the other target may not be back yet.
			links, err := openLinks(s, move.Table.Name())
			isShared = isShared || slices.ContainsFunc(links, func(link store.Link) bool { return link.Target != move.Target })
			if err == nil && !stays && !move.IsTrial && !isShared {
				taken.from = from
				taken.counts, err = readSaved(s, from, c.Now().Moment)
			}
			if err != nil {
				return err
			}
			return s.Write(func() error {
				return errors.Join(raiseSaved(s, move.Table.Name(), taken.counts, c.Now()), move.join(s))
			})
		})
	})
	return taken, err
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
