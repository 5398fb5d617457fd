package kube

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/service/kube/budget"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// group is the limit that holds the node's pods to its part of a total. Only sandboxes is for other goroutines.
type group struct {
	budget.Key
	loader    *loader.Loader
	sandboxes atomic.Pointer[[]loader.Pod]
	// members spares looking up each pod's limit for each reading.
	members map[loader.Sandbox]loader.Status
}

func (g *group) target() policy.Target { return policy.GroupTarget(label.TotalGroup(g.Namespace)) }

func (g *group) Read(context.Context) (budget.Reading, error) {
	found, err := g.loader.Group(label.TotalGroup(g.Namespace), g.Direction)
	if found == nil {
		return budget.Reading{}, err
	}
	return budget.Reading{
		IsThere: true, Limit: found.Limit, Passed: found.Passed, Dropped: found.Dropped, IsFull: found.IsFull,
		Used: found.Usage.Used, Resets: found.Usage.Resets,
	}, nil
}

// ReadPods leaves out a pod whose limit cannot be read, which the service reports.
func (g *group) ReadPods(ctx context.Context) map[string]uint64 {
	sandboxes := *g.sandboxes.Load()
	if len(sandboxes) < 2 {
		return nil
	}
	passed, members := map[string]uint64{}, map[loader.Sandbox]loader.Status{}
	for _, pod := range sandboxes {
		limit, isKnown := g.members[pod.Sandbox]
		if !isKnown {
			limits, _ := g.loader.PodStatus(ctx, pod)
			if i := slices.IndexFunc(limits, func(limit loader.Status) bool { return limit.Direction == g.Direction }); i >= 0 {
				limit = limits[i]
			}
		}
		if stats, err := g.loader.Stats(limit); err == nil {
			members[pod.Sandbox], passed[pod.ID] = limit, stats.Passed.Bytes
		}
	}
	g.members = members
	return passed
}

func (g *group) Set(ctx context.Context, limit policy.Limit) error {
	_, err := g.loader.Apply(ctx, []loader.Request{{
		Target: g.target(), Direction: g.Direction, Edit: loader.Replace(limit), Source: loader.Source{Origin: loader.FromAnnotation},
	}}, loader.ApplyOptions{SkipSweep: true})
	return err
}

func (g *group) SetUsed(ctx context.Context, used uint64) error {
	found, err := g.loader.Group(label.TotalGroup(g.Namespace), g.Direction)
	if found == nil {
		return errors.Join(err, errors.New("its group has just been cleared"))
	}
	return g.loader.SetUsage(ctx, found.Usage, used)
}
