package maps_test

import (
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func inATree(c *maps.Config) {
	c.Resolved.HasTree, c.Routes = true, []maps.Route{{Sparse: 2, Bulk: 3}}
}

func atIngress(c *maps.Config) { c.AtIngress = true }

// inEachQdisc runs a test under fq alone, HTB alone, and both.
func inEachQdisc(t *testing.T, limit string, test func(*testing.T, *rig)) {
	for name, options := range map[string][]option{"fq": nil, string(policy.HTB): {underHTB}, "tree": {inATree}} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, "mode: shape, "+limit, options...)) })
	}
}

// standingBacklog leaves 15 ms waiting at 8 Mbit/s, and then offers that rate for so long.
func standingBacklog(r *rig, frame []byte, length time.Duration) []outcome {
	for range 25 {
		r.offer(frame, 1000)
	}
	return r.flood(length, steady(frame, 1000, 8e6))[0]
}

func TestSignalsToAStandingBacklogComeEverCloser(t *testing.T) {
	inEachQdisc(t, "rate: 8mbit", func(t *testing.T, r *rig) {
		drops := slices.DeleteFunc(standingBacklog(r, frameOf(tcp4), 350*time.Millisecond), func(o outcome) bool { return !o.Dropped })
		require.Len(t, drops, 5)
		last := time.Duration(0)
		for i, drop := range drops {
			assert.InEpsilon(t, 0.1/math.Sqrt(float64(i+1)), (drop.at - last).Seconds(), 0.1, "drop %d", i)
			last = drop.at
		}
		assert.EqualValues(t, len(drops), r.flows()[tcp4].Dropped.Packets)
	})
}

func TestSignalsTakeUpTheirPaceOnlyAfterAShortRest(t *testing.T) {
	for rest, isSooner := range map[time.Duration]bool{100 * time.Millisecond: true, 2 * time.Second: false} {
		r := newRig(t, "mode: shape, rate: 8mbit")
		standingBacklog(r, frameOf(tcp4), 350*time.Millisecond)
		r.now += rest
		outcomes := standingBacklog(r, frameOf(tcp4), 80*time.Millisecond)
		assert.Equal(t, isSooner, countPassed(outcomes) < len(outcomes), "after %s", rest)
	}
}

func TestASignalIsAMarkWhereItCanBe(t *testing.T) {
	for _, key := range []maps.FlowKey{tcp4, tcp6} {
		for _, limit := range []string{"rate: 8mbit", "flow-rate: 8mbit"} {
			r := newRig(t, "mode: shape, "+limit)
			standingBacklog(r, ecnCapable(key), 350*time.Millisecond)
			total := r.total()
			assert.EqualValues(t, 5, total.Marked, limit)
			assert.Zero(t, total.Dropped, limit)
			assert.Equal(t, total.Counters, r.flows()[key].Counters)
		}
	}
}

func TestAFloodIsSoonHeldToAShortWait(t *testing.T) {
	inEachQdisc(t, "rate: 8mbit", func(t *testing.T, r *rig) {
		outcomes := r.flood(2*time.Second, steady(ecnCapable(udp4), 1000, 20e6))[0]
		assert.Less(t, longestDelay(since(outcomes, time.Second)), 25*time.Millisecond)
		assert.InEpsilon(t, 8e6, rateOut(outcomes, 100*time.Millisecond, 2*time.Second), 0.01)
	})
}

func TestKeyFramesPassWhole(t *testing.T) {
	inEachQdisc(t, "rate: 4700kbit", func(t *testing.T, r *rig) {
		for range 3 {
			for range 40 {
				require.True(t, r.passes(frameOf(udp4), 1242))
			}
			r.flood(2*time.Second, steady(frameOf(udp4), 1242, 1.2e6))
		}
		assert.Zero(t, r.total().Dropped)
	})
}

func TestTheLongestBacklogLosesBeforeTheQueueIsFull(t *testing.T) {
	r, quiet := newRig(t, "mode: shape, rate: 8mbit"), steady(frameOf(tcp4), 3000, 1e6)
	outcomes := r.flood(400*time.Millisecond, steady(frameOf(udp4), 1000, 80e6), quiet)
	assert.Less(t, countPassed(outcomes[0]), len(outcomes[0])/2)
	assert.Equal(t, len(outcomes[1]), countPassed(outcomes[1]))
}

func fromHost(host byte, key maps.FlowKey, port int) []byte {
	key = withPorts(key, port, 9)
	key.Src = netip.AddrFrom4([4]byte{10, 0, 1, host})
	return frameOf(key)
}

func TestAHostsCrowdLeavesRoomForAnotherHost(t *testing.T) {
	streams := []stream{steady(fromHost(1, tcp4, 1), 3000, 1e6)}
	for port := range 300 {
		streams = append(streams, steady(fromHost(2, tcp4, port), 3000, 1e5+float64(port)*100))
	}
	quiet := since(newRig(t, "mode: shape, rate: 8mbit, share-by: src").flood(3*time.Second, streams...)[0], time.Second)
	assert.Equal(t, len(quiet), countPassed(quiet))
}

