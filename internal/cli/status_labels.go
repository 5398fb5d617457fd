package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/docker"
	"github.com/nettb/nettb/internal/label"
	"github.com/nettb/nettb/internal/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// refusedLabels lists, as broken, the limits that running containers ask for with a bad label.
// It leaves the engine alone unless a container is named, or a service applies labels.
func (a *app) refusedLabels(ctx context.Context, targets []policy.Target, limits []loader.Status) (refused []loader.Status) {
	source := loader.Source{Origin: loader.FromLabel}
	if len(targets) > 0 && targets[0].Kind != policy.Container || len(targets) == 0 && !serve.IsServing(a.loader(), source) {
		return nil
	}
	running, _ := docker.NewEngine().Running(ctx) // the limits in the kernel are worth showing without it
	for _, container := range running {
		_, _, err := label.Read(container.Labels)
		if err == nil || len(targets) > 0 && !container.IsNamed(targets[0].Owner) {
			continue
		}
		for _, direction := range label.Directions(container.Labels) {
			if !slices.ContainsFunc(limits, func(limit loader.Status) bool {
				return limit.Sandbox.ID == container.ID && limit.Direction == direction
			}) {
				refused = append(refused, loader.Status{
					Target: policy.Target{Kind: policy.Container, Owner: container.Name}, Direction: direction, Source: source,
					State: loader.Broken, Reason: "none of its labels apply, as " + err.Error(),
				})
			}
		}
	}
	slices.SortStableFunc(refused, func(a, b loader.Status) int { return strings.Compare(a.Target.Owner, b.Target.Owner) })
	return refused
}
