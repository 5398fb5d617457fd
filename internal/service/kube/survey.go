package kube

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/service/cni"
	"github.com/nettb/nettb/internal/service/kube/budget"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// sandboxPatience is how long a pod may run with no sandbox before it is warned. The API server
// hears late that a sandbox has stopped.
const sandboxPatience = 10 * time.Second

// survey is what the node's pods ask for at one moment.
type survey struct {
	workloads map[loader.Sandbox]serve.Workload
	warnings  map[warning]bool
	// lostSince has the running pods that ask for a limit and whose sandbox is not found.
	lostSince map[types.UID]time.Time
	totals    map[budget.Key]*total
}

func newSurvey() *survey {
	return &survey{map[loader.Sandbox]serve.Workload{}, map[warning]bool{}, map[types.UID]time.Time{}, map[budget.Key]*total{}}
}

func (s *survey) warn(pod *corev1.Pod, reason, message string) {
	s.warnings[warningOn(pod, reason, message)] = true
}

// surveyor makes one survey.
type surveyor struct {
	*survey
	before  *survey
	loader  *loader.Loader
	network *cni.Network
	// These are by a namespace's name.
	ceilings      map[string]cni.Ceiling
	unmetCeilings map[string]label.Unmet
	// These are by a pod's NAMESPACE/NAME.
	sandboxes  map[string][]loader.Pod
	notAdopted map[string]error
}

// readCeilings works out the limits of each annotated namespace, and stores them for the plugin.
// A bad annotation loosens no ceiling.
func (s *surveyor) readCeilings(namespaces []*corev1.Namespace) {
	stored := s.network.Ceilings()
	s.ceilings, s.unmetCeilings = map[string]cni.Ceiling{}, map[string]label.Unmet{}
	for _, namespace := range namespaces {
		if len(namespace.Annotations) > 0 {
			s.readCeiling(namespace, stored[namespace.Name])
		}
	}
	if stored == nil || !maps.EqualFunc(stored, s.ceilings, cni.Ceiling.Equal) {
		if err := s.network.SaveCeilings(s.ceilings); err != nil {
			slog.Error("new pods get their namespace's limits late", "error", err)
		}
	}
}

func (s *surveyor) readCeiling(namespace *corev1.Namespace, stored cni.Ceiling) {
	totals, others, faults := label.ReadTotals(namespace.Annotations)
	if faults != nil {
		totals = totals.NoLooserThan(stored.Totals, faults)
	}
	each, unmet := withStandard(others, func(own map[string]string) (label.Limits, label.Unmet) {
		return s.network.Limits.AnnotateNamespace(namespace.Name, totals, own)
	})
	if unmet.Faults != nil {
		each = s.network.Limits.Tighten(each.NoLooserThan(stored.Each, unmet.Faults)).WithTotals(namespace.Name, totals)
	}
	unmet.Faults = append(unmet.Faults, faults...)
	ceiling := cni.Ceiling{Each: each, Totals: totals, FirstParts: label.Limits{}}
	for direction, limit := range totals {
		ceiling.FirstParts[direction] = budget.FirstLimit(limit)
		s.totals[budget.Key{Namespace: namespace.Name, Direction: direction}] = &total{Asked: budget.Asked{Total: limit, UID: namespace.UID}}
	}
	s.ceilings[namespace.Name], s.unmetCeilings[namespace.Name] = ceiling, unmet
}

// countPod enters a pod in its namespace's totals. It counts from when it is scheduled, so that its
// node has a part before it starts, until its sandbox is gone.
func (s *surveyor) countPod(namespace string, sandboxes ...loader.Pod) {
	for direction := range s.ceilings[namespace].Totals {
		one := s.totals[budget.Key{Namespace: namespace, Direction: direction}]
		one.HasPods, one.sandboxes = true, append(one.sandboxes, sandboxes...)
	}
}

// findSandboxes lists those that the plugin has added, after adopting those that it has missed.
func (s *surveyor) findSandboxes(ctx context.Context, installer *cni.Installer) error {
	// In this order, a pod that starts meanwhile is not taken for a missed one.
	attachments := installer.Attachments(s.network.Name)
	added, err := s.loader.Pods()
	if err != nil {
		return err
	}
	s.sandboxes, s.notAdopted = map[string][]loader.Pod{}, map[string]error{}
	hasAdopted := false
	for _, attachment := range attachments {
		if slices.ContainsFunc(added, attachment.Is) {
			continue
		}
		missed := attachment.Pod()
		if err := s.network.Adopt(ctx, attachment); err != nil {
			s.notAdopted[missed.Name] = err
		} else {
			slog.Info("adopted", "target", missed.Target().String())
			hasAdopted = true
		}
	}
	if hasAdopted {
		added, err = s.loader.Pods()
	}
	for _, pod := range added {
		if pod.Network == s.network.Name {
			s.sandboxes[pod.Name] = append(s.sandboxes[pod.Name], pod)
			namespace, _, _ := strings.Cut(pod.Name, "/")
			s.countPod(namespace, pod)
		}
	}
	return err
}

