package roster

import (
	"errors"
	"fmt"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// ErrNoSuchName means that a roster has no subscriber of some name.
var ErrNoSuchName = errors.New("is not a subscriber")

// Set changes one subscriber, or adds it; edit then gets one with only a name. It reports what
// differs. What is wrong with the result is a [*policy.InvalidError]. With dryRun it only checks.
func (r Roster) Set(name string, edit func(*subscriber.Subscriber) error, dryRun bool) (found Difference, err error) {
	err = r.editing(name, func(d *draft, old entry) (err error) {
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
	for _, prefix := range s.Addresses {
		owner, isExact, err := d.table.Owner(prefix)
		if err != nil {
			return err
		} else if !isExact || owner == own {
			continue
		}
		name, err := d.book.nameOf(owner)
		if err != nil {
			return err
		}
		return &policy.InvalidError{Key: "addresses", Err: fmt.Errorf(
			"%s belongs to %s: remove that subscriber, or give it other addresses first", subscriber.PrefixText(prefix), policy.Quote(name))}
	}
	return nil
}

// Remove takes away a subscriber's plan and addresses. The name keeps its counts.
func (r Roster) Remove(name string) error {
	return r.editing(name, func(d *draft, old entry) error {
		if old.row == 0 || old.removed != 0 {
			return fmt.Errorf("%s %w", policy.Quote(name), ErrNoSuchName)
		}
		d.remove(old)
		d.wanted.Edits++
		return d.commit(maps.TableEditing)
	})
}

// Enter puts a reading in place of what a subscriber's quota has counted.
func (r Roster) Enter(name string, used uint64) error {
	return r.editing(name, func(d *draft, old entry) error {
		if old.row == 0 {
			return fmt.Errorf("%s %w", policy.Quote(name), ErrNoSuchName)
		}
		return d.table.Enter(old.row, used, d.now)
	})
}

// Mend finishes a change by hand that was interrupted, if there is one.
func (r Roster) Mend() error {
	changing.Lock()
	defer changing.Unlock()
	return r.withCalendar(func(v *view) error { return newDraft(v).mend() })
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

// editing gives work the entry of a name, and reads no more of the book than that takes.
func (r Roster) editing(name string, work func(*draft, entry) error) error {
	return r.withCalendar(func(v *view) error {
		if v.head.State == maps.TableNew || v.head.State == maps.TableLoading {
			return errors.New("the subscribers' file was not loaded to its end; set or apply it again")
		}
		d := newDraft(v)
		if err := errors.Join(d.mend(), v.book.readShard(shardOf(name))); err != nil {
			return err
		}
		return work(d, v.book.get(name))
	})
}
