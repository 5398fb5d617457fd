package serve

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nettb/nettb/internal/docker"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func (s *service) followEngine(ctx context.Context) error {
	lastFault := ""
	events := docker.Follower{
		Connected: func() {
			lastFault = ""
			s.Log.Info("following the container engine")
			s.urgent.ring()
		},
		Arrived: func(container docker.Container) { send(ctx, s.arrivals, container) },
		Changed: s.stale.ring,
	}
	return persist(ctx, func() error { return s.Engine.Follow(ctx, events) }, func(err error) {
		if err.Error() != lastFault {
			lastFault = err.Error()
			s.Log.Warn("waiting for the container engine", "error", err)
		}
	})
}

// containerPass gives one container its limits: from the file, from its labels, and those set by hand.
func (s *service) containerPass(ctx context.Context, container docker.Container) error {
	s.adoptAppliedFile(ctx)
	options := loader.ApplyOptions{KeepEdits: true}
	entries := requestsOf(s.File, func(target policy.Target) bool {
		return target.Kind == policy.Container && container.IsNamed(target.Owner)
	})
	for _, requests := range [][]loader.Request{entries, s.labelRequests(container)} {
		if err := s.apply(ctx, requests, options); err != nil {
			return err
		}
	}
	limits, err := s.Loader.Status(ctx, policy.Target{Kind: policy.Container, Owner: container.ID})
	if err != nil {
		return err
	}
	limits = slices.DeleteFunc(limits, func(limit loader.Status) bool { return !isSetOnContainer(limit) })
	return s.apply(ctx, restoring(limits), options)
}

func isSetOnContainer(limit loader.Status) bool {
	return limit.Target.Kind == policy.Container && limit.Source.Origin == loader.FromSet
}

// applyLabels sets the limits that running containers ask for by label, except those in sound, which
// hold already. It has nothing to prune: labels never change, and a sweep removes a stopped container's limit.
func (s *service) applyLabels(ctx context.Context, sound []loader.Status, options loader.ApplyOptions) error {
	if s.Engine == nil {
		return nil
	}
	running, err := s.Engine.Running(ctx)
	if err != nil {
		s.journal.report(fmt.Errorf("list the containers: %w", err))
		return nil
	}
	var requests []loader.Request
	for _, container := range running {
		requests = append(requests, s.labelRequests(container)...)
	}
	requests = slices.DeleteFunc(requests, func(request loader.Request) bool {
		return slices.ContainsFunc(sound, func(limit loader.Status) bool {
			return limit.Sandbox.ID == request.Target.Owner && limit.Direction == request.Direction
		})
	})
	return s.apply(ctx, requests, options)
}

// labelRequests name the container by its id, as another may take its name at any moment.
func (s *service) labelRequests(container docker.Container) (requests []loader.Request) {
	limits, err := docker.Limits(container.Labels)
	if err != nil {
		s.journal.report(fmt.Errorf("container:%s is not limited by its labels: %w", container.Name, err))
	}
	for _, direction := range slices.Sorted(maps.Keys(limits)) {
		requests = append(requests, loader.Request{
			Target: policy.Target{Kind: policy.Container, Owner: container.ID}, Direction: direction,
			Edit: loader.Replace(limits[direction]), Source: loader.Source{Origin: loader.FromLabel},
		})
	}
	return requests
}
