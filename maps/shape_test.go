package maps_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
)

func since(outcomes []outcome, from time.Duration) []outcome {
	return outcomes[slices.IndexFunc(outcomes, func(o outcome) bool { return o.at >= from }):]
}

func longestDelay(outcomes []outcome) (longest time.Duration) {
	for _, o := range outcomes {
		longest = max(longest, o.Delay)
	}
	return longest
}

// bulkFlows offers a total rate in flows whose paces differ a little.
func bulkFlows(count int, bitsPerSecond float64) (streams []stream) {
	for i := range count {
		streams = append(streams, steady(newFlow(i), 1514, bitsPerSecond/float64(count)+float64(i)*1e3))
	}
	return streams
}

func TestSparsePacketsSkipTheWait(t *testing.T) {
	for _, limit := range []string{"rate: 10mbit", "rate: 10mbit, peak: 20mbit", "rate: 1000pps", "rate: 12mbit, rules: [{name: r, proto: udp, rate: 10mbit}]"} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t, "mode: shape, "+limit)
			outcomes := r.flood(2*time.Second, append(bulkFlows(8, 25e6), steady(frameOf(udp4), 98, 98*8*20))...)
			require.Greater(t, longestDelay(outcomes[0]), 5*time.Millisecond, "the bulk flows wait")
			for _, o := range outcomes[8] {
				require.Zero(t, o.Verdict, "at %s", o.at)
			}
		})
	}
}

func TestFloodOfOnePacketFlowsHoldsTheRate(t *testing.T) {
	for _, length := range []int{200, 1000} {
		t.Run(fmt.Sprint(length), func(t *testing.T) {
			r, flood := newRig(t, "mode: shape, rate: 2mbit, queue: 100ms"), steady(nil, length, 6e6)
			flood.frame = newFlow
			outcomes := r.flood(3*time.Second, flood)[0]
			assert.InEpsilon(t, 2e6, rateOut(outcomes, time.Second, 3*time.Second), 0.02)
			skipped := slices.DeleteFunc(outcomes, func(o outcome) bool { return o.Delay > 0 })
			assert.Less(t, rateOut(skipped, time.Second, 3*time.Second), 2e6/4*1.02, "skipping has a small allowance")
		})
	}
}

func TestFlowCannotOwnTheQueue(t *testing.T) {
	for _, limit := range []string{"rate: 10mbit", "rate: 10mbit, queue: 500ms"} {
		t.Run(limit, func(t *testing.T) {
			r, flood := newRig(t, "mode: shape, "+limit), steady(frameOf(udp4), 1514, 30e6)
			r.flood(time.Second, flood)
			outcomes := r.flood(5*time.Second, flood, steady(frameOf(tcp4), 1514, 4e6))
			modest := since(outcomes[1], time.Second)
			assert.Equal(t, len(modest), countPassed(modest), "a flow under its equal share loses nothing")
			assert.Less(t, longestDelay(modest), r.config.Resolved.Shared.LongestWait()/2)
			// The newcomer first runs ahead of the packets that are queued, which is repaid by then.
			assert.InEpsilon(t, 10e6, rateOut(slices.Concat(outcomes...), 4*time.Second, 5*time.Second), 0.02)
		})
	}
}

func TestGreedyFlowsShareEqually(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit")
	streams := []stream{steady(newFlow(0), 1514, 20e6), steady(newFlow(1), 1514, 5.1e6), steady(newFlow(2), 1000, 7.3e6), steady(newFlow(3), 1514, 4.3e6)}
	for i, outcomes := range r.flood(3*time.Second, streams...) {
		assert.InEpsilon(t, 2.5e6, rateOut(outcomes, time.Second, 3*time.Second), 0.25, "flow %d", i)
	}
}

func TestLoneFlowFillsAnExplicitQueue(t *testing.T) {
	for _, limit := range []string{"rate: 8mbit, burst: 10kB, queue: 1s", "flow-rate: 8mbit, flow-burst: 10kB, flow-queue: 1s"} {
		r := newRig(t, "mode: shape, "+limit)
		assert.InDelta(t, 10+1000, r.drain(frameOf(udp4), 1000), 1, limit)
		assert.InDelta(t, time.Second, r.flows()[udp4].DepartsAt-r.now, float64(time.Millisecond), limit)
	}
}

