package table

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/maps"
)

const trialsVersion = 1

// trial is a change that is due to be undone: one by hand, or what `set --for` has changed by reading
// the file. The file may have changed again by the time of the undo, so that goes by this alone.
type trial struct {
	// Until is the end of a trial by hand.
	Until time.Time `json:"until,omitzero"`
	// Limits are those whose one command has read the file. The first whose trial ends takes it back.
	Limits []string         `json:"limits,omitzero"`
	Names  map[string]tried `json:"names"`
}

type tried struct {
	Before Standing `json:"before"`
	After  Standing `json:"after"`
}

// trials are a table's, oldest first. Each takes back only what it has changed itself.
type trials []trial

// Trials is how a table's are stored.
type Trials struct {
	Version int    `json:"version"`
	All     trials `json:"trials"`
}

// TrialShelf keeps trials by their table's name. Read fails with os.ErrNotExist if there are none.
type TrialShelf interface {
	IDs() ([]string, error)
	Read(name string) (Trials, error)
	Write(name string, all Trials) error
	Delete(name string) error
}

func (t Table) trials() (trials, error) {
	switch found, err := t.home.Trials.Read(t.name); {
	case errors.Is(err, os.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case found.Version != trialsVersion:
		return nil, fmt.Errorf("the note of a trial has version %d", found.Version)
	default:
		return found.All, nil
	}
}

// writeTrials leaves out those that have nothing left to undo.
func (t Table) writeTrials(all trials) error {
	if all = slices.DeleteFunc(slices.Clone(all), func(one trial) bool { return len(one.Names) == 0 }); len(all) == 0 {
		return t.home.Trials.Delete(t.name)
	}
	return t.home.Trials.Write(t.name, Trials{Version: trialsVersion, All: all})
}

// staying returns what is left of a name's standing once all trials have ended.
func (all trials) staying(name string, now Standing) Standing {
	for _, one := range all {
		if change, isTried := one.Names[name]; isTried {
			return change.Before
		}
	}
	return now
}

func (all trials) forget(name string) {
	for _, one := range all {
		delete(one.Names, name)
	}
}

// commitTrying commits a draft as one more trial or, with nil, to stay. What stays takes the place of
// any trial of its names.
func (d *draft) commitTrying(meanwhile maps.TableState, all trials, try *trial) error {
	if try == nil {
		for _, touch := range d.touched {
			all.forget(touch.name)
		}
		if err := d.commit(meanwhile); err != nil || all == nil {
			return err
		}
		return d.table.writeTrials(all)
	}
	try.Names = map[string]tried{}
	for _, touch := range d.touched {
		// As with a limit, a second trial by hand takes over from the first.
		if last := all.last(touch.name); !try.Until.IsZero() && !last.Until.IsZero() {
			touch.Before = last.Names[touch.name].Before
			delete(last.Names, touch.name)
		}
		try.Names[touch.name] = touch.tried
	}
	if err := d.table.writeTrials(append(all, *try)); err != nil {
		return err
	}
	return d.commit(meanwhile)
}

// last returns the newest trial of a name, or the zero one.
func (all trials) last(name string) trial {
	for _, one := range slices.Backward(all) {
		if one.has(name) {
			return one
		}
	}
	return trial{}
}

func (one trial) has(name string) bool {
	_, isTried := one.Names[name]
	return isTried
}

// Pending is a trial, as far as a user needs to know it.
type Pending struct {
	// Until is set for one by hand, and otherwise Limits.
	Until  time.Time
	Limits []string
	// Count is that of its names, and Name is one of them.
	Count int
	Name  string
}

// Pending lists the table's trials.
func (t Table) Pending() (pending []Pending, _ error) {
	all, err := t.trials()
	for _, one := range all {
		for name := range one.Names {
			pending = append(pending, Pending{one.Until, one.Limits, len(one.Names), name})
			break
		}
	}
	return pending, err
}

// IsOnTrial reports whether some of the plans are due to be put back with a limit.
func (t Table) IsOnTrial() bool {
	all, _ := t.trials()
	return slices.ContainsFunc(all, func(one trial) bool { return one.Limits != nil })
}

// KeepTrials lets go of what a limit's trials have changed. It stays, unless other limits are trying it too.
func (t Table) KeepTrials(limit string) error {
	changing.Lock()
	defer changing.Unlock()
	all, err := t.trials()
	if err != nil || !slices.ContainsFunc(all, ofLimit(limit)) {
		return err
	}
	for i := range all {
		if !ofLimit(limit)(all[i]) {
			continue
		}
		if all[i].Limits = slices.DeleteFunc(all[i].Limits, func(id string) bool { return id == limit }); len(all[i].Limits) == 0 {
			for name := range all[i].Names {
				all[:i+1].forget(name)
			}
		}
	}
	return t.with(func(v *view) error {
		v.note.IsUnsaved = true
		if err := errors.Join(v.index.writeNote(v.note), t.writeTrials(all)); err != nil {
			return err
		}
		return t.saveShards(v, EveryShard)
	})
}

func ofLimit(limit string) func(trial) bool {
	return func(one trial) bool { return slices.Contains(one.Limits, limit) }
}

// UndoTrials puts back the plans that a limit's trials have changed.
func (h Home) UndoTrials(limit string) error { return h.undo(ofLimit(limit)) }

// UndoWhatIsDue ends the trials by hand whose time is up.
func (h Home) UndoWhatIsDue() error {
	now := time.Now()
	return h.undo(func(one trial) bool { return !one.Until.IsZero() && !now.Before(one.Until) })
}

// NextUndo returns when the first trial by hand ends, or zero. One that cannot be read is due.
func (h Home) NextUndo() (next time.Time, _ error) {
	names, err := h.Trials.IDs()
	for _, name := range names {
		all, unread := Table{h, name}.trials()
		if unread != nil {
			return time.Now(), err
		}
		for _, one := range all {
			if !one.Until.IsZero() && (next.IsZero() || one.Until.Before(next)) {
				next = one.Until
			}
		}
	}
	return next, err
}

func (h Home) undo(ends func(trial) bool) error {
	changing.Lock()
	defer changing.Unlock()
	names, err := h.Trials.IDs()
	for _, name := range names {
		t := Table{h, name}
		if all, unread := t.trials(); unread != nil {
			// It is reported once, and then blocks no clear.
			err = errors.Join(err, fmt.Errorf("the subscribers' earlier plans are lost: %w", unread), t.writeTrials(nil))
		} else if slices.ContainsFunc(all, ends) {
			err = errors.Join(err, t.undo(all, ends))
		}
	}
	return err
}

func (t Table) undo(all trials, ends func(trial) bool) error {
	due := all.end(ends)
	err := t.withCalendar(func(v *view) error {
		d := t.newDraft(v)
		if err := d.putBack(due); err != nil {
			return err
		}
		// What is saved is what stays, which is as before unless an address has gone to another.
		wasUnsaved := d.note.IsUnsaved || slices.ContainsFunc(d.touched, func(t touch) bool { return t.After != due[t.name].Before })
		if err := d.commit(maps.TableEditing); err != nil {
			return err
		}
		d.note.IsUnsaved = wasUnsaved
		return d.index.writeNote(d.note)
	})
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("put back the subscribers' plans: %w", err)
	}
	return t.writeTrials(all)
}