func TestAFloodOfNewFlowsIsOneFlow(t *testing.T) {
	inEachQdisc(t, "rate: 20mbit", func(t *testing.T, r *rig) {
		flood := stream{func(n int) []byte { return fromHost(1, udp4, n) }, 200, time.Second / 30_000}
		other := r.flood(1500*time.Millisecond, flood, steady(fromHost(2, tcp4, 1), 1514, 9e6))[1]
		assert.Greater(t, rateOut(other, time.Second, 1500*time.Millisecond), 8e6)
	})
}

func TestACallAndQueriesPassACrowd(t *testing.T) {
	inEachQdisc(t, "rate: 10mbit", func(t *testing.T, r *rig) {
		queries := stream{func(n int) []byte { return fromHost(2, udp4, n) }, 80, 50 * time.Millisecond}
		streams := []stream{steady(frameOf(udp4), 1000, 400e3), queries}
		for port := range 200 { // as flows that have timed out do, they send a packet now and then
			streams = append(streams, steady(fromHost(1, tcp4, port), 1514, 15e3+float64(port)*600))
		}
		for i, outcomes := range r.flood(5*time.Second, streams...)[:2] {
			outcomes = since(outcomes, 2*time.Second)
			assert.Equal(t, len(outcomes), countPassed(outcomes), "stream %d", i)
			assert.Zero(t, countDelayed(outcomes), "stream %d", i)
		}
	})
}

func TestAPingGetsOutOfTheBulkLeaf(t *testing.T) {
	const icmp = 1
	r, ping := newRig(t, "mode: shape, rate: 512kbit", underHTB), frameOf(maps.FlowKey{Src: udp4.Src, Dst: udp4.Dst, Proto: icmp})
	var crowd []stream
	for port := range 12 {
		crowd = append(crowd, steady(fromHost(1, tcp4, port), 1514, 60e3+float64(port)*100))
	}
	r.flood(3*time.Second, crowd...)
	require.Greater(t, r.offer(ping, 2000).Delay, 500*time.Millisecond, "a large one has to queue")
	pings := r.flood(5*time.Second, append(crowd, stream{func(int) []byte { return ping }, 98, time.Second})...)[len(crowd)]
	assert.Zero(t, countDelayed(pings[1:]))
}

func TestADownloadPaysForItsSignals(t *testing.T) {
	lastDelay := func(options ...option) time.Duration {
		outcomes := standingBacklog(newRig(t, "mode: shape, rate: 8mbit", options...), frameOf(tcp4), 350*time.Millisecond)
		return outcomes[len(outcomes)-1].Delay
	}
	assert.InDelta(t, 5*time.Millisecond, lastDelay(atIngress)-lastDelay(), float64(time.Microsecond), "five drops of 1 ms each")
	stubborn := newRig(t, "mode: shape, rate: 8mbit", atIngress).flood(2*time.Second, steady(frameOf(tcp4), 1000, 8.4e6))[0]
	assert.Less(t, rateOut(stubborn, time.Second, 2*time.Second), 7e6, "TCP has to bring what arrives down to the rate")
	flood := newRig(t, "mode: shape, rate: 8mbit", atIngress).flood(2*time.Second, steady(frameOf(udp4), 1000, 20e6))[0]
	assert.InEpsilon(t, 8e6, rateOut(flood, time.Second, 2*time.Second), 0.01, "a flood still gets the rate")
}

// In a crowd, the least window of TCP is a long wait.
func TestAFewPacketsAreNoFlood(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 2mbit")
	var streams []stream
	for port := range 8 {
		streams = append(streams, steady(ecnCapable(withPorts(tcp4, port, 9)), 1600, 250e3))
	}
	r.flood(time.Millisecond, streams...) // first packets queue as one flow
	r.now += time.Second
	for range 3 {
		r.flood(time.Microsecond, streams...)
	}
	outcomes := r.flood(2*time.Second, streams...)
	require.Greater(t, longestDelay(since(outcomes[0], time.Second)), 100*time.Millisecond)
	assert.Positive(t, r.total().Marked)
	assert.Zero(t, r.total().Dropped)
}

func TestALoneFlowIsJudgedByItsSlowestBucket(t *testing.T) {
	r := newRig(t, "mode: shape, rate: 9mbit, rules: [{name: r, proto: udp, rate: 8mbit, queue: 1s}]")
	for range 200 {
		r.offer(frameOf(udp4), 1000)
	}
	r.flood(time.Second, steady(frameOf(udp4), 1000, 8e6))
	assert.Zero(t, r.total().Dropped)
}

func TestTheBacklogThatIsSparedInACrowd(t *testing.T) {
	// drops has eight flows each keep so many packets of 1,200 bytes waiting.
	drops := func(limit string, waiting int, options ...option) uint64 {
		r := newRig(t, "mode: shape, rate: 2mbit"+limit, options...)
		var streams []stream
		for port := range 8 {
			streams = append(streams, steady(frameOf(withPorts(tcp4, port, 9)), 1200, 250e3))
		}
		r.flood(time.Millisecond, streams...) // first packets queue as one flow
		r.now += time.Second
		for range waiting {
			r.flood(time.Microsecond, streams...)
		}
		r.flood(time.Second, streams...)
		return r.total().Dropped.Packets
	}
	assert.Positive(t, drops("", 1))
	assert.Zero(t, drops(", share-by: src", 1))
	assert.Positive(t, drops(", share-by: src", 2))
	assert.Zero(t, drops("", 2, atIngress))
}