func (s *surveyor) readPod(ctx context.Context, pod *corev1.Pod) {
	stored, hasCeiling := s.ceilings[pod.Namespace]
	ceiling, totals := stored.Each, stored.Totals
	if !hasCeiling {
		ceiling = s.network.Limits
	}
	if phase := pod.Status.Phase; !pod.Spec.HostNetwork && phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		s.countPod(pod.Namespace)
	}
	annotations := maps.Clone(pod.Annotations)
	maps.DeleteFunc(annotations, func(name, _ string) bool { return s.network.HasRates && isStandard(name) })
	limits, unmet := withStandard(annotations, ceiling.Annotate)
	faults := slices.Clone(unmet.Faults)
	for _, fault := range s.unmetCeilings[pod.Namespace].Faults {
		faults = append(faults, label.Fault{Label: fault.Label, Err: fmt.Errorf("namespace %s: %w", pod.Namespace, fault.Err)})
	}
	for _, fault := range faults {
		s.warn(pod, badAnnotation, fmt.Sprintf("the valid annotations hold, and no limit is loosened: %v", fault.Err))
	}
	if len(unmet.PassedOver) > 0 {
		s.warn(pod, overCeiling, "a pod can only tighten the limits of its namespace, so these have no effect: "+strings.Join(unmet.PassedOver, ", "))
	}
	for _, lowered := range slices.Concat(s.unmetCeilings[pod.Namespace].Lowered, unmet.Lowered) {
		s.warn(pod, overCeiling, lowered)
	}
	sandboxes := s.sandboxes[pod.Namespace+"/"+pod.Name]
	for _, sandbox := range sandboxes {
		own := limits
		if unmet.Faults != nil {
			own = ceiling.Tighten(limits.NoLooserThan(s.lastGood(ctx, sandbox), unmet.Faults)).WithTotals(pod.Namespace, totals)
		}
		s.workloads[sandbox.Sandbox] = workloadOf(sandbox, own.Effective(), ceiling.Effective(), faults)
	}
	if sandboxes == nil && (hasCeiling || len(annotations) > 0) && len(limits.Effective()) > 0 {
		s.explainNoSandbox(pod)
	}
}

// lastGood asks the kernel about a pod that the agent has not seen before.
func (s *surveyor) lastGood(ctx context.Context, sandbox loader.Pod) label.Limits {
	if known, isKnown := s.before.workloads[sandbox.Sandbox]; isKnown {
		return known.Limits
	}
	limits := label.Limits{}
	held, _ := s.loader.PodStatus(ctx, sandbox) // the service reports what cannot be read
	for _, limit := range held {
		if limit.Source.Origin == loader.FromAnnotation || limit.Source.Origin == loader.FromCNI {
			limits[limit.Direction] = limit.Limit
		}
	}
	return limits
}

func (s *surveyor) explainNoSandbox(pod *corev1.Pod) {
	switch err := s.notAdopted[pod.Namespace+"/"+pod.Name]; {
	case pod.Spec.HostNetwork:
		s.warn(pod, notLimited, "a pod with hostNetwork has no interface of its own to limit; use a cgroup rule on the node's")
	case pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil:
	case err != nil:
		s.warn(pod, notLimited, fmt.Sprintf("the pod could not be taken over: %v", err))
	default:
		since, wasLost := s.before.lostSince[pod.UID]
		if !wasLost {
			since = time.Now()
		}
		if s.lostSince[pod.UID] = since; time.Since(since) > sandboxPatience {
			s.warn(pod, notLimited, "the pod did not go through nettb-cni, and the runtime has no note of it in network "+s.network.Name+"; recreate it")
		}
	}
}

func workloadOf(sandbox loader.Pod, limits, ceiling label.Limits, faults []label.Fault) serve.Workload {
	return serve.Workload{
		Target: sandbox.Target(), Name: sandbox.Target(), Pod: &sandbox, Limits: limits, Ceiling: ceiling, Faults: faults,
		IsNamed: func(target policy.Target) bool { return target.Kind == policy.Pod && target.Owner == sandbox.Name },
	}
}