// end empties some trials, and returns what is to be put back now. A name that a later trial has
// changed again goes back when that one ends.
func (all trials) end(ends func(trial) bool) map[string]tried {
	due := map[string]tried{}
	for i, one := range all {
		if !ends(one) {
			continue
		}
		for name, change := range one.Names {
			if later := slices.IndexFunc(all[i+1:], func(one trial) bool { return one.has(name) }); later >= 0 {
				names := all[i+1+later].Names
				names[name] = tried{change.Before, names[name].After}
			} else {
				due[name] = change
			}
		}
		all[i].Names = nil
	}
	return due
}

// putBack leaves a name that has been changed since, and an address that has gone to another.
func (d *draft) putBack(due map[string]tried) error {
	if d.head.State != ready {
		if err := d.recount(); err != nil {
			return err
		}
	}
	isChanging := map[maps.Row]bool{}
	for name, change := range due {
		if err := d.index.readShard(shardOf(name)); err != nil {
			return err
		}
		now := d.index.get(name)
		// A writer that was killed may have left any plan of the trials on the way.
		if now.row == 0 || d.head.State == ready && now.planLine() != change.After.Line && now.planLine() != change.Before.Line {
			delete(due, name)
		} else {
			isChanging[now.row] = true
		}
	}
	for name, change := range due {
		if err := d.putFreely(name, change.Before, isChanging); err != nil {
			return err
		}
	}
	return nil
}
