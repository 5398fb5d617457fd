package serve

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/service/refusal"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Platform is an engine or a cluster, whose containers or pods ask for limits of their own.
type Platform interface {
	// String names the platform in the log.
	fmt.Stringer
	// Origin marks the limits that come from the platform.
	Origin() loader.Origin
	// Follow reports events until ctx or the connection ends, and returns why.
	Follow(ctx context.Context, events Events) error
	// Workloads lists those that run.
	Workloads(ctx context.Context) ([]Workload, error)
}

// Events are how a platform tells the service what happens. They may be called from several goroutines.
type Events struct {
	// Connected says that no event is missed from now on.
	Connected func()
	// Arrived says that a workload has a new interface or a new name.
	Arrived func(Workload)
	// Revised says that a workload asks for other limits, which replace any that were set by hand.
	Revised func(Workload)
	// Stale says that something has gone, or could not be described.
	Stale func()
}

// Workload is a container or a pod, with the limits that it asks for.
type Workload struct {
	// Target leads to this very workload, with the help of Pod if it is one.
	Target policy.Target
	Pod    *loader.Pod
	// Name is the target that the user knows it as.
	Name policy.Target
	// NewVeth is the index of the host's end of a veth that it has just got, if that is why it arrives.
	NewVeth int
	// IsNamed reports whether an entry of the config file means this workload.
	IsNamed func(policy.Target) bool
	Limits  label.Limits
	// Ceiling holds even where Limits are refused. What is in force is then kept, within it.
	Ceiling label.Limits
	// Warnings say where Limits fall short of what it asks for.
	Warnings []string
	// Faults are the labels or annotations that Limits do without.
	Faults []label.Fault
}

// holdings finds the limits of workloads.
type holdings map[holder][]loader.Status

type holder struct{ id, podInterface string }

func holdingsOf(limits []loader.Status) holdings {
	found := holdings{}
	for _, limit := range limits {
		key := holder{limit.Sandbox.ID, limit.Sandbox.Interface}
		found[key] = append(found[key], limit)
	}
	return found
}

func (h holdings) of(w Workload) []loader.Status { return h[w.holder()] }

func (w Workload) holder() holder {
	if w.Pod != nil {
		return holder{w.Pod.ID, w.Pod.Interface}
	}
	return holder{id: w.Target.Owner}
}

// arrival is a workload that waits for its pass.
type arrival struct {
	Workload
	// isNew is false if only what it asks for has changed, which beats changes made by hand.
	isNew bool
	// release ends what holds it back until then.
	release func()
}

func (s *service) followPlatform(ctx context.Context) error {
	release, err := refusal.Keep(s.Loader, s.Platform.Origin())
	if err != nil {
		return err
	}
	defer release()
	// The first pass drops changes made by hand, but not those to workloads that are only learnt by following.
	select {
	case <-s.started:
	case <-ctx.Done():
	}
	lastFault := ""
	events := Events{
		Connected: func() {
			lastFault = ""
			s.Log.Info("following " + s.Platform.String())
			s.urgent.ring()
		},
		Arrived: func(w Workload) { send(ctx, s.arrivals, arrival{w, true, s.holdBack(ctx, w)}) },
		Revised: func(w Workload) { send(ctx, s.arrivals, arrival{w, false, func() {}}) },
		Stale:   s.stale.ring,
	}
	return persist(ctx, func() error { return s.Platform.Follow(ctx, events) }, func(err error) {
		if err.Error() != lastFault {
			lastFault = err.Error()
			s.Log.Warn("waiting for "+s.Platform.String(), "error", err)
		}
	})
}

