// Package budget divides a namespace's total rate and quota among the nodes that have its pods.
//
// Each node has a Part in the API server, in which it writes its demand and claims some of the
// total. It lowers its limit before it claims less. It raises it only into what no other part
// claims, in a view of all parts at one moment that has its own last write. Of two nodes that claim
// the same, the later one sees the other's claim. So the limits never add up to more than the
// total, however late a node hears of the others.
package budget

import (
	"time"

	"github.com/nettb/nettb/policy"
)

// Rates are divided in millionths, so that a new total needs no new claims.
const (
	whole = 1_000_000
	// ratePot is what the nodes divide. The rest leaves room for bursts, and for nodes with no part yet.
	ratePot = whole * 98 / 100
	// idlePot is what all nodes keep between them when they send nothing.
	idlePot = whole * 2 / 100
	// firstPart is what a node has of both before it has claimed any, so that a new pod is neither unlimited nor cut off.
	firstPart = whole / 1000
)

// Key names a total.
type Key struct {
	Namespace string
	Direction policy.Direction
}

// Part is what a node says of itself. It is stored, as version v1 of the resource budgetparts.
type Part struct {
	Node string `json:"node"`
	Demand
	Claim
	// Used is what the node has used of the quota, in the window that ends at Resets.
	Used   uint64    `json:"used,omitzero"`
	Resets time.Time `json:"resets,omitzero"`
	// Period is the quota's. A count for another is left out.
	Period string `json:"period,omitzero"`
	// IsSending says that it has lately used some, or tried to.
	IsSending bool `json:"sending,omitzero"`
	// IsRetired says that it has no pods. The part is then kept only for Used.
	IsRetired bool `json:"retired,omitzero"`
	// Written makes every write a change. A summary leaves it out.
	Written time.Time `json:"written,omitzero"`
	// Version is only in a summary, and is that of the part's own object.
	Version string `json:"version,omitzero"`
}

// Demand is how much of the rate a node could use.
type Demand struct {
	// Pods counts those that send about as much as its fastest.
	Pods int `json:"pods,omitzero"`
	// IsHeld says that they would send more.
	IsHeld bool `json:"held,omitzero"`
	// Wants is the millionths that would do for all pods that are not held.
	Wants uint64 `json:"wants,omitzero"`
}

// Claim is the most that a node may pass: millionths of the rate, and an amount in each window of the quota.
type Claim struct {
	Rate  uint64 `json:"rate,omitzero"`
	Quota uint64 `json:"quota,omitzero"`
}

// usedAt leaves out a count whose window has ended.
func (p Part) usedAt(now time.Time) uint64 {
	if p.Resets.After(now) {
		return p.Used
	}
	return 0
}

func (p Part) retired() Part {
	return Part{Node: p.Node, Used: p.Used, Resets: p.Resets, Period: p.Period, IsRetired: true, Version: p.Version}
}

func periodOf(limit policy.Limit) string {
	if allowance := limit.Quota.Allowance; allowance.Amount.Unit == policy.Packets {
		return allowance.Period.String() + " in packets"
	}
	return limit.Quota.Allowance.Period.String()
}

// FirstLimit is the limit of a node's group until the node has a part.
func FirstLimit(total policy.Limit) policy.Limit {
	return limitOf(total, Claim{firstPart, partOf(total.Quota.Allowance.Amount.Amount, firstPart)})
}

// limitOf rounds up to the least that a limit can have, as none would be no limit.
func limitOf(total policy.Limit, held Claim) policy.Limit {
	scale := func(rate policy.Rate) policy.Rate {
		least := uint64(1000)
		if rate.Packets {
			least = 1
		}
		if !rate.IsZero() {
			rate.PerSecond = max(partOf(rate.PerSecond, held.Rate), least)
		}
		return rate
	}
	limit := total.Clone()
	limit.Shared.Rate = scale(total.Shared.Rate)
	if over := total.Quota.Over.Rate(); !over.IsZero() {
		over = scale(over)
		limit.Quota.Over = policy.OverQuota(over.String())
		// Rounding can make the two equal, and such a limit is refused.
		if limit.Shared.Rate == over {
			limit.Shared.Rate.PerSecond++
		}
	}
	if !total.Quota.Allowance.IsZero() {
		limit.Quota.Allowance.Amount.Amount = max(held.Quota, 1)
	}
	return limit
}

func partOf(amount, millionths uint64) uint64 {
	return amount/whole*millionths + amount%whole*millionths/whole
}

func minus(a, b uint64) uint64 { return a - min(a, b) }
