package table

import (
	"errors"
	"fmt"
	"time"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// ErrNoSuchName means that a table has no subscriber of some name.
var ErrNoSuchName = errors.New("is not a subscriber")

// Edit is a change by hand to one subscriber.
type Edit struct {
	Name string
	// Change gets the subscriber, or one with only its name. If it is nil, the plan is taken away, or
	// with Reverts made the file's again. The name keeps its counts.
	Change  func(*subscriber.Subscriber) error
	Reverts bool
	// Until, if set, is when the change is undone. Otherwise it makes any trial of the name stay.
	Until time.Time
}

// Outcome is what an Edit has done.
type Outcome struct {
	Difference
	// Until is set if there is anything to undo, and WasUntil if the name had a trial by hand that now stays.
	Until, WasUntil time.Time
	// Unsaved says why the change is in force but would not outlast a reboot, if so.
	Unsaved string
}

// Edit makes a change, or with dryRun only checks it. What is wrong with the result is a [*policy.InvalidError].
func (t Table) Edit(edit Edit, dryRun bool) (outcome Outcome, err error) {
	err = t.editing(edit.Name, func(d *draft, old entry) error {
		want, s, err := d.wantedBy(edit, old)
		if err != nil || dryRun {
			return err
		}
		all, err := t.trials()
		if err != nil {
			return err
		}
		outcome.count(old.planLine(), want.Line)
		if want == old.standing() && all.staying(edit.Name, want) == want {
			return nil
		}
		if err := d.put(edit.Name, want, s); err != nil {
			return err
		}
		d.touched = []touch{{edit.Name, tried{old.standing(), want}}}
		var try *trial
		if edit.Until.IsZero() {
			outcome.WasUntil = all.last(edit.Name).Until
		} else {
			try, outcome.Until = &trial{Until: edit.Until}, edit.Until
		}
		if err := d.commitTrying(maps.TableEditing, all, try); err != nil {
			return err
		}
		if all == nil && try == nil {
			err = t.saveName(d.view, edit.Name)
		} else {
			err = d.saveTouched()
		}
		outcome.Unsaved = d.note.PlansError
		return err
	})
	return outcome, err
}

func (d *draft) wantedBy(edit Edit, old entry) (want Standing, s *subscriber.Subscriber, err error) {
	want.Filed, s = old.filed, &subscriber.Subscriber{Name: edit.Name}
	line := old.planLine()
	if edit.Reverts {
		line = old.filed
	}
	switch {
	case edit.Change == nil && old.planLine() == "" && line == "":
		return want, nil, fmt.Errorf("%s %w", policy.Quote(edit.Name), ErrNoSuchName)
	case edit.Change == nil && (!edit.Reverts || line == ""):
		return want, nil, nil
	case line != "":
		if *s, err = d.lines.Decode(line); err != nil {
			return want, nil, err
		}
	}
	if edit.Change != nil {
		if err := edit.Change(s); err != nil {
			return want, nil, err
		}
	}
	s.Name = edit.Name
	if err := s.Validate(); err != nil {
		return want, nil, &policy.InvalidError{Err: err}
	}
	want.Line = d.lines.Encode(s)
	return want, s, d.checkAddresses(s, old.row)
}

func (d *draft) checkAddresses(s *subscriber.Subscriber, own maps.Row) error {
	for _, address := range s.AllAddresses() {
		holder, isExact, err := d.kernel.RowOf(address)
		if err != nil {
			return err
		} else if !isExact || holder == own {
			continue
		}
		e, err := d.index.entryAt(holder)
		if err != nil {
			return err
		}
		return &policy.InvalidError{Key: "addresses", Err: fmt.Errorf(
			"%s belongs to %s: remove that subscriber, or give it other addresses first", address, policy.Quote(e.name()))}
	}
	return nil
}

// Enter puts a reading in place of what a subscriber's quota has counted.
func (t Table) Enter(name string, used uint64) error {
	return t.editing(name, func(d *draft, old entry) error {
		if old.row == 0 {
			return fmt.Errorf("%s %w", policy.Quote(name), ErrNoSuchName)
		}
		return d.kernel.Enter(old.row, used, d.now)
	})
}

// Mend finishes a change by hand that was interrupted, if there is one.
func (t Table) Mend() error {
	changing.Lock()
	defer changing.Unlock()
	return t.withCalendar(func(v *view) error { return t.newDraft(v).mend() })
}

func (d *draft) mend() error {
	if d.head.State != maps.TableEditing {
		return nil
	}
	if err := d.recount(); err != nil {
		return err
	}
	return d.commitAll(maps.TableEditing)
}

// editing gives work the entry of a name, and reads no more of the name index than that takes.
func (t Table) editing(name string, work func(*draft, entry) error) error {
	return t.withCalendar(func(v *view) error {
		if v.head.State == maps.TableNew || v.head.State == maps.TableLoading {
			return errors.New("the subscribers' file was not loaded to its end; set or apply it again")
		}
		d := t.newDraft(v)
		if err := errors.Join(d.mend(), v.index.readShard(shardOf(name))); err != nil {
			return err
		}
		return work(d, v.index.get(name))
	})
}
