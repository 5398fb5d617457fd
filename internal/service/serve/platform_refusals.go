package serve

import (
	"cmp"
	"context"
	"slices"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/service/refusal"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// applyAsked applies what workloads ask for, and returns what they do not get. One that is refused
// is held to its ceiling, and to the rest of what it asks for. Otherwise it could keep a high limit,
// or none, by asking for what the kernel cannot do.
func (s *service) applyAsked(ctx context.Context, workloads []Workload, requests []loader.Request, options loader.ApplyOptions) ([]refusal.Refusal, error) {
	var refusals []refusal.Refusal
	for _, w := range workloads {
		for _, fault := range w.Faults {
			refusals = append(refusals, w.refusal(fault.Direction(), fault.Err))
		}
	}
	var fallbacks, lastResorts []loader.Request
	err := s.applyAndTell(ctx, requests, options, func(change loader.Change) {
		s.tell(change)
		for _, w := range refusedIn(workloads, change) {
			refusals = append(refusals, w.refusal(change.Direction, change.Err))
			fallbacks = append(fallbacks, s.fallback(w, change.Direction, w.Ceiling))
		}
	})
	if err != nil {
		return nil, err
	}
	// Tried is not told of these, as the refusal still stands.
	err = s.applyAndTell(ctx, fallbacks, options, func(change loader.Change) {
		s.journal.record(change)
		for _, w := range refusedIn(workloads, change) {
			lastResorts = append(lastResorts, s.fallback(w, change.Direction, w.Ceiling.Policeable()))
		}
	})
	if err != nil {
		return nil, err
	}
	return refusals, s.applyAndTell(ctx, lastResorts, options, s.journal.record)
}

// refusedIn finds the workloads that may have asked for a change that failed. A pod's name can stand for several.
func refusedIn(workloads []Workload, change loader.Change) (refused []Workload) {
	if change.Err == nil {
		return nil
	}
	for _, w := range workloads {
		if _, isAsked := w.Limits[change.Direction]; isAsked && w.IsNamed(change.Target) {
			refused = append(refused, w)
		}
	}
	return refused
}

func (w Workload) refusal(direction policy.Direction, err error) refusal.Refusal {
	held := w.holder()
	return refusal.Refusal{ID: held.id, Interface: held.podInterface, Target: w.Name, Direction: direction, Reason: err.Error()}
}

// fallback tightens what is in force by a ceiling, and by what is asked but for what needs a queue.
func (s *service) fallback(w Workload, direction policy.Direction, ceiling label.Limits) loader.Request {
	return loader.Request{
		Target: w.Target, Pod: w.Pod, Direction: direction, Source: loader.Source{Origin: s.Platform.Origin()},
		Edit: func(found *policy.Limit) error {
			asked := label.Limits{direction: w.Limits[direction]}.Policeable()
			limits := label.Limits{direction: *found}.Tighten(asked)
			*found = label.Limits{direction: ceiling[direction]}.Tighten(limits)[direction]
			return nil
		},
	}
}

// saveRefusalsOf replaces those of one workload. The next full pass mends a list that cannot be read.
func (s *service) saveRefusalsOf(w Workload, refusals []refusal.Refusal) error {
	all, err := refusal.Load(s.Loader, s.Platform.Origin())
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(all, func(r refusal.Refusal) bool { return holder{r.ID, r.Interface} == w.holder() })
	return s.saveRefusals(append(others, refusals...))
}

func (s *service) saveRefusals(refusals []refusal.Refusal) error {
	slices.SortStableFunc(refusals, func(a, b refusal.Refusal) int {
		return cmp.Or(cmp.Compare(a.Target.String(), b.Target.String()), cmp.Compare(a.Direction, b.Direction))
	})
	return refusal.Save(s.Loader, s.Platform.Origin(), refusals)
}