// workloadPass gives one workload its limits: from the file, from its platform, and those set by hand.
func (s *service) workloadPass(ctx context.Context, w arrival) error {
	defer w.release()
	s.adoptAppliedFile(ctx)
	options := loader.ApplyOptions{KeepEdits: true}
	if err := s.applyFile(ctx, w.IsNamed, options); err != nil {
		return err
	}
	refusals, err := s.applyAsked(ctx, []Workload{w.Workload}, s.requestsFor(w.Workload), loader.ApplyOptions{KeepEdits: w.isNew})
	if err != nil {
		return err
	}
	s.journal.report(s.saveRefusalsOf(w.Workload, refusals))
	limits, err := s.limitsOf(ctx, w.Workload)
	if err != nil {
		return err
	}
	if err := s.clear(ctx, s.unwanted(w.Workload, limits, edits(w.isNew))); err != nil {
		return err
	}
	limits = slices.DeleteFunc(limits, func(limit loader.Status) bool { return !isSetOnContainer(limit) })
	return s.apply(ctx, restoring(limits), options)
}

func (s *service) limitsOf(ctx context.Context, w Workload) ([]loader.Status, error) {
	if w.Pod != nil {
		return s.Loader.PodStatus(ctx, *w.Pod)
	}
	return s.Loader.Status(ctx, w.Target)
}

// applyPlatform brings the limits of all workloads in line. Between reloads it leaves out those that hold already.
func (s *service) applyPlatform(ctx context.Context, limits []loader.Status, edits edits) error {
	if s.Platform == nil {
		return nil
	}
	workloads, err := s.Platform.Workloads(ctx)
	if err != nil {
		s.journal.report(err)
		return nil
	}
	var requests []loader.Request
	var unwanted []loader.Status
	held := holdingsOf(limits)
	for _, w := range workloads {
		for _, request := range s.requestsFor(w) {
			if edits == dropEdits || !slices.ContainsFunc(held.of(w), func(limit loader.Status) bool {
				return limit.Direction == request.Direction && s.isSettled(limit, w)
			}) {
				requests = append(requests, request)
			}
		}
		unwanted = append(unwanted, s.unwanted(w, held.of(w), edits)...)
	}
	refusals, err := s.applyAsked(ctx, workloads, requests, loader.ApplyOptions{KeepEdits: bool(edits)})
	if err != nil {
		return err
	}
	s.journal.report(s.saveRefusals(refusals))
	return s.clear(ctx, unwanted)
}

// isSettled reports whether a limit needs no work: it is in force, and is either what its workload
// asks for or comes from a source that overrides the workload.
func (s *service) isSettled(limit loader.Status, w Workload) bool {
	isAsked := limit.Source.Origin == s.Platform.Origin() && limit.Limit.Equal(w.Limits[limit.Direction])
	return limit.State != loader.Broken && (isAsked || limit.Edited || !s.isFromWorkload(limit))
}

// isFromWorkload counts in what nettb-cni has set, as the runtime took that from the pod's annotations.
func (s *service) isFromWorkload(limit loader.Status) bool {
	return limit.Source.Origin == s.Platform.Origin() || limit.Source.Origin == loader.FromCNI
}

func (s *service) requestsFor(w Workload) (requests []loader.Request) {
	for _, fault := range w.Faults {
		s.journal.report(fmt.Errorf("%s: %w", w.Name, fault.Err))
	}
	s.journal.warn(w.Warnings)
	for _, direction := range slices.Sorted(maps.Keys(w.Limits)) {
		requests = append(requests, loader.Request{
			Target: w.Target, Pod: w.Pod, Direction: direction,
			Edit: loader.Replace(w.Limits[direction]), Source: loader.Source{Origin: s.Platform.Origin()},
		})
	}
	return requests
}

// unwanted picks, from a workload's limits, those that it no longer asks for.
func (s *service) unwanted(w Workload, limits []loader.Status, edits edits) []loader.Status {
	return slices.DeleteFunc(slices.Clone(limits), func(limit loader.Status) bool {
		_, isAsked := w.Limits[limit.Direction]
		return isAsked || !s.isFromWorkload(limit) || limit.Edited && edits == keepEdits
	})
}

func (s *service) clear(ctx context.Context, limits []loader.Status) error {
	if len(limits) == 0 {
		return nil
	}
	changes, err := s.Loader.Clear(ctx, limits...)
	for _, change := range changes {
		s.journal.record(change)
	}
	return err
}
