package table

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

const trialVersion = 1

// Trial is what `set --for` has changed in a table by reading its file. The file may have changed
// again by the time of the undo, so that goes by this alone.
type Trial struct {
	Version int `json:"version"`
	// Limits are those whose trials have read the file. The first that ends takes all of it back.
	Limits []string `json:"limits"`
	// Edits is the table's count of changes by hand before the trial.
	Edits uint32 `json:"edits"`
	// Lines are by name. An empty one stands for no plan.
	Lines map[string]triedLine `json:"lines"`
}

type triedLine struct {
	Before string `json:"before"`
	After  string `json:"after"`
}

// TrialShelf keeps trials by their table's name. Read fails with os.ErrNotExist if there is none.
type TrialShelf interface {
	IDs() ([]string, error)
	Read(name string) (Trial, error)
	Write(name string, tried Trial) error
	Delete(name string) error
}

func (t Table) trial() (Trial, error) {
	found, err := t.home.Trials.Read(t.name)
	if err == nil && found.Version != trialVersion {
		err = fmt.Errorf("the note of a trial has version %d", found.Version)
	}
	return found, err
}

// IsOnTrial reports whether some of the plans are due to be put back.
func (t Table) IsOnTrial() bool {
	_, err := t.trial()
	return err == nil
}

// Try notes what Apply is about to change, for UndoTrials of a limit.
func (l *Load) Try(limit string) error {
	changing.Lock()
	defer changing.Unlock()
	if !l.IsNeeded || l.before.State == maps.TableNew {
		return nil
	}
	tried, err := l.table.trial()
	if errors.Is(err, os.ErrNotExist) {
		tried = Trial{Version: trialVersion, Edits: l.before.Edits, Lines: map[string]triedLine{}}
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
	return l.table.home.Trials.Write(l.table.name, tried)
}

// EndTrial makes the plans stay as they are.
func (t Table) EndTrial() error { return t.home.Trials.Delete(t.name) }

// UndoTrials puts back the plans that a limit's trial has changed, but for those changed by hand since.
func (h Home) UndoTrials(limit string) error {
	changing.Lock()
	defer changing.Unlock()
	names, err := h.Trials.IDs()
	for _, name := range names {
		t := Table{h, name}
		tried, unread := t.trial()
		if unread != nil {
			// It is reported once, and then blocks no clear.
			err = errors.Join(err, fmt.Errorf("the subscribers' earlier plans are lost: %w", unread), t.EndTrial())
		} else if slices.Contains(tried.Limits, limit) {
			err = errors.Join(err, t.undo(tried))
		}
	}
	return err
}

func (t Table) undo(tried Trial) error {
	err := t.withCalendar(func(v *view) error {
		d := newDraft(v)
		if err := errors.Join(d.recount(), d.putBack(tried)); err != nil {
			return err
		}
		return d.commit(maps.TableEditing)
	})
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("put back the subscribers' plans: %w", err)
	}
	return t.EndTrial()
}

func (d *draft) putBack(tried Trial) error {
	returning, isChanging := []subscriber.Subscriber{}, map[maps.Row]bool{}
	for name, lines := range tried.Lines {
		now := d.index.get(name)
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
		s.DropAddresses(func(address subscriber.Address) bool {
			holder, isExact, failure := d.kernel.RowOf(address)
			err = errors.Join(err, failure)
			return isExact && !isChanging[holder]
		})
		if s.HasAddress() {
			d.set(&s, d.lines.Encode(&s))
		}
	}
	d.wanted.Edits += tried.Edits
	return err
}
