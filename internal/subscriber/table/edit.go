package table

import (
	"errors"
	"fmt"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// ErrNoSuchName means that a table has no subscriber of some name.
var ErrNoSuchName = errors.New("is not a subscriber")

// Set changes one subscriber, or adds it; edit then gets one with only a name. It reports what
// differs. What is wrong with the result is a [*policy.InvalidError]. With dryRun it only checks.
func (t Table) Set(name string, edit func(*subscriber.Subscriber) error, dryRun bool) (found Difference, err error) {
	err = t.editing(name, func(d *draft, old entry) (err error) {
		s := subscriber.Subscriber{Name: name}
		if old.row == 0 || old.removed != 0 {
			found.Added = 1
		} else if s, err = d.lines.Decode(old.line); err != nil {
			return err
		}
		if err := edit(&s); err != nil {
			return err
		}
		s.Name = name
		if err := s.Validate(); err != nil {
			return &policy.InvalidError{Err: err}
		}
		line := d.lines.Encode(&s)
		if found.Added == 0 && line == old.line {
			return nil
		}
		found.Changed = 1 - found.Added
		if err := d.checkAddresses(&s, old.row); err != nil || dryRun {
			return err
		}
		d.set(&s, line)
		d.wanted.Edits++
		return d.commit(maps.TableEditing)
	})
	return found, err
}

func (d *draft) checkAddresses(s *subscriber.Subscriber, own maps.Row) error {
	for _, address := range s.AllAddresses() {
		holder, isExact, err := d.kernel.RowOf(address)
		if err != nil {
			return err
		} else if !isExact || holder == own {
			continue
		}
		name, err := d.index.nameOf(holder)
		if err != nil {
			return err
		}
		return &policy.InvalidError{Key: "addresses", Err: fmt.Errorf(
			"%s belongs to %s: remove that subscriber, or give it other addresses first", address, policy.Quote(name))}
	}
	return nil
}

// Remove takes away a subscriber's plan and addresses. The name keeps its counts.
func (t Table) Remove(name string) error {
	return t.editing(name, func(d *draft, old entry) error {
		if old.row == 0 || old.removed != 0 {
			return fmt.Errorf("%s %w", policy.Quote(name), ErrNoSuchName)
		}
		d.remove(old)
		d.wanted.Edits++
		return d.commit(maps.TableEditing)
	})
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
	return t.withCalendar(func(v *view) error { return newDraft(v).mend() })
}

func (d *draft) mend() error {
	if d.head.State != maps.TableEditing {
		return nil
	}
	if err := d.recount(); err != nil {
		return err
	}
	d.wanted.Edits++
	return d.commit(maps.TableEditing)
}

// editing gives work the entry of a name, and reads no more of the name index than that takes.
func (t Table) editing(name string, work func(*draft, entry) error) error {
	return t.withCalendar(func(v *view) error {
		if v.head.State == maps.TableNew || v.head.State == maps.TableLoading {
			return errors.New("the subscribers' file was not loaded to its end; set or apply it again")
		}
		d := newDraft(v)
		if err := errors.Join(d.mend(), v.index.readShard(shardOf(name))); err != nil {
			return err
		}
		return work(d, v.index.get(name))
	})
}
