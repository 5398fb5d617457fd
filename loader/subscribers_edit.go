package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/policy"
)

// SubscriberRequest changes one subscriber of a target by hand, in both directions. That outlasts a
// reboot, and holds until the subscriber's row in the file changes.
type SubscriberRequest struct {
	Target policy.Target
	Name   string
	// Edit gets the subscriber, or for a new one only its name. With no Edit the plan is taken away,
	// or with Reverts it is made the file's again. The name keeps its counts either way.
	Edit    func(*Subscriber) error
	Reverts bool
	// For, if set, has the change undone after so long, by CatchUp. A later request without it makes it stay.
	For time.Duration
}

// SubscriberOutcome is what a SubscriberRequest has done.
type SubscriberOutcome struct {
	SubscriberChanges
	// Until is when it is undone, and WasUntil when an earlier one would have been that now stays.
	Until, WasUntil time.Time
	Warnings        []string
}

// ChangeSubscriber takes a time that hardly depends on how many other subscribers there are.
func (l *Loader) ChangeSubscriber(ctx context.Context, request SubscriberRequest) (outcome SubscriberOutcome, err error) {
	err = enforce.Write(ctx, l.store, l.engine, func(s *enforce.Session) error {
		if err := errors.Join(s.RecoverUnfinished(), s.Store.Subscribers().UndoWhatIsDue()); err != nil {
			return err
		}
		limits, err := withSubscribers(s, request.Target)
		if err != nil {
			return err
		}
		if outcome, err = request.apply(s.Store, limits); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("the pins of the subscribers of %s are gone%s", request.Target, part.RepairAdvice)
		}
		return err
	})
	return outcome, err
}

// withSubscribers returns those of a target's limits that have any. There is at least one.
func withSubscribers(s *enforce.Session, target policy.Target) (limits []*record.Revision, _ error) {
	ids, err := s.Select([]policy.Target{target})
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		rev, err := s.InForce(s.Store.Load(id))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", target, err)
		}
		if _, hasOne := part.SubscribersOf(s.Store, rev); hasOne {
			limits = append(limits, rev)
		}
	}
	if limits == nil {
		return nil, &policy.InvalidError{Err: fmt.Errorf("%s has no subscribers: give it a file with `nettb set %[1]s --subscribers FILE`; a header alone will do", target)}
	}
	return limits, nil
}

func (r SubscriberRequest) apply(store record.Store, limits []*record.Revision) (outcome SubscriberOutcome, err error) {
	var traits table.Traits
	var site string
	edit := table.Edit{Name: r.Name, Reverts: r.Reverts}
	if r.For > 0 {
		edit.Until = time.Now().Add(r.For).Round(0)
	}
	if r.Edit != nil {
		edit.Change = func(s *Subscriber) error {
			err := r.Edit(s)
			site = s.Site
			if traits.Add(s); err == nil {
				err = part.CheckTraits(traits, limits...)
			}
			return err
		}
	}
	tables, err := checkedTables(store, limits, edit)
	if err != nil {
		return outcome, err
	}
	for _, kept := range tables {
		made, err := kept.Edit(edit, false)
		if err != nil {
			return outcome, err
		}
		if made.Difference != (SubscriberChanges{}) {
			outcome.SubscriberChanges = made.Difference
		}
		outcome.Until, outcome.WasUntil = cmp.Or(made.Until, outcome.Until), cmp.Or(made.WasUntil, outcome.WasUntil)
		if made.Unsaved != "" {
			outcome.Warnings = append(outcome.Warnings, "the change is in force, but would not outlast a reboot: "+made.Unsaved)
		}
	}
	if lacksSite(store, limits[0], site) {
		outcome.Warnings = append(outcome.Warnings, subscriber.MissingSites(policy.Quote(site)))
	}
	if traits.HasQuotas {
		outcome.Warnings = append(outcome.Warnings, newTableNotes(store).halfQuotas(limits[0].Limit.Subscribers.File)...)
	}
	return outcome, nil
}

// checkedTables returns the limits' tables, once the edit suits all. A name need be in only one to be removed.
func checkedTables(store record.Store, limits []*record.Revision, edit table.Edit) (tables []table.Table, missing error) {
	var all []table.Table
	for _, rev := range limits {
		if kept, _ := part.SubscribersOf(store, rev); !slices.Contains(all, kept) {
			all = append(all, kept)
		}
	}
	if len(all) == 1 {
		return all, nil
	}
	for _, kept := range all {
		switch _, err := kept.Edit(edit, true); {
		case errors.Is(err, ErrNoSubscriber):
			missing = err
		case err != nil:
			return nil, err
		default:
			tables = append(tables, kept)
		}
	}
	if tables == nil {
		return nil, missing
	}
	return tables, nil
}
