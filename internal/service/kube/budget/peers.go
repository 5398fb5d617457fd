package budget

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// A node that should give way and writes nothing for stuckTime is stuck. It keeps its claims, and the others divide the rest.
	stuckTime = 5 * time.Second
	// The reporter asks this often whether a stuck node still has pods, or else whether any other does.
	stuckCheckTime, checkTime = 2 * time.Second, time.Minute
)

// peers is what a keeper knows of the other nodes' silence.
type peers struct {
	// owing has the parts that claim too much.
	owing   map[string]debt
	checked time.Time
}

type debt struct {
	version string
	since   time.Time
	isStuck bool
}

func (p *peers) isStuck(part Part) bool { return p.owing[part.Node].isStuck }

func (p *peers) findStuck(now time.Time, amount uint64, parts []Part, own int) {
	none := func(Part) bool { return false }
	rate, quota := divideRate(parts, none), divideQuota(amount, parts, none, now)
	owing := map[string]debt{}
	for i, part := range parts {
		if i == own || !rate.hasTooMuch(i) && !quota.hasTooMuch(i) {
			continue
		}
		known := p.owing[part.Node]
		if known.version != part.Version {
			known = debt{version: part.Version, since: now}
		}
		known.isStuck = now.Sub(known.since) >= stuckTime+time.Duration(len(parts))*writeGap
		owing[part.Node] = known
	}
	p.owing = owing
}

// tidy looks at one other part, a stuck one if there is any. It retires one whose node has no pods
// of the namespace, as when that has been deleted, and removes a retired one whose count is past.
func (p *peers) tidy(ctx context.Context, now time.Time, ledger ledger, others []Part) error {
	gap := checkTime
	if slices.ContainsFunc(others, p.isStuck) {
		others, gap = slices.DeleteFunc(others, func(part Part) bool { return !p.isStuck(part) }), stuckCheckTime
	}
	others = slices.DeleteFunc(others, func(part Part) bool { return part.IsRetired && part.usedAt(now) > 0 })
	if p.checked.IsZero() {
		p.checked = now
	}
	if len(others) == 0 || now.Sub(p.checked) < gap {
		return nil
	}
	p.checked = now
	part := others[rand.N(len(others))]
	hasPods, err := ledger.hasPods(ctx, part.Node)
	switch {
	case err != nil || hasPods:
	case part.usedAt(now) == 0:
		err = ledger.remove(ctx, part)
	default:
		err = ledger.put(ctx, part.retired())
	}
	if err != nil {
		return fmt.Errorf("look after the part of node %s: %w", part.Node, err)
	}
	return nil
}
