package maps_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/maps"
)

// everyTenthOfASecond returns the numbers of the packets that pass, and the seconds at which they leave.
func everyTenthOfASecond(r *rig, count int) (numbers []int, leaves []float64) {
	for i, o := range r.flood(time.Duration(count)*time.Second/10, steady(frameOf(udp4), 100, 8000))[0] {
		if !o.Dropped {
			numbers, leaves = append(numbers, i+1), append(leaves, (o.at+o.Delay).Seconds())
		}
	}
	return numbers, leaves
}

func TestWorkedExampleOfAPolicer(t *testing.T) {
	r := newRig(t, "mode: police, rate: 2pps, burst: 10p")
	numbers, _ := everyTenthOfASecond(r, 20)
	assert.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 16}, numbers)
	assert.Equal(t, maps.Counters{Passed: countOf(13, 100), Dropped: countOf(7, 100)}, r.total().Counters)
}

func TestWorkedExampleOfALeakyBucket(t *testing.T) {
	r := newRig(t, "mode: leaky, rate: 3pps, queue: 2p")
	numbers, leaves := everyTenthOfASecond(r, 8)
	assert.Equal(t, []int{1, 2, 3, 5, 8}, numbers)
	assert.InDeltaSlice(t, []float64{0, 1. / 3, 2. / 3, 1, 4. / 3}, leaves, 1e-9)
	assert.Equal(t, maps.Counters{Passed: countOf(5, 100), Delayed: countOf(4, 100), Dropped: countOf(3, 100)}, r.total().Counters)
}

func TestNoRateOrBurstOverflows(t *testing.T) {
	const length, refill = 512 << 10, 100
	for limit, want := range map[string]struct{ bits, burst float64 }{
		"rate: 40gbit":                         {40e9, 1.25e9},
		"rate: 400gbit, burst: 5GiB":           {400e9, 5 << 30},
		"rate: 1tbit, burst: 10ms":             {1e12, 1.25e9},
		"rate: 1mbit, burst: 5GiB":             {1e6, 5 << 30},
		"rate: 1kbit, burst: 31d":              {1e3, 334.8e6},
		"flow-rate: 400gbit, flow-burst: 5GiB": {400e9, 5 << 30},
	} {
		t.Run(limit, func(t *testing.T) {
			r, frame := newRig(t, "mode: police, "+limit), frameOf(tcp4)
			passed := r.drain(frame, length)
			assert.InDelta(t, want.burst/length, passed, 1.2)
			assert.Equal(t, countOf(passed, length), r.total().Passed)
			r.now += time.Duration(refill * length * 8e9 / want.bits)
			assert.InDelta(t, refill, r.drain(frame, length), 1)
		})
	}
}

func TestLongestBurstAtTheHighestRate(t *testing.T) {
	r := newRig(t, "mode: police, rate: 1tbit, burst: 31d")
	for range 1000 {
		r.offer(frameOf(tcp4), 1<<31)
	}
	assert.Equal(t, maps.Counters{Passed: countOf(1000, 1<<31)}, r.total().Counters)
}

// Each packet earns a quarter of a byte, which a refill in whole tokens would lose.
func TestFractionsAreNotLost(t *testing.T) {
	r, length := newRig(t, "mode: police, rate: 1mbit, burst: 64"), scaled(time.Second/5, time.Second/20)
	outcomes := r.flood(length, steady(frameOf(udp4), 64, 500_000*64*8))[0]
	assert.InDelta(t, 1e6*length.Seconds()/8/64+1, countPassed(outcomes), 1)
}

func TestBothFamiliesShareTheRate(t *testing.T) {
	r := newRig(t, "mode: police, rate: 10mbit")
	outcomes := r.flood(3*time.Second, steady(frameOf(udp4), 1000, 11e6), steady(frameOf(udp6), 1000, 13e6))
	assert.InEpsilon(t, 10e6, rateOut(slices.Concat(outcomes...), time.Second, 3*time.Second), 0.001)
}

