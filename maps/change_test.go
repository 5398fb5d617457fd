package maps_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
)

// longAgo is before any policy was written, so a bucket converts at its next packet's own time.
const longAgo = time.Millisecond

func TestHundredRateChanges(t *testing.T) {
	const length, burst, phase = 1000, 20_000, 10 * time.Millisecond
	for name, limit := range map[string]string{
		"target":  "mode: police, rate: %dmbit, burst: 20kB",
		"rule":    "mode: police, rules: [{name: r, dport: 2000, rate: %dmbit, burst: 20kB}]",
		"flow":    "mode: police, flow-rate: %dmbit, flow-burst: 20kB",
		"address": "mode: police, per: src, flow-rate: %dmbit, flow-burst: 20kB",
		"shaper":  "mode: shape, rate: %dmbit, burst: 10kB, queue: 10kB",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fmt.Sprintf(limit, 1))
			r.now = longAgo
			passed, allowed := r.drain(frameOf(udp4), length), float64(burst)
			offered := passed + 1
			for i := range 100 {
				mbit := []int{40, 4, 20, 1}[i%4]
				r.set(fmt.Sprintf(limit, mbit))
				outcomes := r.flood(phase, steady(frameOf(udp4), length, 80e6))[0]
				passed, offered = passed+countPassed(outcomes), offered+len(outcomes)
				allowed += float64(mbit) * 1e6 / 8 * phase.Seconds()
				require.InDelta(t, allowed, passed*length, 2*length, "bytes after change %d", i)
			}
			want := [2]maps.Count{countOf(passed, length), countOf(offered-passed, length)}
			assert.Equal(t, want, [2]maps.Count{r.total().Passed, r.total().Dropped})
			assert.Equal(t, r.total().Counters, r.flows()[udp4].Counters)
		})
	}
}

func TestChangeKeepsTokensUpToTheNewBurst(t *testing.T) {
	for limit, want := range map[string]int{"rate: 1000pps, burst: 1000p": 30, "rate: 1pps, burst: 50p": 30, "rate: 7pps, burst: 10p": 10} {
		r, frame := newRig(t, "mode: police, rate: 10pps, burst: 50p"), frameOf(udp4)
		r.now = longAgo
		for range 20 {
			r.offer(frame, 100)
		}
		r.set("mode: police, " + limit)
		assert.Equal(t, want, r.drain(frame, 100), limit)
	}
}

func TestRaisedRateEndsAnOldDebt(t *testing.T) {
	r, frame := newRig(t, "mode: police, rate: 1kbit"), frameOf(tcp4)
	require.True(t, r.passes(frame, 65536)) // owes 8 minutes
	r.set("mode: police, rate: 100mbit")
	r.now = maps.Now() + time.Second
	assert.InDelta(t, 100e6/8/4/65536, r.drain(frame, 65536), 1)
}

func TestIdleBucketEarnsAtTheLoweredRate(t *testing.T) {
	const length, idleFor = 100_000, 1000 * time.Second
	r, frame := newRig(t, "mode: police, flow-rate: 8mbit, flow-burst: 1GB"), frameOf(tcp4)
	r.drain(frame, 100*length)
	r.set("mode: police, flow-rate: 80kbit, flow-burst: 1GB")
	atOldRate := maps.Now() + time.Second - r.now
	r.now += idleFor
	passed := float64(r.drain(frame, length) * length)
	assert.LessOrEqual(t, passed, 1e6*atOldRate.Seconds()+1e4*idleFor.Seconds()+length)
	assert.GreaterOrEqual(t, passed, 1e4*idleFor.Seconds()-length)
}

