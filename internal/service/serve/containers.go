package serve

import (
	"context"
	"fmt"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/service/docker"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Containers is the Platform for Docker or Podman. Its Engine must be the Loader's too.
type Containers struct{ Engine *docker.Engine }

func (Containers) String() string { return "the container engine" }

func (Containers) Origin() loader.Origin { return loader.FromLabel }

func (c Containers) Follow(ctx context.Context, events Events) error {
	return c.Engine.Follow(ctx, docker.Follower{
		Connected: events.Connected,
		Arrived:   func(container docker.Container) { events.Arrived(workloadOf(container)) },
		Changed:   events.Stale,
	})
}

func (c Containers) Workloads(ctx context.Context) (workloads []Workload, err error) {
	running, err := c.Engine.Running(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the containers: %w", err)
	}
	for _, container := range running {
		workloads = append(workloads, workloadOf(container))
	}
	return workloads, nil
}

// workloadOf names the container by its id, as another may take its name at any moment.
func workloadOf(container docker.Container) Workload {
	w := Workload{
		Target: policy.Target{Kind: policy.Container, Owner: container.ID},
		Name:   policy.Target{Kind: policy.Container, Owner: container.Name}, NewVeth: container.NewVeth,
		IsNamed: func(target policy.Target) bool {
			return target.Kind == policy.Container && container.IsNamed(target.Owner)
		},
	}
	limits, unmet := label.Read(container.Labels, container.ImageLabels)
	w.Limits, w.Faults = limits, unmet.Faults
	if unmet.PassedOver != nil {
		unmet.Lowered = append(unmet.Lowered, label.ImageWarning(unmet.PassedOver))
	}
	for _, warning := range unmet.Lowered {
		w.Warnings = append(w.Warnings, w.Name.String()+": "+warning)
	}
	return w
}

func isSetOnContainer(limit loader.Status) bool {
	return limit.Target.Kind == policy.Container && limit.Source.Origin == loader.FromSet
}
