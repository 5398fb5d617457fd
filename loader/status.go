package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cgroup"
	"github.com/nettb/nettb/policy"
)

// State says whether a limit or a rule is in force.
type State string

// The states.
const (
	Enforced  State = "enforced"
	Observing State = "observing" // counts what it would do, and lets all through
	Counting  State = "counting"  // has no rate
	Pending   State = "pending"   // its target, or a rule's cgroup, does not exist yet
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
	// Limit is what was asked for, and Plan how it is enforced. Both are zero if IsUnreadable.
	Limit        policy.Limit
	Plan         policy.Plan
	IsUnreadable bool

	State  State
	Reason string
	// Rules has one entry for each rule of Limit.
	Rules []RuleStatus
	// Attach is "tcx" or "clsact", or empty while the target is absent.
	Attach string
	// Guarded is set if a policer outside the sandbox holds it to its rate.
	Guarded bool
	// Outdated is set if Upgrade would replace the program.
	Outdated bool
	// Notes say what the limit does not guarantee.
	Notes []string

	revision *revision
	findings findings
}

// IsGone reports whether the limit is broken because the interfaces that it was on are no longer there.
func (s *Status) IsGone() bool { return s.findings.isGone }

// RuleStatus says whether one rule is in force.
type RuleStatus struct {
	State  State
	Reason string
}

// A limit that looks broken while a writer is at work is looked at again, for so long.
const patience, patiencePoll = 10 * time.Second, 5 * time.Millisecond

// Status checks the limits of the given targets, or all limits, against the kernel. A target that
// has none adds nothing to the result.
func (l *Loader) Status(ctx context.Context, targets ...policy.Target) ([]Status, error) {
	return l.inspectAll(ctx, func(s *session) ([]string, error) {
		if len(targets) == 0 {
			return s.ids()
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return s.idsOf(ctx, targets)
	})
}

func (l *Loader) inspectAll(ctx context.Context, list func(*session) ([]string, error)) (all []Status, err error) {
	err = l.read(func(s *session) error {
		ids, err := list(s)
		for _, id := range ids {
			status, err := s.inspectSettled(ctx, id)
			if err != nil {
				return err
			}
			if status != nil {
				all = append(all, *status)
			}
		}
		return err
	})
	slices.SortStableFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Target.Kind, b.Target.Kind), cmp.Compare(a.Target.String(), b.Target.String()),
			cmp.Compare(a.Direction, b.Direction))
	})
	return all, err
}

// inspectSettled does not take a change that is under way for a fault.
func (s *session) inspectSettled(ctx context.Context, id string) (*Status, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rec, err := s.load(id)
	for err == nil && rec.exists() {
		status, failure := s.inspect(rec)
		if failure != nil || status != nil && status.State != Broken || ctx.Err() != nil {
			return status, failure
		}
		isBusy := rec.isUnsettled() && s.dir.IsLocked()
		before := rec.version()
		if rec, err = s.load(id); !isBusy && rec.version() == before {
			return status, err
		}
		time.Sleep(patiencePoll)
	}
	return nil, err
}

func (r record) version() string {
	rev := r.latest()
	if rev == nil || rev.Main == nil {
		return fmt.Sprint(r.exists())
	}
	return fmt.Sprint(rev.Serial, rev.Main.Program, r.Next == nil, r.Clearing)
}

// inspect returns nil for a limit that never came into force.
func (s *session) inspect(rec record) (*Status, error) {
	rev := s.inForce(rec)
	status := &Status{ID: rec.id, Target: s.nameOf(rec, rev), Direction: rec.Direction, revision: rev}
	if rec.damage != nil {
		status.State, status.Reason, status.IsUnreadable = Broken, rec.damage.Error()+"; "+clearAdvice, true
		return status, nil
	}
	if rev == nil {
		return nil, nil
	}
	config, _ := rev.config() // examine reports its error
	status.Sandbox, status.Source, status.Edited, status.Optional = rev.Sandbox, rev.Source, rev.Edited, rev.Optional
	status.Limit, status.Plan, status.Notes = rev.Limit, config.Plan, rev.caveats(config)
	status.Guarded, status.Outdated = rev.Guard != nil, rev.isOutdated()
	if len(rev.Points) > 0 {
		status.Attach = string(rev.Points[0].Method)
	}
	var err error
	status.findings, err = s.examine(rec, rev)
	status.Notes = append(status.Notes, status.findings.caveats...)
	status.judge(rec.isUnsettled())
	return status, err
}

func (s *Status) judge(wasInterrupted bool) {
	switch fault := s.findings.fault; {
	case s.revision.Main == nil:
		s.State, s.Reason = Pending, "its target does not exist yet; `nettb serve` limits it when it appears"
	case fault != "" && wasInterrupted:
		s.State, s.Reason = Broken, "a change was interrupted; the next command that writes finishes it"
	case fault != "":
		s.State, s.Reason = Broken, fault
	case s.Limit.Observe:
		s.State = Observing
	case limitsAnything(s.Plan):
		s.State = Enforced
	default:
		s.State = Counting
	}
	overall := s.State
	for i, rule := range s.Limit.Rules {
		found := RuleStatus{State: overall}
		if overall != Broken && overall != Pending && rule.Cgroup != "" {
			found = judgeCgroup(rule, s.revision.Slots[i].CgroupID, overall)
		}
		s.Rules = append(s.Rules, found)
		if found.Reason != "" && s.State != Broken && s.State != found.State {
			s.State, s.Reason = found.State, "rule "+rule.Name+": "+found.Reason
		}
	}
}

func judgeCgroup(rule policy.Rule, matched uint64, otherwise State) RuleStatus {
	switch id, err := cgroup.ID(rule.Cgroup); {
	case err != nil:
		return RuleStatus{Broken, err.Error()}
	case id == 0:
		return RuleStatus{Pending, missingCgroup(rule)}
	case id != matched:
		return RuleStatus{Broken, fmt.Sprintf("cgroup %s is newer than the rule, which does not match it%s", rule.Cgroup, repairAdvice)}
	default:
		return RuleStatus{State: otherwise}
	}
}

func missingCgroup(rule policy.Rule) string {
	return fmt.Sprintf("cgroup %s does not exist yet; `nettb serve` takes it up when it does", rule.Cgroup)
}

func limitsAnything(plan policy.Plan) bool {
	for buckets := range plan.AllBuckets() {
		if buckets.Shared.IsOn() || buckets.Flow.IsOn() {
			return true
		}
	}
	return false
}
