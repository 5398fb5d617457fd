package table

import (
	"errors"
	"os"
)

// PlanKeeper carries the plans of tables over a reboot.
type PlanKeeper interface {
	// SavedChanges returns the standings that are by hand, by name, and warns if some may be lost.
	SavedChanges(Table) (_ map[string]Standing, warning string, _ error)
	// SavedLines returns those of the file as it was last in force, each with a line break.
	SavedLines(Table) (string, error)
	// SavePlans enters some standings, and forgets those of them that are not by hand. It also
	// replaces the file's lines in some shards of the name index.
	SavePlans(t Table, changes map[string]Standing, lines map[int][]byte) error
}

// SavePlans catches up on a save that has failed or was interrupted.
func (t Table) SavePlans() error {
	changing.Lock()
	defer changing.Unlock()
	err := t.with(func(v *view) error {
		if !v.note.IsUnsaved || v.head.State != ready {
			return nil
		}
		return t.saveShards(v, EveryShard)
	})
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// EveryShard leaves none out.
func EveryShard(int) bool { return true }

// saveName is the quick save after a change by hand, where no name is on trial.
func (t Table) saveName(v *view, name string) error {
	return v.noteSave(t.home.Plans.SavePlans(t, map[string]Standing{name: v.index.get(name).standing()}, nil), !v.wasUnsaved)
}

// saveTouched saves the shards that a draft has changed, or all if an earlier save is missing.
func (d *draft) saveTouched() error {
	var isTouched [shards]bool
	for _, touch := range d.touched {
		isTouched[shardOf(touch.name)] = true
	}
	return d.table.saveShards(d.view, func(shard int) bool { return d.wasUnsaved || isTouched[shard] })
}

// saveShards saves what stays of the names in some shards, after which nothing is unsaved.
func (t Table) saveShards(v *view, isDue func(shard int) bool) error {
	trials, err := t.trials()
	if err != nil {
		return err
	}
	saved, _, failure := t.home.Plans.SavedChanges(t)
	if failure != nil {
		return v.noteSave(failure, false)
	}
	changes, lines := map[string]Standing{}, map[int][]byte{}
	for shard := range shards {
		if !isDue(shard) {
			continue
		}
		var filed []byte
		err := v.index.scanShard(shard, func(e entry) error {
			stays := trials.staying(e.name(), e.standing())
			if old, isSaved := saved[e.name()]; stays.IsByHand() && old != stays || isSaved && !stays.IsByHand() && v.note.Unread == "" {
				changes[e.name()] = stays
			}
			if stays.Filed != "" {
				filed = append(append(filed, stays.Filed...), '\n')
			}
			return nil
		})
		if err != nil {
			return err
		}
		// While the file is bad, what was saved of it is the only good copy.
		if v.note.Fault == "" {
			lines[shard] = filed
		}
	}
	return v.noteSave(t.home.Plans.SavePlans(t, changes, lines), true)
}

// noteSave does not return a failure of the data folder, as the plans are in force all the same.
func (v *view) noteSave(failure error, isAll bool) error {
	if failure != nil {
		v.note.IsUnsaved, v.note.PlansError = true, failure.Error()
	} else if isAll {
		v.note.IsUnsaved, v.note.PlansError = false, ""
	}
	v.wasUnsaved = v.note.IsUnsaved
	return v.index.writeNote(v.note)
}
