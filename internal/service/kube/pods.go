package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nettb/nettb/internal/service/cni"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	// sandboxPoll is how often to look whether the runtime has added a pod. The API server hears of
	// that only a second or more later.
	sandboxPoll = 250 * time.Millisecond
	// surveyTime is the longest time between surveys, which retry whatever has failed.
	surveyTime = time.Minute
)

// pods is the service's Source. Only Follow surveys; the other methods see its latest result.
type pods struct {
	cluster *cluster
	node    *node
	totals  *totals
	latest  atomic.Pointer[survey]

	mutex sync.Mutex
	// refusals has the error with which the service last failed to set a limit.
	refusals map[limitName]string
}

type limitName struct {
	target    policy.Target
	direction policy.Direction
}

func (*pods) String() string { return "the node's pods" }

func (*pods) Origin() loader.Origin { return loader.FromAnnotation }

// Workloads has none until the API server has answered, so that all limits stay as they are.
func (p *pods) Workloads(context.Context) ([]serve.Workload, error) {
	return slices.Collect(maps.Values(cmp.Or(p.latest.Load(), &survey{}).workloads)), nil
}

// ready says why annotations are not enforced. An API server that goes away later changes nothing.
func (p *pods) ready() error {
	_, err := p.node.state()
	if err == nil && p.latest.Load() == nil {
		return errors.New("the API server has not listed the node's pods yet")
	}
	return err
}

// tried has the next survey tell a pod that its limit was refused.
func (p *pods) tried(change loader.Change) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	name := limitName{change.Target, change.Direction}
	if change.Err == nil {
		delete(p.refusals, name)
	} else if p.refusals[name] != change.Err.Error() {
		p.refusals[name] = change.Err.Error()
		p.cluster.changed.ring()
	}
}

// Follow never reports a lost connection, as the informers reconnect by themselves.
func (p *pods) Follow(ctx context.Context, events serve.Events) error {
	p.cluster.awaitSync(ctx)
	told := warnings{cluster: p.cluster}
	for ctx.Err() == nil {
		added := p.lastAdd()
		if network, _ := p.node.state(); network != nil {
			before := p.latest.Load()
			now, err := p.survey(ctx, network, cmp.Or(before, &survey{}))
			if err != nil {
				return err
			}
			p.latest.Store(now)
			p.totals.update(ctx, now.totals)
			announce(before, now, events)
			told.update(ctx, now.warnings)
		}
		p.awaitNews(ctx, added)
	}
	return ctx.Err()
}

func (p *pods) survey(ctx context.Context, network *cni.Network, before *survey) (*survey, error) {
	s := surveyor{survey: newSurvey(), before: before, loader: p.node.loader, network: network}
	// The ceilings come first, as a pod is adopted within its own.
	s.readCeilings(listOf[corev1.Namespace](p.cluster.namespaces))
	if err := s.findSandboxes(ctx, p.node.installer); err != nil {
		return nil, fmt.Errorf("list the sandboxes: %w", err)
	}
	byName := map[string]*corev1.Pod{}
	for _, pod := range listOf[corev1.Pod](p.cluster.pods) {
		s.readPod(ctx, pod)
		byName[pod.Namespace+"/"+pod.Name] = pod
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for name, refusal := range p.refusals {
		if pod := byName[name.target.Owner]; pod != nil && name.target.Kind == policy.Pod {
			s.warn(pod, notLimited, refusal)
		} else if name.target.Kind == policy.Pod {
			delete(p.refusals, name)
		}
	}
	return s.survey, nil
}

func announce(before, now *survey, events serve.Events) {
	if before == nil {
		events.Connected()
		return
	}
	for sandbox, w := range now.workloads {
		switch old, isKnown := before.workloads[sandbox]; {
		case !isKnown:
			events.Arrived(w)
		case !old.Limits.Equal(w.Limits):
			events.Revised(w)
		case !old.Ceiling.Equal(w.Ceiling) || fmt.Sprint(old.Faults) != fmt.Sprint(w.Faults):
			events.Stale()
		}
	}
	for sandbox, old := range before.workloads {
		if _, isThere := now.workloads[sandbox]; !isThere && old.Faults != nil {
			events.Stale()
		}
	}
}

// lastAdd is when the runtime last added or deleted a pod.
func (p *pods) lastAdd() (at time.Time) {
	if info, err := os.Stat(p.node.installer.ResultsDir()); err == nil {
		at = info.ModTime()
	}
	return at
}

func (p *pods) awaitNews(ctx context.Context, added time.Time) {
	for poll, due := time.Tick(sandboxPoll), time.After(surveyTime); ; {
		select {
		case <-poll:
			if p.lastAdd().Equal(added) {
				continue
			}
		case <-p.cluster.changed:
		case <-due:
		case <-ctx.Done():
		}
		return
	}
}
