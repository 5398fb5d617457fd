package budget

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	stepTime = 250 * time.Millisecond
	// writeGap times the number of parts is the least time between a node's writes.
	writeGap = 5 * time.Millisecond
	// retryTime is the pause after a write that has failed.
	retryTime = time.Second
	// What a node has used is written this often, and sooner if it has grown by reportPart of the quota.
	reportTime, reportPart = 10 * time.Second, whole / 200
)

// Group is the limit that holds a node's pods to its part.
type Group interface {
	Read(ctx context.Context) (Reading, error)
	// ReadPods returns the bytes that each member has passed. It may return none if there is only one.
	ReadPods(ctx context.Context) map[string]uint64
	Set(ctx context.Context, limit policy.Limit) error
	// SetUsed enters a reading in place of the quota's count.
	SetUsed(ctx context.Context, used uint64) error
}

// Reading is the state of a Group.
type Reading struct {
	// IsThere is false if it has no limit.
	IsThere         bool
	Limit           policy.Limit
	Passed, Dropped maps.Count
	IsFull          bool
	// These are its quota's.
	Used   uint64
	Resets time.Time
}

// ledger has all parts of one total.
type ledger interface {
	// parts returns them as they all were at one moment, once they have been listed.
	parts() (_ []Part, isListed bool)
	// put and remove fail if the part has changed since it was read.
	put(ctx context.Context, part Part) error
	remove(ctx context.Context, part Part) error
	hasPods(ctx context.Context, node string) (bool, error)
	// isReporter is true for one node, or none.
	isReporter() bool
}

// keeper keeps one node's part of one total. Its steps are for one goroutine.
type keeper struct {
	node   string
	ledger ledger
	group  Group
	gauge  gauge
	peers  peers
	// held is what the node may pass, and allowed the millionths that are in force.
	held    Claim
	allowed uint64
	// advance is the quota of a node that has no part yet, for the window that ends at advanceEnds.
	advance     uint64
	advanceEnds time.Time
	// sent is a write that has not come back. It may have arrived even if it failed.
	sent      *Part
	hasFailed bool
	sentAt    time.Time
	// usedByAll is for other goroutines. It is nil until the parts have been listed.
	usedByAll atomic.Pointer[uint64]
}

// step brings the node's limit and its part up to date. A node with no pods is done once its part is retired.
func (k *keeper) step(ctx context.Context, now time.Time, total policy.Limit, hasPods bool) (isDone bool, err error) {
	reading, err := k.group.Read(ctx)
	if err != nil {
		return false, err
	} else if !reading.IsThere || periodOf(reading.Limit) != periodOf(total) {
		return false, k.group.Set(ctx, FirstLimit(total))
	}
	parts, isListed := k.ledger.parts()
	if !isListed {
		return false, nil
	}
	for i := range parts {
		if parts[i].Period != periodOf(total) {
			parts[i].Used, parts[i].Resets = 0, time.Time{}
		}
	}
	parts, own := withOwn(parts, k.node)
	stored := parts[own]
	if k.sent != nil && k.sent.Version != stored.Version {
		k.sent = nil
	}
	// The node has lost its count, or the newest of it.
	if stored.Resets.Equal(reading.Resets) && stored.Used > reading.Used {
		return false, k.group.SetUsed(ctx, stored.Used)
	}
	k.measure(ctx, now, total, reading)
	next, isOverdrawn := k.plan(now, total, hasPods, reading, parts, own)
	if err := k.enforce(ctx, total, reading, parts); err != nil {
		return false, err
	}
	if !hasPods && stored.IsRetired && k.sent == nil && next.usedAt(now) == stored.usedAt(now) {
		return true, nil
	}
	if k.isDue(now, stored, next, total, isOverdrawn) && now.Sub(k.sentAt) >= time.Duration(len(parts))*writeGap {
		return false, k.write(ctx, now, next)
	} else if !k.ledger.isReporter() {
		return false, nil
	}
	return false, k.peers.tidy(ctx, now, k.ledger, slices.Delete(parts, own, own+1))
}

// isDue reports whether to write. A write that does not come back is made again.
func (k *keeper) isDue(now time.Time, stored, next Part, total policy.Limit, isOverdrawn bool) bool {
	since, unreported := now.Sub(k.sentAt), minus(next.Used, stored.Used)
	if k.sent != nil {
		return k.hasFailed && since >= retryTime || since >= reportTime
	}
	return next.Claim != stored.Claim || next.Demand != stored.Demand || next.IsSending != stored.IsSending ||
		next.IsRetired != stored.IsRetired || !next.Resets.Equal(stored.Resets) ||
		unreported > partOf(total.Quota.Allowance.Amount.Amount, reportPart) || unreported > 0 && (isOverdrawn || since >= reportTime)
}

