package policy

import (
	"cmp"
	"fmt"
	"iter"
	"time"
)

// Qdisc is a way to make packets wait.
type Qdisc string

// The ways of waiting, from least to most able.
const (
	NoQdisc Qdisc = ""    // excess can only be dropped
	HTB     Qdisc = "htb" // shapes shared byte rates
	FQ      Qdisc = "fq"  // shapes every bucket
)

// HTB forgets idle time beyond this.
const longestHTBBurst = time.Minute

// Queueing is what the place where a limit is attached can do.
type Queueing struct {
	Qdisc Qdisc
	// AllowsTree says that FQ can also be had in the leaves of an HTB tree.
	AllowsTree bool
	// Obstacle says why the qdisc is not FQ, and Remedy what would change that, if anything.
	Obstacle, Remedy string
}

// Resolved is a limit as it is enforced in one place, with every mode chosen and every default filled in.
type Resolved struct {
	ResolvedBuckets
	Qdisc Qdisc // NoQdisc if no bucket waits
	// HasTree says that FQ is in the leaves of an HTB tree, which holds the shared rates.
	HasTree bool
	// IsSmooth says that the tree lets the default burst out at little more than the rate.
	IsSmooth bool
	Observe  bool
	Line     Line
	Rules    []ResolvedRule

	Subscribers ResolvedSubscribers
	Group       ResolvedGroup
	// Moving is zero unless the rate follows the line.
	Moving MovingRate
}

// ResolvedBuckets are the buckets of a target or of a rule.
type ResolvedBuckets struct {
	Shared, Flow ResolvedBucket
	Per          Per
	// Share is zero for a rule that is no share, and for a target whose rate is not divided.
	Share Share
	// ShareBy is zero where flows get equal parts, and where nothing is shaped.
	ShareBy Per
	Quota   Quota
	// Slowed takes the place of Shared once the quota is used up, if that slows to a rate.
	Slowed ResolvedBucket
}

// ResolvedRule is a rule of a Resolved. With neither a flow bucket nor Exempt, its flows use
// its parent's or the target's.
type ResolvedRule struct {
	ResolvedBuckets
	Name   string
	Match  Match
	Exempt bool
	Joins  string
	Parent string
	// IsDivided says that shares below the rule divide its rate, or its share.
	IsDivided bool
}

// ResolvedBucket is a bucket of a Resolved. One with no rate is off.
type ResolvedBucket struct {
	Rate, Peak   Rate
	Mode         Mode // never Auto
	Burst, Queue Size
	// Share is how long one of several flows may wait behind its own packets, and LoneShare a flow
	// that is alone. Both are unset unless the mode is Shape.
	Share, LoneShare Size
	Reason           string // why Auto polices this bucket
}

// IsOn reports whether the bucket limits anything.
func (b ResolvedBucket) IsOn() bool { return !b.Rate.IsZero() }

// Waits reports whether the bucket queues its excess.
func (b ResolvedBucket) Waits() bool { return b.IsOn() && b.Mode != Police }

// LongestWait bounds how long the bucket holds a packet, a single large packet's own time aside.
func (b ResolvedBucket) LongestWait() time.Duration {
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

// Resolve works out how a valid limit is enforced where packets can wait like that. It refuses an explicit mode, a queue,
// a peak or a division of the rate that cannot be honoured there.
func (l Limit) Resolve(queueing Queueing) (Resolved, error) {
	l = l.WithoutPercentages()
	resolving, nesting, perFlow := resolver{queueing: queueing, mode: l.Mode}, l.Nesting(), Per{Key: PerFlow}
	resolved := Resolved{Observe: l.Observe, Line: l.Overhead.Line(), ResolvedBuckets: resolving.buckets("", l.Buckets, perFlow)}
	for i, rule := range l.Rules {
		buckets, above := rule.Buckets, l.above(nesting, i)
		if buckets.Flow.Rate.IsZero() && buckets.Per.Key != 0 {
			buckets.Flow = above.Flow
		}
		own := resolving.buckets(rule.Name, buckets, cmp.Or(above.Per, perFlow))
		if (rule.Cgroup != "" || len(rule.User) > 0) && rule.Shared.Burst.IsZero() {
			own.Shared = suitLocalSockets(own.Shared)
		}
		resolved.Rules = append(resolved.Rules, ResolvedRule{
			ResolvedBuckets: own, Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt, Joins: rule.Joins, Parent: rule.Parent,
		})
	}
	resolving.divide(&resolved, l)
	resolving.subscribers(&resolved, l)
	resolving.group(&resolved, l)
	if resolving.waits {
		resolved.Qdisc, resolved.HasTree = queueing.Qdisc, queueing.AllowsTree && resolved.suitsTree()
		resolved.IsSmooth = resolved.HasTree && l.Shared.Burst.IsZero() && l.Shared.Peak.IsZero()
	}
	return resolved, resolving.err
}

// resolver keeps the first error, so that the buckets can be planned one after another.
type resolver struct {
	queueing Queueing
	mode     Mode
	waits    bool
	err      error
}

func (p *resolver) buckets(rule string, buckets Buckets, per Per) ResolvedBuckets {
	return ResolvedBuckets{
		Shared: p.bucket(rule, "", buckets.Shared),
		Flow:   p.bucket(rule, "flow-", buckets.Flow),
		Per:    cmp.Or(buckets.Per, per),
		Quota:  buckets.Quota,
		Slowed: suitLocalSockets(p.bucket(rule, "", Bucket{Rate: buckets.Quota.Over.Rate()})),
	}
}

func (p *resolver) bucket(rule, prefix string, bucket Bucket) ResolvedBucket {
	if bucket.Rate.IsZero() {
		return ResolvedBucket{}
	}
	planned := ResolvedBucket{Rate: bucket.Rate, Peak: bucket.Peak, Mode: cmp.Or(p.mode, Shape)}
	if obstacle := p.queueing.obstacle(bucket, prefix != ""); obstacle != "" && p.mode != Police {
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

// refuseIfAsked is an error if the user asked for something that only a waiting bucket can do.
func (p *resolver) refuseIfAsked(rule, prefix string, bucket Bucket, obstacle string) {
	switch {
	case p.mode != Auto:
		p.refuse(rule, obstacle, "use mode police or auto")
	case !bucket.Queue.IsZero():
		p.refuse(rule, obstacle, "set "+prefix+"queue to none")
	case !bucket.Peak.IsZero():
		p.refuse(rule, obstacle, "set peak to none")
	}
}

func (p *resolver) refuse(rule, obstacle, way string) {
	if p.err != nil {
		return
	}
	if p.queueing.Remedy != "" {
		way = p.queueing.Remedy + ", or " + way
	}
	p.err = fmt.Errorf("cannot shape: %s; %s", obstacle, way)
	if rule != "" {
		p.err = fmt.Errorf("rule %s: %w", rule, p.err)
	}
}

// obstacle says why the bucket cannot wait here, or nothing if it can.
func (s Queueing) obstacle(bucket Bucket, isPerFlow bool) string {
	switch {
	case s.Qdisc == FQ:
		return ""
	case s.Qdisc == NoQdisc:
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
func (p Resolved) AllBuckets() iter.Seq[ResolvedBuckets] {
	return func(yield func(ResolvedBuckets) bool) {
		for i, more := 0, yield(p.ResolvedBuckets); more && i < len(p.Rules); i++ {
			more = yield(p.Rules[i].ResolvedBuckets)
		}
	}
}
