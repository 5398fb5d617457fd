package line_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const s = time.Second

type course = func(time.Duration) float64

func steady(mbits float64) course { return func(time.Duration) float64 { return mbits * mbit } }

func steps(each time.Duration, mbits ...float64) course {
	return func(at time.Duration) float64 { return mbits[min(int(at/each), len(mbits)-1)] * mbit }
}

// wandering moves to a new rate from 10 to 20 Mbit/s every three seconds, and takes one to get there.
func wandering(seed uint64) course {
	level := func(i time.Duration) float64 {
		return (10 + 10*rand.New(rand.NewPCG(seed, uint64(i))).Float64()) * mbit
	}
	return func(at time.Duration) float64 {
		from, to := level(at/(3*s)), level(at/(3*s)+1)
		return from + (to-from)*min(1, (at%(3*s)).Seconds())
	}
}

// seeds can be raised, to look for a rare failure.
func seeds() uint64 {
	count, _ := strconv.ParseUint(os.Getenv("NETTB_LINE_SEEDS"), 10, 64)
	return max(count, 2)
}

var directionNames = [2]string{"up", "down"}

// eachWay plays a scenario with several seeds as an upload, a download, and both, and checks each direction.
func eachWay(t *testing.T, base scenario, capacity func(seed uint64) course, check func(t *testing.T, span func(from, to time.Duration) moments)) {
	for _, loaded := range [][]int{{up}, {down}, {up, down}} {
		for seed := range seeds() {
			played := base
			for _, d := range loaded {
				played.capacity[d] = capacity(seed + 10*uint64(d))
			}
			o := played.play(seed)
			for _, d := range loaded {
				t.Run(fmt.Sprintf("%s of %d, seed %d", directionNames[d], len(loaded), seed), func(t *testing.T) {
					all := o.of(d, 0, base.length)
					t.Logf("use %.3f, queue %s%s", all.use(), all.queue(0.95), all)
					check(t, func(from, to time.Duration) moments { return o.of(d, from, to) })
				})
			}
		}
	}
}

func always(capacity course) func(uint64) course { return func(uint64) course { return capacity } }

func TestItFollowsSteps(t *testing.T) {
	for name, base := range map[string]scenario{"one host": {}, "four hosts": {hosts: 4}, "probes": {isUDP: true}} {
		base.length, base.start = 45*s, 19*mbit
		t.Run(name, func(t *testing.T) {
			eachWay(t, base, always(steps(15*s, 20, 6, 16)), func(t *testing.T, span func(from, to time.Duration) moments) {
				for _, from := range []time.Duration{0, 15 * s, 30 * s} {
					assert.Greater(t, span(from, from+15*s).use(), 0.8, from)
				}
				assert.Less(t, span(0, 45*s).queue(0.95), 20*ms)
				assert.Less(t, span(18*s, 30*s).queue(1), 30*ms)
			})
		})
	}
}

func TestItFindsASteadyLine(t *testing.T) {
	for _, mbits := range []float64{2, 200, 900} {
		t.Run(fmt.Sprint(mbits), func(t *testing.T) {
			eachWay(t, scenario{length: 30 * s}, always(steady(mbits)), func(t *testing.T, span func(from, to time.Duration) moments) {
				assert.Greater(t, span(10*s, 30*s).use(), 0.88)
				assert.Less(t, span(10*s, 30*s).queue(0.75), 10*ms)
			})
		})
	}
}

func TestItFindsASlowLineThatWasFullBeforeTheFirstProbe(t *testing.T) {
	eachWay(t, scenario{length: 30 * s, isUDP: true}, always(steady(4)), func(t *testing.T, span func(from, to time.Duration) moments) {
		assert.Greater(t, span(15*s, 30*s).use(), 0.85)
		assert.Less(t, span(15*s, 30*s).queue(0.95), 20*ms)
	})
}

func TestItFollowsALineThatWanders(t *testing.T) {
	eachWay(t, scenario{length: 60 * s, start: 15 * mbit}, wandering, func(t *testing.T, span func(from, to time.Duration) moments) {
		assert.Greater(t, span(0, 60*s).use(), 0.7)
		assert.Less(t, span(0, 60*s).queue(0.95), 50*ms)
	})
}

func TestALineThatFaltersIsNotTakenToHaveSlowed(t *testing.T) {
	falters := func(at time.Duration) float64 {
		if at%(3*s) > 3*s-80*ms {
			return 14 * mbit
		}
		return 20 * mbit
	}
	eachWay(t, scenario{length: 30 * s, start: 19 * mbit}, always(falters), func(t *testing.T, span func(from, to time.Duration) moments) {
		assert.Greater(t, span(0, 30*s).use(), 0.85)
	})
}