func TestResizedTablesKeepBucketsAndCounters(t *testing.T) {
	const limit = "mode: police, flow-rate: 1pps, flow-burst: 3p, rules: [{name: r, dport: 2, per: src}], max-flows: %d"
	r, frames := newRig(t, fmt.Sprintf(limit, 1024)), [][]byte{toPort(1), toPort(2)}
	for _, frame := range frames {
		require.Equal(t, 3, r.drain(frame, 100))
	}
	for _, size := range []int{1 << 17, 2048} {
		flows, total := r.flows(), r.total().Counters
		r.set(fmt.Sprintf(limit, size))
		assert.Equal(t, flows, r.flows())
		assert.Equal(t, total, r.total().Counters)
		used, entries, err := r.TableUse()
		require.NoError(t, err)
		assert.EqualValues(t, 2, used)
		assert.GreaterOrEqual(t, int(entries), size)
		r.now += time.Second
		for _, frame := range frames {
			assert.Equal(t, 1, r.drain(frame, 100), "no new burst")
		}
	}
}

func TestEstablishedFlowsFollowNewRules(t *testing.T) {
	const kept = "{name: kept, dport: 1, rate: 1pps, burst: 3p}"
	r := newRig(t, "mode: police, rules: [{name: old, dport: 2, rate: 1pps, burst: 3p}, "+kept+"]")
	require.Equal(t, 3, r.drain(toPort(1), 100))
	require.Equal(t, 3, r.drain(toPort(2), 100))

	r.set("mode: police, rules: [" + kept + "]")
	assert.Zero(t, r.drain(toPort(1), 100), "a kept rule's bucket carries on")
	assert.Equal(t, maps.Counters{Passed: countOf(3, 100), Dropped: countOf(2, 100)}, r.rule("kept").Counters)

	r.set("mode: police, rules: [{name: new, dport: 2, rate: 1pps, burst: 5p}, " + kept + "]")
	assert.Empty(t, r.flows()[withPorts(udp4, 1000, 2)].Rule, "the new rule has the old one's slot, but not its flows")
	assert.Equal(t, 5, r.drain(toPort(2), 100))
	assert.Equal(t, maps.Counters{Passed: countOf(5, 100), Dropped: countOf(1, 100)}, r.rule("new").Counters)
	assert.Equal(t, "new", r.flows()[withPorts(udp4, 1000, 2)].Rule)
}

func TestLateSwitchGivesNoBurst(t *testing.T) {
	r, flood := newRig(t, "mode: police, rate: 10mbit"), steady(frameOf(udp4), 1250, 40e6)
	r.now += time.Minute // the next policy looks as if it was written a minute before it took over
	r.flood(time.Second, flood)
	r.set("mode: police, rate: 11mbit")
	assert.LessOrEqual(t, r.drain(frameOf(udp4), 1250), 1)
}

func TestFlowThatAlternatesBetweenRulesIsStillLimited(t *testing.T) {
	r := newRig(t, "mode: police, flow-rate: 1mbit, rules: [{name: r, mark: 1, flow-rate: 2mbit}]")
	r.now += time.Minute
	passed := 0
	for i := range 2000 {
		r.now += time.Millisecond
		if !r.run(maps.Packet{Frame: frameOf(udp4), Length: 1250, Mark: uint32(i % 2)}).Dropped {
			passed += 1250
		}
	}
	assert.LessOrEqual(t, float64(passed), 2e6/8*2.25, "the higher rate and its burst")
}

func TestShorterQueueEndsTheOldWait(t *testing.T) {
	for before, after := range map[string]string{
		"mode: shape, rate: 100kbit, queue: 8s":              "mode: police, rate: 100kbit",
		"mode: leaky, rate: 100kbit, queue: 8s":              "mode: leaky, rate: 100kbit, queue: 100ms",
		"mode: shape, rate: 100kbit, queue: 8s, peak: 1gbit": "mode: shape, rate: 100mbit, queue: 8s, peak: 1gbit",
	} {
		r := newRig(t, before)
		r.now = longAgo
		r.drain(frameOf(udp4), 1000)
		r.set(after)
		r.offer(frameOf(udp4), 1000)
		r.now += 300 * time.Millisecond
		assert.Zero(t, r.offer(frameOf(tcp4), 1000), after)
	}
}
