// Package top shows limits and their flows as they change: on a terminal's screen, or as snapshots.
package top

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	// A flow leaves the list, and a bucket is no longer said to hold it, after so long.
	seenWithin, heldWithin = 10 * time.Second, 2 * time.Second
	historyLength          = 60
)

// Options say what is shown, and how often.
type Options struct {
	Loader *loader.Loader
	// Targets is empty for all limits.
	Targets  []policy.Target
	Interval time.Duration
	Filter   flows.Filter
	Grouping flows.Grouping
	Order    flows.Order
	// Flows bounds the number of flows; 0 is all.
	Flows int
	Color display.Color
	// Shell runs the commands of the live view's keys.
	Shell Shell
	// Uplinks are the interfaces of the default routes.
	Uplinks map[string]bool
}

// snapshot is the limits and flows at one time.
type snapshot struct {
	at     time.Time
	meters []meter // each target, followed by the trees of its rules and its sites
	rows   []flows.Row
	usage  []loader.Usage
	// ways has each limit's way, by its name.
	ways map[string]string
}

// meter is the traffic of a target or, if it has a name in rule, of that rule or site.
type meter struct {
	target         string
	direction      policy.Direction
	way            string // download, upload, or empty if that is not known
	rule, parent   string
	isSite, isFull bool
	// level is the index of a rule, and depth how far it is below the target.
	level, depth int
	// branch draws its place in the tree on the screen.
	branch string
	state  loader.State
	reason string

	buckets policy.ResolvedBuckets
	exempt  bool
	// ceiling is the shared rate that bounds it: its own, or else its target's.
	ceiling policy.Rate

	counters   maps.Counters
	pace       flows.Pace
	queueDelay time.Duration
	history    []flows.Pace // oldest first
	line       linePlot
}

type meterKey struct {
	limit, parent, rule string
	isSite              bool
}

// monitor takes snapshots, each with the rates since the one before.
type monitor struct {
	targets []policy.Target
	filter  flows.Filter
	sampler flows.Sampler
	uplinks map[string]bool

	at     time.Time
	meters map[meterKey]meter
}

func newMonitor(options Options) *monitor {
	return &monitor{targets: options.Targets, filter: options.Filter, uplinks: options.Uplinks, sampler: flows.Sampler{
		Loader: options.Loader, SeenWithin: options.Interval + seenWithin, HeldWithin: options.Interval + heldWithin,
	}}
}

func (m *monitor) snapshot(ctx context.Context) (snapshot, error) {
	limits, err := m.sampler.Loader.Status(ctx, m.targets...)
	if err == nil {
		limits, err = m.sampler.Loader.WithMembers(ctx, limits)
	}
	if err != nil {
		return snapshot{}, err
	}
	isShown := map[maps.Tree]bool{}
	rows := flows.Keep(m.sampler.Sample(limits), m.filter.Matches)
	taken, byKey := snapshot{at: time.Now(), rows: rows, ways: map[string]string{}}, map[meterKey]meter{}
	for _, limit := range limits {
		taken.usage, limit.Resolved = append(taken.usage, limit.Usage...), limit.ResolvedNow()
		stats, err := m.sampler.Loader.Stats(limit)
		if err = cmp.Or(err, m.sampler.Failures[limit.ID]); err != nil && !errors.Is(err, loader.ErrNoCounters) {
			limit.State, limit.Reason = loader.Broken, err.Error()
		}
		first := len(taken.meters)
		way := wayOf(limit, m.uplinks)
		taken.ways[limitName(limit.Target.String(), limit.Direction)] = way
		var sites []loader.Site
		if !isShown[limit.SiteTree()] {
			sites, _ = m.sampler.Loader.Sites(limit) // the limit is then broken, and says why
			isShown[limit.SiteTree()] = true
		}
		keyOf := func(of *meter) meterKey { return meterKey{limit.ID, of.parent, of.rule, of.isSite} }
		for _, each := range metersOf(limit, stats, sites) {
			each.way = way
			if before, known := m.meters[keyOf(&each)]; known && (each.isSite || each.rule != otherTraffic) {
				each.follow(before, taken.at.Sub(m.at))
			}
			taken.meters = append(taken.meters, each)
		}
		followOthers(limit.Resolved, taken.meters[first:], func(of *meter) meter { return m.meters[keyOf(of)] })
		for _, each := range taken.meters[first:] {
			byKey[keyOf(&each)] = each
		}
	}
	m.at, m.meters = taken.at, byKey
	return taken, nil
}