func TestLoneFlowIsAloneInBothOfItsQueues(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 1000pps, burst: 0, queue: 1s, rules: [{name: r, proto: udp, rate: 8mbit, burst: 0, queue: 1s}]")
	for n := range 500 { // the bucket that holds a packet longest changes with every second one
		require.True(t, r.passes(frameOf(udp4), []int{1400, 600, 600, 1400}[n%4]), "packet %d", n)
	}
}

func TestOffloadedPacketsStretchAShortQueue(t *testing.T) {
	const segments, each = 40, 40 * time.Millisecond // 40 frames of 1,514 bytes, at 12.112 Mbit/s
	frame := frameOf(tcp4)
	offloaded := maps.Packet{Frame: frame, Length: uint32(len(frame) + segments*1448), SegmentSize: 1448}
	for _, limit := range []string{
		"mode: shape, rate: 12112kbit, burst: 0, queue: 5ms",
		"mode: shape, flow-rate: 12112kbit, flow-burst: 0, flow-queue: 5ms",
		"mode: leaky, rate: 12112kbit, queue: 5ms",
		"mode: leaky, rate: 1000pps, queue: 5p",
	} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t, limit)
			require.Zero(t, r.run(offloaded))
			for range 10 {
				verdict := r.run(offloaded)
				require.False(t, verdict.Dropped, "the flow has nothing waiting")
				require.InDelta(t, each, verdict.Delay, float64(time.Microsecond))
				require.True(t, r.run(offloaded).Dropped, "now it has")
				r.now += verdict.Delay
			}
		})
	}
}

func TestStretchOfAQueueIsBoundedAndEnds(t *testing.T) {
	// passing offers 100 new flows a packet each, all at once.
	passing := func(r *rig, segments int) (passed int) {
		for flow := range 100 {
			frame := newFlow(100*segments + flow)
			if !r.run(maps.Packet{Frame: frame, Length: uint32(len(frame) + segments*1000), SegmentSize: 1000}).Dropped {
				passed++
			}
		}
		return passed
	}
	r := newRig(t, "mode: leaky, rate: 1000pps, queue: 5p")
	assert.Equal(t, 1+2, passing(r, 40), "one leaves, and two wait")
	r.now += time.Second
	r.flood(time.Second, stream{newFlow, 1000, 10 * time.Millisecond})
	assert.Equal(t, 1+5, passing(r, 1), "ordinary packets have followed")

	assert.Equal(t, 1, passing(newRig(t, "mode: police, rate: 1000pps, burst: 0"), 40), "a policer has no queue to stretch")
}

func TestLeakyBucketIsStrictlyEven(t *testing.T) {
	r := newRig(t, "mode: leaky, rate: 5000pps, queue: 100p")
	for i := range 101 {
		assert.Equal(t, maps.Verdict{Delay: time.Duration(i) * 200 * time.Microsecond}, r.offer(newFlow(i%50), 100))
	}
	assert.False(t, r.passes(newFlow(99), 100))
}

func TestPeakKeepsTurnsEqual(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 10mbit, peak: 1gbit")
	streams := []stream{steady(frameOf(tcp4), 1250, 100e3)}
	for port := range 8 {
		streams = append(streams, steady(frameOf(withPorts(udp4, port, 9)), 1250, 5e6))
	}
	assert.Less(t, longestDelay(since(r.flood(2*time.Second, streams...)[0], time.Second)), 20*time.Millisecond)
}

// An earlier place would have two packets leave together, and queue in the modem behind the rate.
func TestAnAddresssFlowsLeaveOneAfterAnother(t *testing.T) {
	const length, rate = 1600, 1e6
	var streams []stream
	for i := range 4 {
		streams = append(streams, steady(frameOf(withPorts(udp4, i, 9)), length, 400e3+float64(i)*70e3))
	}
	var leaves []time.Duration
	for _, outcomes := range newRig(t, "mode: shape, flow-rate: 1mbit, per: dst").flood(10*time.Second, streams...) {
		for _, o := range since(outcomes, 3*time.Second) {
			if !o.Dropped {
				leaves = append(leaves, o.at+o.Delay)
			}
		}
	}
	slices.Sort(leaves)
	require.Greater(t, len(leaves), 500)
	for i := range leaves[1:] {
		require.InEpsilon(t, length*8/rate, (leaves[i+1] - leaves[i]).Seconds(), 0.01, "after packet %d", i)
	}
}
