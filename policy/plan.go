package policy

import (
	"cmp"
	"fmt"
	"iter"
	"time"
)

// Waiter is a way to make packets wait.
type Waiter string

// The ways of waiting, from least to most able.
const (
	NoWaiter Waiter = ""    // excess can only be dropped
	HTB      Waiter = "htb" // shapes shared byte rates
	FQ       Waiter = "fq"  // shapes every bucket
)

// HTB forgets idle time beyond this.
const longestHTBBurst = time.Minute

// Site is what the place where a limit is attached can do.
type Site struct {
	Waiter Waiter
	// Obstacle says why the waiter is not FQ, and Remedy what would change that, if anything.
	Obstacle, Remedy string
}

// Plan is a limit as it is enforced at one site, with every mode chosen and every default filled in.
type Plan struct {
	PlannedBuckets
	Waiter  Waiter // NoWaiter if no bucket waits
	Observe bool
	Line    Line
	Rules   []PlannedRule

	Subscribers PlannedSubscribers
}

// PlannedBuckets are the buckets of a target or of a rule.
type PlannedBuckets struct {
	Shared, Flow PlannedBucket
	Per          Per
	// Share is zero for a rule that is no share, and for a target whose rate is not divided.
	Share Share
	// ShareBy is zero where flows get equal parts, and where nothing is shaped.
	ShareBy Per
	Quota   Quota
	// Slowed takes the place of Shared once the quota is used up, if that slows to a rate.
	Slowed PlannedBucket
}

// PlannedRule is a rule of a Plan. With neither a flow bucket nor Exempt, its flows use the target's.
type PlannedRule struct {
	PlannedBuckets
	Name   string
	Match  Match
	Exempt bool
	Joins  string
}

// PlannedBucket is a bucket of a Plan. One with no rate is off.
type PlannedBucket struct {
	Rate, Peak   Rate
	Mode         Mode // never Auto
	Burst, Queue Size
	// Share is how long one of several flows may wait behind its own packets, and LoneShare a flow
	// that is alone. Both are unset unless the mode is Shape.
	Share, LoneShare Size
	Reason           string // why Auto polices this bucket
}

// IsOn reports whether the bucket limits anything.
func (b PlannedBucket) IsOn() bool { return !b.Rate.IsZero() }

// Waits reports whether the bucket queues its excess.
func (b PlannedBucket) Waits() bool { return b.IsOn() && b.Mode != Police }

// LongestWait bounds how long the bucket holds a packet, a single large packet's own time aside.
func (b PlannedBucket) LongestWait() time.Duration {
	if !b.Waits() {
		return 0
	}
	wait := b.Queue.Duration(b.Rate)
	if !b.Peak.IsZero() {
		share := float64(b.Rate.PerSecond) / float64(b.Peak.PerSecond)
		wait += time.Duration(float64(b.Burst.Duration(b.Rate)) * share)
	}
	return wait
}

// Plan works out how a valid limit is enforced at the site. It refuses an explicit mode, a queue,
// a peak or a division of the rate that cannot be honoured there.
func (l Limit) Plan(site Site) (Plan, error) {
	planner := planner{site: site, mode: l.Mode}
	plan := Plan{Observe: l.Observe, Line: l.Overhead.Line(), PlannedBuckets: planner.buckets("", l.Buckets, Per{Key: PerFlow})}
	for _, rule := range l.Rules {
		buckets := rule.Buckets
		if buckets.Flow.Rate.IsZero() && buckets.Per.Key != 0 {
			buckets.Flow = l.Flow
		}
		planned := planner.buckets(rule.Name, buckets, plan.Per)
		if rule.Cgroup != "" && rule.Shared.Burst.IsZero() {
			planned.Shared = suitLocalSockets(planned.Shared)
		}
		plan.Rules = append(plan.Rules, PlannedRule{PlannedBuckets: planned, Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt, Joins: rule.Joins})
	}
	planner.divide(&plan, l)
	planner.subscribers(&plan, l)
	if planner.waits {
		plan.Waiter = site.Waiter
	}
	return plan, planner.err
}

// planner keeps the first error, so that the buckets can be planned one after another.
type planner struct {
	site  Site
	mode  Mode
	waits bool
	err   error
}

func (p *planner) buckets(rule string, buckets Buckets, per Per) PlannedBuckets {
	return PlannedBuckets{
		Shared: p.bucket(rule, "", buckets.Shared),
		Flow:   p.bucket(rule, "flow-", buckets.Flow),
		Per:    cmp.Or(buckets.Per, per),
		Quota:  buckets.Quota,
		Slowed: suitLocalSockets(p.bucket(rule, "", Bucket{Rate: buckets.Quota.Over.Rate()})),
	}
}

func (p *planner) bucket(rule, prefix string, bucket Bucket) PlannedBucket {
	if bucket.Rate.IsZero() {
		return PlannedBucket{}
	}
	planned := PlannedBucket{Rate: bucket.Rate, Peak: bucket.Peak, Mode: cmp.Or(p.mode, Shape)}
	if obstacle := p.site.obstacle(bucket, prefix != ""); obstacle != "" && p.mode != Police {
		p.refuseIfAsked(rule, prefix, bucket, obstacle)
		planned.Mode, planned.Reason = Police, obstacle
	}
	planned.Burst = cmp.Or(bucket.Burst, defaultBurst(planned.Mode, bucket.Rate))
	planned.Queue = cmp.Or(bucket.Queue, defaultQueue(planned.Mode, bucket.Rate))
	if planned.Mode == Shape {
		planned.Share = defaultShare(bucket.Rate)
		planned.LoneShare = cmp.Or(bucket.Queue, planned.Share)
	}
	p.waits = p.waits || planned.Waits()
	return planned
}

// refuseIfAsked fails the plan if the user asked for something that only a waiting bucket can do.
func (p *planner) refuseIfAsked(rule, prefix string, bucket Bucket, obstacle string) {
	switch {
	case p.mode != Auto:
		p.refuse(rule, obstacle, "use mode police or auto")
	case !bucket.Queue.IsZero():
		p.refuse(rule, obstacle, "set "+prefix+"queue to none")
	case !bucket.Peak.IsZero():
		p.refuse(rule, obstacle, "set peak to none")
	}
}

func (p *planner) refuse(rule, obstacle, way string) {
	if p.err != nil {
		return
	}
	if p.site.Remedy != "" {
		way = p.site.Remedy + ", or " + way
	}
	p.err = fmt.Errorf("cannot shape: %s; %s", obstacle, way)
	if rule != "" {
		p.err = fmt.Errorf("rule %s: %w", rule, p.err)
	}
}

// obstacle says why the bucket cannot wait at the site, or nothing if it can.
func (s Site) obstacle(bucket Bucket, isPerFlow bool) string {
	switch {
	case s.Waiter == FQ:
		return ""
	case s.Waiter == NoWaiter:
		return s.Obstacle
	case isPerFlow:
		return s.Obstacle + ", and htb cannot shape each flow"
	case bucket.Rate.Packets:
		return s.Obstacle + ", and htb cannot shape a packet rate"
	case bucket.Burst.Duration(bucket.Rate) > longestHTBBurst:
		return s.Obstacle + ", and htb cannot hold a burst of over a minute"
	default:
		return ""
	}
}

// AllBuckets yields the target's buckets, then each rule's.
func (p Plan) AllBuckets() iter.Seq[PlannedBuckets] {
	return func(yield func(PlannedBuckets) bool) {
		for i, more := 0, yield(p.PlannedBuckets); more && i < len(p.Rules); i++ {
			more = yield(p.Rules[i].PlannedBuckets)
		}
	}
}