func metersOf(limit loader.Status, stats loader.Stats, sites []loader.Site) []meter {
	target := meter{
		target: limit.Target.String(), direction: limit.Direction, state: limit.State, reason: limit.Reason,
		buckets: limit.Resolved.ResolvedBuckets, ceiling: limit.Resolved.Shared.Rate, counters: stats.Counters, queueDelay: stats.QueueDelay,
		line: linePlotOf(limit),
	}
	meters, ceilings := []meter{target}, map[string]policy.Rate{"": target.ceiling}
	// The limit may have changed since it was listed.
	if !slices.EqualFunc(limit.Resolved.Rules, stats.Rules, func(a policy.ResolvedRule, b loader.RuleStats) bool { return a.Name == b.Name }) {
		return meters
	}
	for _, level := range flows.Levels(limit.Resolved) {
		each := target
		if each.level, each.depth, each.line = level.Rule, level.Depth, (linePlot{}); level.Rule != policy.Top {
			rule, own := limit.Resolved.Rules[level.Rule], stats.Rules[level.Rule]
			each.rule, each.parent, each.state, each.reason = rule.Name, rule.Parent, limit.Rules[level.Rule].State, limit.Rules[level.Rule].Reason
			each.buckets, each.exempt, each.counters, each.queueDelay = rule.ResolvedBuckets, rule.Exempt, own.Counters, own.QueueDelay
			if each.ceiling = rule.Shared.Rate; !rule.Exempt {
				each.ceiling = cmp.Or(each.ceiling, ceilings[rule.Parent])
			}
			ceilings[rule.Name] = each.ceiling
		}
		if level.IsOthers {
			each.rule, each.parent, each.buckets = otherTraffic, each.rule, policy.ResolvedBuckets{Share: level.Portion.Share}
		}
		meters = append(meters, each)
	}
	for i, depth := range flows.SiteDepths(sites) {
		site, rate := &sites[i], sites[i].Bucket.Rate
		meters = append(meters, meter{
			target: target.target, direction: target.direction, rule: site.Name, parent: site.Above, isSite: true, isFull: site.IsFull, depth: depth,
			state: limit.State, buckets: policy.ResolvedBuckets{Shared: policy.ResolvedBucket{Rate: rate}}, ceiling: rate, counters: site.Counters,
		})
		if limit.Resolved.Subscribers.Mode == policy.Shape && !limit.Resolved.Observe {
			meters[len(meters)-1].queueDelay = site.Debt
		}
	}
	return meters
}

func (m *meter) follow(before meter, elapsed time.Duration) {
	m.record(before, flows.PaceBetween(&before.counters, &m.counters, elapsed))
	m.line.follow(before.line)
}

func (m *meter) record(before meter, pace flows.Pace) {
	m.pace = pace
	m.isFull = m.isFull || !m.isSite && m.buckets.Shared.IsOn() && float64(pace.In(m.ceiling).PerSecond) >= nearlyFull*float64(m.ceiling.PerSecond)
	m.history = before.history[max(0, len(before.history)+1-historyLength):]
	m.history = append(m.history, m.pace)
}

// limitText says what bounds the meter, with rates as the given function prints them.
func (m *meter) limitText(rate func(policy.Rate) string) string {
	switch {
	case m.exempt:
		return "exempt"
	case !m.guarantee().IsZero() && m.buckets.Shared.IsOn():
		return rate(m.guarantee()) + "–" + rate(m.buckets.Shared.Rate)
	case !m.guarantee().IsZero():
		return "≥" + rate(m.guarantee())
	case m.buckets.Shared.IsOn():
		return rate(m.buckets.Shared.Rate)
	case m.buckets.Flow.IsOn():
		return rate(m.buckets.Flow.Rate) + "/" + policy.Per{Key: m.buckets.Per.Key, Bits4: 32, Bits6: 128}.String()
	case m.rule != "" && m.buckets.Share.Priority == policy.Normal:
		return "weight " + strconv.Itoa(int(m.buckets.Share.Weight))
	case m.rule != "" && !m.buckets.Share.IsZero():
		return m.buckets.Share.Priority.String()
	default:
		return "-"
	}
}
