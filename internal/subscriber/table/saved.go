package table

import (
	"errors"
	"maps"
	"os"
	"strings"
)

// PlanKeeper carries the plans of tables over a reboot.
type PlanKeeper interface {
	// SavedChanges returns the standings that are by hand, by name, and warns if some may be lost.
	SavedChanges(Table) (_ map[string]Standing, warning string, _ error)
	// SavedLines returns those of the file as it was last in force, each with a line break.
	SavedLines(Table) (string, error)
	// SavePlans enters some standings, and forgets those of them that are not by hand. It also
	// replaces the file's lines, unless they are nil.
	SavePlans(t Table, changes map[string]Standing, lines []byte) error
}

// SavePlans catches up on a save that has failed or was interrupted.
func (t Table) SavePlans() error {
	changing.Lock()
	defer changing.Unlock()
	err := t.with(func(v *view) error {
		if !v.note.IsUnsaved || v.head.State != ready {
			return nil
		}
		return t.savePlans(v, nil)
	})
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// savePlans saves what stays of some names, or with nil of all. The plans are in force whether or
// not that works, so it notes a failure of the data folder, and does not return it.
func (t Table) savePlans(v *view, names []string) error {
	trials, err := t.trials()
	if err != nil {
		return err
	}
	stays := func(e entry) Standing { return trials.staying(e.name(), e.standing()) }
	var failure error
	if names == nil {
		failure = t.saveAllPlans(v, stays)
	} else {
		changes := map[string]Standing{}
		for _, name := range names {
			changes[name] = stays(v.index.get(name))
		}
		failure = t.home.Plans.SavePlans(t, changes, nil)
	}
	if failure != nil {
		v.note.IsUnsaved, v.note.PlansError = true, failure.Error()
	} else if names == nil || !v.wasUnsaved {
		v.note.IsUnsaved, v.note.PlansError = false, ""
	}
	return v.index.writeNote(v.note)
}

func (t Table) saveAllPlans(v *view, stays func(entry) Standing) error {
	saved, _, err := t.home.Plans.SavedChanges(t)
	if err != nil {
		return err
	}
	changes, lines := map[string]Standing{}, []byte{}
	err = v.index.scan(func(e entry) error {
		standing := stays(e)
		if _, isSaved := saved[e.name()]; isSaved && v.note.Unread == "" || standing.IsByHand() {
			changes[strings.Clone(e.name())] = standing
		}
		if standing.Filed != "" {
			lines = append(append(lines, standing.Filed...), '\n')
		}
		return nil
	})
	if err != nil {
		return err
	}
	maps.DeleteFunc(changes, func(name string, standing Standing) bool { return saved[name] == standing && standing.IsByHand() })
	// While the file is bad, what was saved of it is the only good copy.
	if v.note.Fault != "" {
		lines = nil
	}
	return t.home.Plans.SavePlans(t, changes, lines)
}
