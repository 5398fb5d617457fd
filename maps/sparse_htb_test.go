package maps_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Under HTB a verdict's delay is the estimated wait in the bulk leaf, or zero for the sparse leaf.
func underHTB(c *maps.Config) {
	c.Resolved.Qdisc, c.Routes = policy.HTB, []maps.Route{{Sparse: 2, Bulk: 3}}
}

func countDelayed(outcomes []outcome) int {
	return len(slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return o.Delay == 0 }))
}

func TestOnlyACKsLeaveTheBulkLeafWithoutAPause(t *testing.T) {
	ack := frameOf(tcp4)
	for payload, skips := range map[int]bool{0: true, 1: false} {
		r, small := newRig(t, "mode: shape, rate: 10mbit", underHTB), steady(ack, len(ack)+payload, 300e3)
		r.flood(100*time.Millisecond, small) // on an idle link so dense a stream counts as bulk
		outcomes := r.flood(2*time.Second, steady(frameOf(udp4), 1514, 12e6), small)
		late := since(outcomes[1], time.Second)
		if skips {
			assert.Equal(t, len(late), countPassed(late))
			assert.Less(t, countDelayed(late), len(late)/100)
		} else {
			assert.Equal(t, countPassed(late), countDelayed(late), "data stays in order")
		}
	}
}

func TestACKsLeaveSomeAllowanceToOthers(t *testing.T) {
	r, queries := newRig(t, "mode: shape, rate: 2mbit", underHTB), steady(nil, 100, 100*8*20)
	queries.frame = newFlow
	ack := frameOf(tcp4)
	outcomes := r.flood(2*time.Second, steady(frameOf(udp4), 1514, 3e6), steady(ack, len(ack), 700e3), queries)
	assert.Positive(t, countDelayed(since(outcomes[1], time.Second)), "the ACKs want more than the allowance")
	assert.Equal(t, len(outcomes[2]), countPassed(outcomes[2]))
	assert.Zero(t, countDelayed(outcomes[2]))
}

// fillBulkLeaf leaves 25 ms waiting at 10 Mbit/s.
func fillBulkLeaf(r *rig) {
	for port := range 15 {
		r.offer(fromHost(byte(port), tcp4, port), 3000)
	}
}

func TestASparseFlowUsesTheSparseLeafOnAnIdleLink(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit", underHTB)
	r.offer(frameOf(tcp4), 300)
	r.now += 20 * time.Millisecond
	fillBulkLeaf(r)
	assert.Zero(t, r.offer(frameOf(tcp4), 300))
}

func TestAFlowLeavesTheBulkLeafSoonerTheLessItWaited(t *testing.T) {
	for _, c := range []struct {
		ahead   int // packets of 2.4 ms
		pause   time.Duration
		isStill bool
	}{{0, 20 * time.Millisecond, false}, {60, 250 * time.Millisecond, true}, {60, 400 * time.Millisecond, false}} {
		r := newRig(t, "mode: shape, rate: 10mbit", underHTB)
		for range c.ahead + 1 {
			r.offer(frameOf(udp4), 3000)
		}
		r.now += c.pause
		fillBulkLeaf(r)
		assert.Equal(t, c.isStill, r.offer(frameOf(udp4), 300).Delay > 0, "%+v", c)
	}
}

// The leaf for sparse packets would ignore its time to leave.
func TestAPacketThatItsFlowRateHoldsUsesTheBulkLeaf(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit, flow-rate: 1mbit, flow-burst: 0", inATree)
	r.offer(frameOf(udp4), 300)
	require.Positive(t, r.offer(frameOf(udp4), 300).Delay)
	r.now += 20 * time.Millisecond
	fillBulkLeaf(r)
	assert.Positive(t, r.offer(frameOf(udp4), 300).Delay, "the next follows it")
}