func TestLargePacketsAreNotStarved(t *testing.T) {
	r, random := newRig(t, "mode: police, rate: 10mbit, burst: 5kb"), rand.New(rand.NewPCG(1, 1))
	small, large := frameOf(udp4), frameOf(tcp4)
	for range 20_000 {
		r.now += time.Duration(random.ExpFloat64() * float64(400*time.Microsecond)) // twice the rate
		if random.IntN(50) == 0 {
			r.offer(large, 65536)
		} else {
			r.offer(small, 1000)
		}
	}
	passedShare := func(f maps.Flow) float64 {
		return float64(f.Passed.Packets) / float64(f.Passed.Packets+f.Dropped.Packets)
	}
	flows := r.flows()
	assert.InEpsilon(t, passedShare(flows[udp4]), passedShare(flows[tcp4]), 0.3)
}

func TestControlTrafficPassesAnEmptyBucket(t *testing.T) {
	for _, limit := range []string{"mode: police, rate: 8kbit", "mode: leaky, rate: 8kbit", "mode: shape, rate: 8kbit"} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t, limit)
			outcomes := r.flood(time.Minute, steady(frameOf(udp4), 1000, 80e3), steady(arp, 60, 480), steady(solicitation, 86, 688))
			assert.Less(t, countPassed(outcomes[0]), 70)
			for _, o := range slices.Concat(outcomes[1:]...) {
				assert.Zero(t, o.Verdict, "at %s", o.at)
			}
		})
	}
}

func TestControlAllowanceIsBounded(t *testing.T) {
	r := newRig(t, "mode: police, rate: 1pps")
	r.drain(frameOf(udp4), 1000)
	assert.False(t, r.passes(solicitation, 1400), "a large packet")
	assert.False(t, r.passes(icmp6(128, 255), 86), "an echo request")
	assert.False(t, r.passes(icmp6(135, 254), 86), "a solicitation that was routed")
	passed := countPassed(r.flood(2*time.Second, steady(arp, 60, 5000*480))[0])
	assert.Positive(t, passed)
	assert.Less(t, passed, 1000, "of 10,000")
}

// Ticks wrap at 2^56 ns, which is 834 days.
const wrap = time.Duration(1 << 56)

func TestRateHoldsAcrossTheWrap(t *testing.T) {
	for _, limit := range []string{
		"mode: police, rate: 1mbit", "mode: police, flow-rate: 1mbit",
		"mode: leaky, rate: 1mbit", "mode: shape, rate: 1mbit, peak: 2mbit",
	} {
		t.Run(limit, func(t *testing.T) {
			r, flood := newRig(t, limit), steady(frameOf(udp4), 1000, 3e6)
			for _, r.now = range []time.Duration{wrap / 3, wrap / 3 * 2} {
				assert.Zero(t, r.offer(frameOf(udp4), 1000), "after a long idle time")
			}
			r.now = wrap - 2*time.Second
			assert.InEpsilon(t, 1e6, rateOut(r.flood(4*time.Second, flood)[0], time.Second, 3*time.Second), 0.005)
		})
	}
}

func TestClockLeftBehindByHalfAWrapIsIdle(t *testing.T) {
	r, frame := newRig(t, "mode: police, rate: 1pps, burst: 5p"), frameOf(udp4)
	for range 4 {
		assert.Equal(t, 5, r.drain(frame, 100))
		r.now += wrap / 5 * 3
	}
}

func TestNewFlowOfALimitAsOldAsTheWrap(t *testing.T) {
	r := newRig(t, "mode: police, flow-rate: 1pps, flow-burst: 5p")
	r.now += wrap - time.Hour
	assert.Equal(t, 5, r.drain(frameOf(udp4), 100))
}

func TestFirstControlPacketJustBeforeTheWrap(t *testing.T) {
	r := newRig(t, "mode: police, rate: 1kbit")
	r.now = wrap - time.Hour
	r.drain(frameOf(udp4), 1000)
	assert.True(t, r.passes(arp, 60))
}
