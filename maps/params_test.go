package maps_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func TestWhatOneFlowBucketCovers(t *testing.T) {
	addresses := []string{"10.0.0.1", "10.0.0.1", "10.0.0.129", "10.0.1.1", "a00:1::", "a00:1::1", "a00:1:0:0:8000::", "a00:1:0:1::"}
	for per, isNew := range map[string]string{
		"": "y-yyyyyy", "/24": "y--yyyyy", "/25,65": "y-yyy-yy", "/24,64": "y--yy--y", "/23,63": "y---y---", "/0,0": "y---y---",
	} {
		for _, side := range []string{"src", "dst"} {
			t.Run(side+per, func(t *testing.T) {
				r, got := newRig(t, "mode: police, flow-rate: 1pps, flow-burst: 1p, per: '"+side+per+"'"), ""
				for i, text := range addresses {
					address := netip.MustParseAddr(text)
					other := address.AsSlice()
					other[0] = byte(20 + i)
					key := withPorts(udp4, i, i)
					key.Src = address
					if key.Dst, _ = netip.AddrFromSlice(other); side == "dst" {
						key.Src, key.Dst = key.Dst, key.Src
					}
					got += map[bool]string{true: "y", false: "-"}[r.passes(frameOf(key), 100)]
				}
				assert.Equal(t, isNew, got)
				assert.Len(t, r.flows(), len(addresses), "each 5-tuple is still counted")
			})
		}
	}
}

func TestWhatRulesInherit(t *testing.T) {
	r := newRig(t, `mode: police, flow-rate: 1pps, flow-burst: 3p, per: src, rules: [
		{name: plain, dport: 1}, {name: rate, dport: 2, flow-rate: 1pps, flow-burst: 5p}, {name: per, dport: 3, per: flow}]`)
	from := func(sport, dport int) int { return r.drain(frameOf(withPorts(udp4, sport, dport)), 100) }
	assert.Equal(t, []int{3, 0}, []int{from(1, 9), from(2, 1)}, "a plain rule's flows share the target's bucket for their address")
	assert.Equal(t, []int{5, 0}, []int{from(1, 2), from(2, 2)}, "a rule's flow-rate keeps the target's per")
	assert.Equal(t, []int{3, 3}, []int{from(1, 3), from(2, 3)}, "a rule's per keeps the target's flow-rate")
}

const threeLevels = `mode: police, rate: 1pps, burst: 10p, flow-rate: 1pps, flow-burst: 4p,
	rules: [{name: r, dport: 1, rate: 1pps, burst: 6p}, {name: free, dport: 2, exempt: true}]`

func TestLimitedByNamesTheBucket(t *testing.T) {
	r := newRig(t, threeLevels)
	for sport, want := range []struct {
		dport, passed int
		rule          string
		by            maps.Level
	}{{1, 4, "r", maps.LevelFlow}, {9, 4, "", maps.LevelFlow}, {1, 2, "r", maps.LevelRule}, {9, 0, "", maps.LevelTarget}} {
		key := withPorts(udp4, sport, want.dport)
		assert.Equal(t, want.passed, r.drain(frameOf(key), 100), "a dropped packet spends nothing")
		flow := maps.Flow{
			FlowKey: key, Counters: maps.Counters{Passed: countOf(want.passed, 100), Dropped: countOf(1, 100)},
			Rule: want.rule, LimitedBy: want.by, LimitedAt: r.now, SeenAt: r.now,
		}
		if want.by == maps.LevelRule {
			flow.Holder, flow.HolderRate = "r", policy.Rate{PerSecond: 1, Packets: true}
		}
		assert.Equal(t, flow, r.flows()[key])
	}
	assert.Equal(t, maps.Counters{Passed: countOf(6, 100), Dropped: countOf(2, 100)}, r.rule("r").Counters)
	assert.Equal(t, maps.Counters{Passed: countOf(10, 100), Dropped: countOf(4, 100)}, r.total().Counters)
}

func TestARecentDropOutweighsADelayInLimitedBy(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 1mbit, burst: 0, flow-rate: 10mbit, flow-burst: 1500, flow-queue: 0")
	require.Equal(t, 2, r.drain(frameOf(udp4), 1000))
	r.now += time.Millisecond
	require.Positive(t, r.offer(frameOf(udp4), 1000).Delay)
	assert.Equal(t, maps.LevelFlow, r.flows()[udp4].LimitedBy)

	r.now += time.Second
	r.offer(frameOf(udp4), 1000)
	require.Positive(t, r.offer(frameOf(udp4), 1000).Delay)
	assert.Equal(t, maps.LevelTarget, r.flows()[udp4].LimitedBy)
}

func TestExemptTrafficSpendsNothing(t *testing.T) {
	r, exempt := newRig(t, threeLevels), stream{func(int) []byte { return toPort(2) }, 1000, time.Microsecond}
	require.Equal(t, 100, countPassed(r.flood(100*time.Microsecond, exempt)[0]))
	assert.Equal(t, []int{4, 4, 2}, []int{r.drain(toPort(7), 100), r.drain(toPort(8), 100), r.drain(toPort(9), 100)})
	assert.True(t, r.passes(toPort(2), 1000), "with the target's bucket empty")
	assert.Equal(t, maps.Counters{Passed: countOf(101, 1000)}, r.rule("free").Counters)
	assert.Empty(t, r.flows()[withPorts(udp4, 1000, 2)].LimitedBy)
}

func TestObservingCountsWhatEnforcingDoes(t *testing.T) {
	const limit = "mode: shape, rate: 1mbit, flow-rate: 800kbit"
	streams := []stream{steady(frameOf(udp4), 1000, 2e6), steady(frameOf(tcp6), 1400, 1e6)}
	enforcing, observing := newRig(t, limit), newRig(t, limit+", observe: true")
	enforcing.flood(time.Second, streams...)
	for _, outcomes := range observing.flood(time.Second, streams...) {
		for _, o := range outcomes {
			require.Zero(t, o.Verdict)
		}
	}
	did := enforcing.total()
	require.NotZero(t, did.Dropped)
	require.NotZero(t, did.Delayed)
	assert.Equal(t, maps.Counters{Passed: did.Passed.Plus(did.Dropped), WouldDrop: did.Dropped, WouldDelay: did.Delayed}, observing.total().Counters)
	assert.Equal(t, enforcing.flows()[udp4].Dropped, observing.flows()[udp4].WouldDrop)
}