func TestADelayThatIsNotInTheLineDoesNotKeepTheRateDown(t *testing.T) {
	after := func(delay func(at time.Duration, rate float64) time.Duration, hosts ...int) func(int, time.Duration, float64) time.Duration {
		return func(host int, at time.Duration, rate float64) time.Duration {
			if at < 10*s || len(hosts) > 0 && host != hosts[0] {
				return 0
			}
			return delay(at, rate)
		}
	}
	fixed := func(delay time.Duration) func(time.Duration, float64) time.Duration {
		return func(time.Duration, float64) time.Duration { return delay }
	}
	sawtooth := func(at time.Duration, _ float64) time.Duration { return 30*ms + at%(2*s)/20 }
	// A liar's delay answers each cut, as a queue's would.
	lie := func(_ time.Duration, rate float64) time.Duration { return time.Duration(max(0, rate/mbit-1)) * 10 * ms }
	for name, c := range map[string]struct {
		scenario
		from time.Duration
	}{
		"a congested server": {scenario{hosts: 2, elsewhere: after(sawtooth, 0)}, 5 * s},
		"a liar":             {scenario{hosts: 2, elsewhere: after(lie, 0)}, 5 * s},
		"jitter":             {scenario{jitter: 10 * ms}, 5 * s},
		"a longer route":     {scenario{hosts: 2, elsewhere: after(fixed(40 * ms))}, 15 * s},
		"a satellite":        {scenario{elsewhere: after(fixed(500 * ms))}, 25 * s},
	} {
		c.length, c.start = 40*s, 19*mbit
		t.Run(name, func(t *testing.T) {
			eachWay(t, c.scenario, always(steady(20)), func(t *testing.T, span func(from, to time.Duration) moments) {
				assert.Greater(t, span(c.from, 40*s).use(), 0.85)
				assert.Less(t, span(c.from, 40*s).queue(0.5), 25*ms)
			})
		})
	}
}

func TestJitterThatKeepsOrderDoesNotWearASlowRateDown(t *testing.T) {
	for seed := range 2 * seeds() {
		o := scenario{length: 40 * s, start: 3.8 * mbit, hosts: 2, orderedJitter: 10 * ms, capacity: [2]course{steady(4), steady(4)}}.play(seed)
		for d := range 2 {
			after := o.of(d, 21*s, 40*s)
			assert.Greater(t, after.use(), 0.85, "%s, seed %d%s", directionNames[d], seed, after)
			assert.Less(t, after.queue(0.95), 40*ms)
		}
	}
}

func TestOneDirectionRisesBesideAFullOneThoughNoClockTellsThemApart(t *testing.T) {
	for rising := range 2 {
		for seed := range seeds() {
			played := scenario{length: 50 * s, start: 5.7 * mbit, isUDP: true, hasNoClocks: true, capacity: [2]course{steady(6), steady(6)}}
			played.capacity[rising] = steps(10*s, 6, 16)
			o := played.play(seed)
			for d := range 2 {
				settled := o.of(d, 30*s, 50*s)
				assert.Greater(t, settled.use(), 0.75, "%s, seed %d%s", directionNames[d], seed, settled)
				assert.Less(t, settled.queue(0.95), 20*ms)
			}
		}
	}
}

func TestAFarClockOfAnotherSpeedIsIgnored(t *testing.T) {
	o := scenario{length: 30 * s, start: 19 * mbit, farTick: 10 * ms, capacity: [2]course{up: steps(15*s, 20, 6)}}.play(1)
	assert.Greater(t, o.of(up, 0, 30*s).use(), 0.85)
	assert.Less(t, o.of(up, 18*s, 30*s).queue(1), 30*ms)
}

func TestTheRateHoldsWhileTheLineIsIdleOrGone(t *testing.T) {
	for name, c := range map[string]struct{ line, demand course }{
		"idle":  {steady(20), steps(10*s, 100, 0, 0, 0, 100)},
		"light": {steady(20), steps(10*s, 100, 1, 1, 1, 100)},
		"gone":  {steps(10*s, 20, 0, 0, 0, 20), nil},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, scenario{length: 50 * s, start: 19 * mbit, demand: c.demand}, always(c.line), func(t *testing.T, span func(from, to time.Duration) moments) {
				lowest, highest := span(11*s, 40*s).rates()
				assert.Greater(t, lowest, 15*mbit)
				assert.Less(t, highest, 24*mbit)
				assert.Greater(t, span(41*s, 50*s).use(), 0.85)
			})
		})
	}
}

func TestProbesGoOnlyWhileLoadGivesNoRoundTrips(t *testing.T) {
	base := scenario{length: 20 * s, start: 1.9 * mbit, capacity: [2]course{up: steady(2)}, demand: steps(10*s, 100, 0)}
	assert.Empty(t, base.play(1).probes)
	base.isUDP = true
	probes := base.play(1).probes
	assert.Less(t, probes[len(probes)-1], 10*s+500*ms)
	assert.Less(t, float64(len(probes))*64*8, 0.005*2*mbit*10)
}