// withOwn sorts the parts, and adds a retired one for the node if it has none.
func withOwn(parts []Part, node string) (_ []Part, own int) {
	slices.SortFunc(parts, func(a, b Part) int { return strings.Compare(a.Node, b.Node) })
	own, isThere := slices.BinarySearchFunc(parts, node, func(p Part, node string) int { return strings.Compare(p.Node, node) })
	if !isThere {
		parts = slices.Insert(parts, own, Part{Node: node, IsRetired: true})
	}
	return parts, own
}

// plan works out what the node holds, and returns its next part. The flag says that more of the quota is claimed than is left.
func (k *keeper) plan(now time.Time, total policy.Limit, hasPods bool, reading Reading, parts []Part, own int) (next Part, isOverdrawn bool) {
	stored, amount := parts[own], total.Quota.Allowance.Amount.Amount
	next = Part{
		Node: k.node, Demand: k.gauge.Demand, Claim: stored.Claim, Used: reading.Used, Resets: reading.Resets, Period: periodOf(total),
		IsSending: amount > 0 && now.Before(k.gauge.sendingUntil), Version: stored.Version,
	}
	k.peers.findStuck(now, amount, parts, own)
	current := slices.Clone(parts)
	current[own] = next
	rate, quota := divideRate(parts, k.peers.isStuck), divideQuota(amount, parts, k.peers.isStuck, now)
	next.Claim = Claim{
		claimOf(own, rate, divideRate(current, k.peers.isStuck)),
		claimOf(own, quota, divideQuota(amount, current, k.peers.isStuck, now)),
	}
	var usedByAll uint64
	for _, part := range current {
		usedByAll += part.usedAt(now)
	}
	k.usedByAll.Store(&usedByAll)
	if !hasPods {
		next = next.retired()
	}
	if k.sent != nil {
		next.Claim, next.IsRetired = k.sent.Claim, k.sent.IsRetired
	}
	k.held = Claim{
		min(next.Rate, stored.Rate, max(k.held.Rate, minus(rate.pot, rate.takenBeside(own)))),
		min(next.Quota, stored.Quota, max(k.held.Quota, minus(quota.pot, quota.takenBeside(own)))),
	}
	if stored.Quota == 0 && k.advanceEnds.IsZero() {
		k.advance, k.advanceEnds = reading.Used+min(partOf(amount, firstPart), minus(amount, usedByAll)), reading.Resets
	} else if k.held.Quota >= k.advance || !k.advanceEnds.Equal(reading.Resets) {
		k.advance, k.advanceEnds = 0, time.Time{}
	}
	// From its first claim on, the others know of all that the node may use.
	if !stored.IsRetired && stored.Period != "" {
		k.advance = min(k.advance, stored.Quota, next.Quota)
	}
	return next, quota.isOverdrawn() && usedByAll < amount
}

func (k *keeper) enforce(ctx context.Context, total policy.Limit, reading Reading, parts []Part) error {
	allowed := Claim{k.held.Rate, max(k.held.Quota, k.advance)}
	if allowed.Rate == 0 && slices.ContainsFunc(parts, k.peers.isStuck) {
		allowed.Rate = idlePot / uint64(len(parts))
	} else if allowed.Rate == 0 {
		allowed.Rate = min(firstPart, idlePot/uint64(len(parts)))
	}
	if limit := limitOf(total, allowed); !limit.Equal(reading.Limit) {
		if err := k.group.Set(ctx, limit); err != nil {
			return err
		}
	}
	k.allowed = allowed.Rate
	return nil
}

// measure gives the gauge a reading, against the rate that holds the node now.
func (k *keeper) measure(ctx context.Context, now time.Time, total policy.Limit, reading Reading) {
	rate := total.Shared.Rate
	if over := total.Quota.Over.Rate(); !over.IsZero() && (rate.IsZero() || reading.Used >= reading.Limit.Quota.Allowance.Amount.Amount) {
		rate = over
	}
	k.gauge.update(now, reading, rate, k.allowed, func() map[string]uint64 { return k.group.ReadPods(ctx) })
}

func (k *keeper) write(ctx context.Context, now time.Time, next Part) error {
	next.Written = now
	err := k.ledger.put(ctx, next)
	if k.sent, k.sentAt, k.hasFailed = &next, now, err != nil; err != nil {
		return fmt.Errorf("the node keeps its last part, as it cannot write a new one: %w", err)
	}
	return nil
}
