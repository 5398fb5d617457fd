package loader

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// State says whether a limit or a rule is in force.
type State string

// The states.
const (
	Enforced  State = "enforced"
	Observing State = "observing" // counts what it would do, and lets all through
	Counting  State = "counting"  // has no rate
	Pending   State = "pending"   // its target, its group or a rule's cgroup does not exist yet
	Broken    State = "broken"    // the kernel does not hold all of it
)

// Status is a limit, and what the kernel makes of it.
type Status struct {
	// ID stays the same for as long as the limit stays on its target.
	ID        string
	Target    policy.Target
	Direction policy.Direction
	// Sandbox is set for a container or a pod.
	Sandbox Sandbox

	Source Source
	// Edited is set if the limit was changed by hand since its Source was last applied.
	Edited   bool
	Optional bool
	// Until is when the limit goes back to what it was, or zero if it stays.
	Until time.Time
	// Limit is what was asked for, and Resolved how it is enforced. Both are zero if IsUnreadable.
	Limit        policy.Limit
	Resolved     policy.Resolved
	IsUnreadable bool

	State  State
	Reason string
	// Rules has one entry for each rule of Limit.
	Rules []RuleStatus
	// Usage has one entry for each quota, as of the listing.
	Usage []Usage
	// Attach is "tcx" or "clsact", or empty while the target is absent.
	Attach string
	// IFB names the device in which an interface's arriving packets wait, if they do.
	IFB string
	// Subscribers counts those that have a plan, and SubscriberEdits those whose plan is not their file's.
	Subscribers, SubscriberEdits int
	// Group is the limit of the group that it is or belongs to, if that has one. Members are a group's.
	Group   *maps.ParentState
	Members []policy.Target
	// Guarded is set if a policer outside the sandbox holds it to its rate.
	Guarded bool
	// Outdated is set if Upgrade would replace the program.
	Outdated bool
	// Line is zero unless a service measures the limit's round trips.
	Line maps.LineReport
	// Notes say what the limit does not guarantee.
	Notes []string

	report  *enforce.Report
	members []record.ID
}

// IsGone reports whether the limit is broken because the interfaces that it was on are no longer there.
func (s *Status) IsGone() bool { return s.report != nil && s.report.IsGone }

// Stays returns what is left of the limit once its trial, if it has one, has ended. It is nil if nothing is.
func (s *Status) Stays() *Wanted {
	if s.report == nil {
		return nil
	}
	return s.report.Revision.Asked().Stays()
}

// Wanted is what was asked for: a Limit, and the Patterns that have named its interface. Follows is
// set if it is there only for the other direction's quota-both.
type Wanted = record.Wanted

// Memory returns the bytes of kernel memory that the limit's programs and maps take now. It needs
// CAP_SYS_ADMIN.
func (s *Status) Memory() (uint64, error) {
	if s.report == nil || s.report.Revision == nil {
		return 0, nil
	}
	bytes, err := part.Memory(s.report.Revision)
	return bytes + s.report.Subscribers.RowBytes(), err
}

// RuleStatus says whether one rule is in force.
type RuleStatus struct {
	State  State
	Reason string
}

// enginePatience bounds the wait for a container engine, so that a status always comes.
const enginePatience = 10 * time.Second

// Status checks the limits of the given targets, or all limits, against the kernel. A target that
// has none adds nothing to the result. If the caller may not look at some limit, the others come
// with the error.
func (l *Loader) Status(ctx context.Context, targets ...policy.Target) ([]Status, error) {
	return l.statusOf(ctx, func(s *enforce.Session) ([]record.ID, error) {
		if len(targets) == 0 {
			return s.Store.IDs()
		}
		hurried := *s.Locator
		var cancel func()
		hurried.Context, cancel = context.WithTimeout(ctx, enginePatience)
		defer cancel()
		return hurried.Select(targets)
	})
}

func (l *Loader) statusOf(ctx context.Context, list func(*enforce.Session) ([]record.ID, error)) (all []Status, err error) {
	err = l.read(ctx, func(s *enforce.Session) error {
		ids, failure := list(s)
		ids = withTemporary(s.Store, ids)
		all = make([]Status, len(ids))
		var group errgroup.Group
		group.SetLimit(runtime.GOMAXPROCS(0))
		for i, id := range ids {
			group.Go(func() error {
				report, err := s.Examine(id)
				if report != nil && err == nil {
					all[i] = statusFrom(report, report.Name)
				}
				return err
			})
		}
		return cmp.Or(failure, group.Wait())
	})
	all = slices.DeleteFunc(all, func(status Status) bool { return status.report == nil })
	notes := newTableNotes(l.store)
	for i := range all {
		all[i].Notes = append(all[i].Notes, notes.of(record.ID(all[i].ID), all[i].Limit)...)
		all[i].findMembers(notes.records)
	}
	slices.SortStableFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Target.Kind, b.Target.Kind), cmp.Compare(a.Target.String(), b.Target.String()),
			cmp.Compare(a.Direction, b.Direction))
	})
	return all, err
}

func statusFrom(report *enforce.Report, name policy.Target) Status {
	status := Status{
		ID: string(report.Record.ID), Target: name, Direction: report.Record.Direction,
		State: Broken, Reason: report.Fault, Notes: report.Notes, IFB: report.IFB, report: report,
	}
	rev := report.Revision
	if status.IsUnreadable = rev == nil; status.IsUnreadable {
		return status
	}
	status.Sandbox, status.Source, status.Edited, status.Optional = rev.Sandbox, rev.Source, rev.Edited, rev.Optional
	status.Limit, status.Guarded, status.Outdated = rev.Limit, part.IsGuarded(rev), part.IsOutdated(rev)
	status.Until = rev.Until()
	status.Subscribers, status.SubscriberEdits = int(report.Subscribers.Subscribers), int(report.Subscribers.Edits)
	status.Resolved, _ = part.Resolve(rev) // the report has its error
	if status.Group = report.Group; len(rev.Hooks) > 0 {
		status.Attach = string(rev.Hooks[0].Method)
	}
	switch {
	case rev.IsPending():
		status.State, status.Reason = Pending, "its target does not exist yet; `nettb serve` limits it when it appears"
	case report.Fault != "":
	case rev.Limit.Observe:
		status.State = Observing
	case rev.Limit.Group != "" && status.Group == nil:
		status.State, status.Reason = Pending, noGroup(rev.Limit.Group, status.Direction)
	case part.LimitsAnything(status.Resolved) || status.Group != nil && status.Group.Holds:
		status.State = Enforced
	default:
		status.State = Counting
	}
	status.addRules(report.Rules)
	status.addLine(report.Line)
	if report.QuotaCounts != nil {
		status.Usage = withCounts(status.unread(), report.QuotaCounts)
	}
	return status
}

// addRules gives each rule the limit's state, unless it has a finding, which the limit then shares.
func (s *Status) addRules(findings map[int]part.RuleFinding) {
	overall := s.State
	for i, rule := range s.Limit.Rules {
		found := RuleStatus{State: overall}
		if finding, hasOne := findings[i]; hasOne && overall != Broken {
			found = RuleStatus{Broken, finding.Reason}
			if finding.IsPending {
				found.State = Pending
			}
			if s.State != Broken && s.State != found.State {
				s.State, s.Reason = found.State, "rule "+rule.Name+": "+found.Reason
			}
		}
		s.Rules = append(s.Rules, found)
	}
}
