package kube

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/service/kube/budget"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// total is what a survey has found of one.
type total struct {
	budget.Asked
	sandboxes []loader.Pod
}

// totals keeps the node's part of each total that it has had pods of. It is their metrics too.
type totals struct {
	node   string
	client *rest.RESTClient
	loader *loader.Loader
	// known are the totals of the last survey. It is nil until the groups of all others have been cleared.
	known map[budget.Key]*total

	mutex sync.Mutex
	kept  map[budget.Key]*keptTotal
}

type keptTotal struct {
	budget.Budget
	group   group
	stop    func()
	running sync.WaitGroup
}

// update is for one goroutine.
func (t *totals) update(ctx context.Context, all map[budget.Key]*total) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for key, one := range all {
		kept := t.kept[key]
		if kept == nil && !one.HasPods {
			continue
		} else if kept == nil {
			kept = &keptTotal{group: group{Key: key, loader: t.loader}}
			kept.Budget = budget.Budget{Key: key, Node: t.node, Client: t.client, Group: &kept.group}
		}
		kept.group.sandboxes.Store(&one.sandboxes)
		if kept.Ask(one.Asked); kept.stop == nil {
			own, stop := context.WithCancel(ctx)
			t.kept[key], kept.stop = kept, stop
			kept.running.Go(func() { kept.Run(own) })
		}
	}
	for key := range t.known {
		if all[key] == nil {
			t.known = nil
		}
	}
	if t.known != nil || t.drop(ctx, all) {
		t.known = all
	}
}

// drop ends the totals that are gone, and reports whether that is done.
func (t *totals) drop(ctx context.Context, all map[budget.Key]*total) bool {
	for key, kept := range t.kept {
		if all[key] != nil {
			continue
		}
		kept.stop()
		kept.running.Wait()
		delete(t.kept, key)
		if err := kept.Leave(ctx); err != nil {
			slog.Warn("the part of a total that is gone stays until its namespace goes", "namespace", key.Namespace, "error", err)
		}
	}
	limits, err := t.loader.Status(ctx)
	limits = slices.DeleteFunc(limits, func(limit loader.Status) bool {
		namespace, isTotal := label.NamespaceOfTotal(limit.Target)
		return !isTotal || limit.Source.Origin != loader.FromAnnotation || all[budget.Key{Namespace: namespace, Direction: limit.Direction}] != nil
	})
	if err == nil && len(limits) > 0 {
		_, err = t.loader.Clear(ctx, limits...)
	}
	if err != nil {
		slog.Error("the groups of totals that are gone stay for now", "error", err)
	}
	return err == nil
}

type quotaMetrics struct{ amount, used *prometheus.Desc }

func describeQuota(unit string) quotaMetrics {
	labels := []string{"namespace", "direction"}
	return quotaMetrics{
		prometheus.NewDesc("nettb_namespace_quota_"+unit, "The amount of a namespace's total quota.", labels, nil),
		prometheus.NewDesc("nettb_namespace_quota_used_"+unit, "What all nodes have used of it in its window, as far as this one has heard.", labels, nil),
	}
}

var quotaMetricsByUnit = map[policy.SizeUnit]quotaMetrics{policy.Bytes: describeQuota("bytes"), policy.Packets: describeQuota("packets")}

func (t *totals) Describe(to chan<- *prometheus.Desc) {
	for _, metrics := range quotaMetricsByUnit {
		to <- metrics.amount
		to <- metrics.used
	}
}

func (t *totals) Collect(to chan<- prometheus.Metric) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for key, kept := range t.kept {
		if quota, used, isKnown := kept.Usage(); isKnown {
			metrics := quotaMetricsByUnit[quota.Unit]
			to <- prometheus.MustNewConstMetric(metrics.amount, prometheus.GaugeValue, float64(quota.Amount), key.Namespace, key.Direction.String())
			to <- prometheus.MustNewConstMetric(metrics.used, prometheus.GaugeValue, float64(used), key.Namespace, key.Direction.String())
		}
	}
}
