package metrics

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/service/refusal"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

var states = []loader.State{loader.Enforced, loader.Observing, loader.Counting, loader.Pending, loader.Broken}

// collector reads the kernel at each scrape.
type collector struct {
	ctx    context.Context
	loader *loader.Loader
	// eachSubscriber adds series for every subscriber.
	eachSubscriber bool

	mutex      sync.Mutex
	remainders map[string]remainders // by limit
}

// Describe names nothing, which makes this an unchecked collector.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	limits, err := c.loader.Status(c.ctx)
	if err == nil {
		limits, err = refusal.Report(c.loader, limits, func(refusal.Refusal) bool { return true })
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(enforced.desc, err)
		return
	}
	kept, firstWithSites := map[string]remainders{}, map[maps.Tree]string{}
	for _, limit := range slices.Backward(limits) {
		firstWithSites[limit.SiteTree()] = limit.ID
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for name, limit := range onePerName(limits) {
		if limit.ID == "" { // it was refused whole, and has nothing to read
			series{name, podLabels(limit.Target), out}.settings(limit)
			continue
		}
		if kept[limit.ID] = c.remainders[limit.ID]; kept[limit.ID] == nil {
			kept[limit.ID] = remainders{}
		}
		s, rest := series{name, podLabels(limit.Target), out}, kept[limit.ID]
		group.Go(func() error {
			s.settings(limit)
			s.quotas(limit.Usage)
			err := errors.Join(c.counters(s, limit, rest), c.subscribers(s, limit), c.line(s, limit))
			if firstWithSites[limit.SiteTree()] == limit.ID {
				err = errors.Join(err, c.sites(s, limit))
			}
			s.put(readable, oneIf(err == nil))
			return nil
		})
	}
	_ = group.Wait() // a limit's failure is a metric
	c.remainders = kept
}

func (c *collector) counters(s series, limit loader.Status, rest remainders) error {
	stats, table, err := c.loader.StatsAndTable(limit)
	if err != nil {
		return err
	}
	for rule, own := range rest.update(stats) {
		s.traffic(rule, own, limit.Resolved.Observe)
	}
	s.put(queueDelay, stats.QueueDelay.Seconds(), "")
	for _, rule := range stats.Rules {
		if rule.Parent != "" {
			s.put(ruleParent, 1, rule.Name, rule.Parent)
		}
		if rest[rule.Name] != nil {
			s.put(parentBytes, float64(rule.Passed.Bytes), rule.Name, "passed")
			s.put(parentBytes, float64(rule.Dropped.Bytes), rule.Name, "dropped")
		}
		s.put(queueDelay, rule.QueueDelay.Seconds(), rule.Name)
	}
	s.put(droppedLater, float64(stats.DroppedLater.Packets))
	s.put(flowsMade, float64(stats.FlowsCreated))
	s.put(tableUsed, float64(table.Used))
	s.put(tableSize, float64(table.Size))
	s.put(tableFull, oneIf(table.IsFull))
	return nil
}

// name is the labels that tell limits apart.
type name struct{ target, direction string }

// onePerName lets the limit of a recreated pod or interface stand for what is left of its forerunner's.
func onePerName(limits []loader.Status) map[name]loader.Status {
	isLive := func(limit loader.Status) bool { return limit.State != loader.Broken && limit.State != loader.Pending }
	chosen := make(map[name]loader.Status, len(limits))
	for _, limit := range limits {
		key := name{labelValue(limit.Target.String()), limit.Direction.String()}
		if rival, taken := chosen[key]; !taken || isLive(limit) && !isLive(rival) {
			chosen[key] = limit
		}
	}
	return chosen
}

// labelValue spells out what is not printable UTF-8, so that different names stay different.
func labelValue(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// series writes the series of one limit.
type series struct {
	name
	pod []string
	out chan<- prometheus.Metric
}

func (s series) put(m metric, value float64, labels ...string) {
	desc := m.desc
	if s.pod != nil {
		desc = m.ofPod
	}
	s.out <- prometheus.MustNewConstMetric(desc, m.kind, value, slices.Concat([]string{s.target, s.direction}, labels, s.pod)...)
}

// podLabels returns the namespace and the name of a pod, and nil for any other target.
func podLabels(target policy.Target) []string {
	if target.Kind != policy.Pod {
		return nil
	}
	namespace, name, _ := strings.Cut(labelValue(target.Owner), "/")
	return []string{namespace, name}
}

func (s series) settings(limit loader.Status) {
	s.put(enforced, oneIf(limit.State == loader.Enforced))
	for _, each := range states {
		s.put(state, oneIf(limit.State == each), string(each))
	}
	if limit.Limit.Group != "" {
		s.put(groupInfo, 1, limit.Limit.Group)
	}
	s.shares(limit.Resolved)
	if rate := &limit.Limit.Shared.Rate; rate.Follows() {
		*rate = limit.Resolved.Shared.Rate
	}
	s.buckets("", limit.Limit.Buckets)
	for _, rule := range limit.Limit.WithoutPercentages().Rules {
		s.buckets(rule.Name, rule.Buckets)
	}
}

func (s series) buckets(rule string, buckets policy.Buckets) {
	for bucket, rate := range map[string]policy.Rate{"shared": buckets.Shared.Rate, "flow": buckets.Flow.Rate} {
		if rate.Packets {
			s.put(packetRate, float64(rate.PerSecond), rule, bucket)
		} else if !rate.IsZero() {
			s.put(byteRate, float64(rate.PerSecond)/8, rule, bucket)
		}
	}
}

func (s series) traffic(rule string, c maps.Counters, observes bool) {
	verdicts := map[string]maps.Count{"passed": c.Passed, "delayed": c.Delayed, "dropped": c.Dropped, "handed_back": c.HandedBack}
	if observes {
		verdicts["would_drop"], verdicts["would_delay"] = c.WouldDrop, c.WouldDelay
	}
	for verdict, count := range verdicts {
		s.put(bytesTotal, float64(count.Bytes), rule, verdict)
		s.put(packetsTotal, float64(count.Packets), rule, verdict)
	}
	s.put(markedTotal, float64(c.Marked), rule)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
