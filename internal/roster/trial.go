package roster

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

const trialVersion = 1

// trial is what `set --for` has changed in a roster by reading its file. The file may have changed
// again by the time of the undo, so that goes by this alone.
type trial struct {
	Version int `json:"version"`
	// Limits are those whose trials have read the file. The first that ends takes all of it back.
	Limits []record.ID `json:"limits"`
	// Edits is the roster's count of changes by hand before the trial.
	Edits uint32 `json:"edits"`
	// Lines are by name. An empty one stands for no plan.
	Lines map[string]triedLine `json:"lines"`
}

type triedLine struct {
	Before string `json:"before"`
	After  string `json:"after"`
}

func trialsOf(store record.Store) state.Shelf[trial] {
	return state.ShelfIn[trial](store.Dir, "trials")
}

func (r Roster) trial() (trial, error) {
	found, err := trialsOf(r.store).Read(r.name)
	if err == nil && found.Version != trialVersion {
		err = fmt.Errorf("the note of a trial has version %d", found.Version)
	}
	return found, err
}

// IsOnTrial reports whether some of the plans are due to be put back.
func (r Roster) IsOnTrial() bool {
	_, err := r.trial()
	return err == nil
}

// Try notes what Apply is about to change, for UndoTrials of a limit.
func (l *Load) Try(limit record.ID) error {
	changing.Lock()
	defer changing.Unlock()
	if !l.IsNeeded || l.before.State == maps.TableNew {
		return nil
	}
	tried, err := l.roster.trial()
	if errors.Is(err, os.ErrNotExist) {
		tried = trial{Version: trialVersion, Edits: l.before.Edits, Lines: map[string]triedLine{}}
	} else if err != nil {
		return err
	}
	note := func(name, before, after string) {
		if earlier, isKnown := tried.Lines[name]; isKnown && (earlier.After == before || earlier.After == after) {
			before = earlier.Before
		}
		tried.Lines[name] = triedLine{before, after}
	}
	for _, c := range l.changed {
		note(l.Subscribers[c.index].Name, c.before, c.line)
	}
	for _, e := range l.removed {
		note(e.name(), e.line, "")
	}
	if !slices.Contains(tried.Limits, limit) {
		tried.Limits = append(tried.Limits, limit)
	}
	return trialsOf(l.roster.store).Write(l.roster.name, tried)
}

// EndTrial makes the plans stay as they are.
func (r Roster) EndTrial() error { return trialsOf(r.store).Delete(r.name) }

// UndoTrials puts back the plans that a limit's trial has changed, but for those changed by hand since.
func UndoTrials(store record.Store, limit record.ID) error {
	changing.Lock()
	defer changing.Unlock()
	names, err := trialsOf(store).IDs()
	for _, name := range names {
		r := Roster{store, name}
		tried, unread := r.trial()
		if unread != nil {
			// It is reported once, and then blocks no clear.
			err = errors.Join(err, fmt.Errorf("the subscribers' earlier plans are lost: %w", unread), r.EndTrial())
		} else if slices.Contains(tried.Limits, limit) {
			err = errors.Join(err, r.undo(tried))
		}
	}
	return err
}

func (r Roster) undo(tried trial) error {
	err := r.withCalendar(func(v *view) error {
		d := newDraft(v)
		if err := errors.Join(d.recount(), d.putBack(tried)); err != nil {
			return err
		}
		return d.commit(maps.TableEditing)
	})
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("put back the subscribers' plans: %w", err)
	}
	return r.EndTrial()
}

func (d *draft) putBack(tried trial) error {
	returning, isChanging := []subscriber.Subscriber{}, map[maps.Row]bool{}
	for name, lines := range tried.Lines {
		now := d.book.get(name)
		if now.row == 0 || now.planLine() != lines.After && now.planLine() != lines.Before {
			continue
		}
		d.remove(now)
		if isChanging[now.row] = true; lines.Before != "" {
			s, err := d.lines.Decode(lines.Before)
			if err != nil {
				return err
			}
			returning = append(returning, s)
		}
	}
	var err error
	for _, s := range returning {
		// An address that has since been given to another by hand stays there.
		s.Addresses = slices.DeleteFunc(s.Addresses, func(prefix netip.Prefix) bool {
			owner, isExact, failure := d.table.Owner(prefix)
			err = errors.Join(err, failure)
			return isExact && !isChanging[owner]
		})
		if len(s.Addresses) > 0 {
			d.set(&s, d.lines.Encode(&s))
		}
	}
	d.wanted.Edits += tried.Edits
	return err
}
