package maps_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// A claim is a share and its traffic, in percent of the target's rate.
type claim struct {
	Min, Ceiling, Offered, Weight int
	Priority                      string
}

// fairParts divides some percent as docs/sharing.md promises, a crumb at a time, and with no trickle.
func fairParts(left float64, claims []claim) []float64 {
	const crumb = 0.01
	parts, extra := make([]float64, len(claims)), make([]float64, len(claims))
	for i, c := range claims {
		parts[i] = float64(min(c.Min, c.Offered))
		left -= parts[i]
	}
	for _, priority := range []string{"high", "normal", "low"} {
		for ; left > 0; left -= crumb {
			next := -1
			for i, c := range claims {
				if c.Priority == priority && parts[i] < float64(min(c.Offered, c.Ceiling)) && (next < 0 || extra[i] < extra[next]) {
					next = i
				}
			}
			if next < 0 {
				break
			}
			parts[next], extra[next] = parts[next]+crumb, extra[next]+1/float64(claims[next].Weight)
		}
	}
	return parts
}

// The first claim is that of all other traffic, and each of the rest a rule for the port of its index.
func limitOfClaims(claims []claim) string {
	var all []string
	for i, c := range claims {
		keys := fmt.Sprintf("weight: %d, priority: %s", c.Weight, c.Priority)
		if c.Min > 0 {
			keys += fmt.Sprintf(", min-rate: %d00kbit", c.Min)
		}
		if c.Ceiling < 100 {
			keys += fmt.Sprintf(", rate: %d00kbit", c.Ceiling)
		}
		if i > 0 {
			keys = fmt.Sprintf("{name: r%d, dport: %[1]d, %s}", i, keys)
		}
		all = append(all, keys)
	}
	return fmt.Sprintf("rate: 10mbit, %s, rules: [%s]", all[0], strings.Join(all[1:], ", "))
}

func TestSharesFollowTheModel(t *testing.T) {
	// The trickle, and the little that a lower priority weighs, come out of the others' parts.
	const tolerance = 4
	check(t, func(t *rapid.T) {
		claims := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) claim {
			return claim{
				Min:      rapid.SampledFrom([]int{0, 0, 10, 24}).Draw(t, "min"),
				Ceiling:  rapid.SampledFrom([]int{100, 100, 30, 60}).Draw(t, "ceiling"),
				Offered:  rapid.SampledFrom([]int{130, 130, 130, 0, 7, 40}).Draw(t, "offered"),
				Weight:   rapid.SampledFrom([]int{1, 2, 3, 10, 1000}).Draw(t, "weight"),
				Priority: rapid.SampledFrom([]string{"normal", "normal", "high", "low"}).Draw(t, "priority"),
			}
		}), 4, 4).Draw(t, "claims")
		claims[0].Ceiling = 100
		var streams []stream
		for i, c := range claims {
			streams = append(streams, steady(toPort(i), 1514, float64(c.Offered)*1e5+float64(1+i)*1e3))
		}
		got, total := []float64{}, 0.0
		for _, outcomes := range newRig(t, limitOfClaims(claims)).flood(4*time.Second, streams...) {
			got = append(got, rateOut(outcomes, 2*time.Second, 4*time.Second)/1e5)
			total += got[len(got)-1]
		}
		want, wantTotal := fairParts(100, claims), 0.0
		for i, c := range claims {
			wantTotal += want[i]
			require.GreaterOrEqual(t, got[i], 0.95*float64(min(c.Min, c.Offered)), "the guarantee of share %d", i)
		}
		require.InDeltaSlice(t, want, got, tolerance, "want %.1f, got %.1f", want, got)
		// A trickle may still be repaying what its share sent while the floods began.
		require.InDelta(t, wantTotal-1, total, 2, "the total of %.1f", got)
	})
}

func TestBusyRatesAreWhatFloodsGet(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitOfClaims([]claim{{0, 100, 0, 1, "normal"}, {0, 10, 0, 1, "high"}, {60, 100, 0, 2, "normal"}, {0, 100, 0, 1, "low"}}))
	division := maps.Divide(r.config.Resolved)[policy.Top]
	assert.Equal(t, policy.Rate{PerSecond: 1e6}, division[1].Busy, "the ceiling")
	for i, outcomes := range r.flood(12*time.Second, steady(toPort(0), 1514, 3e6), steady(toPort(1), 1514, 2e6), steady(toPort(2), 1514, 9e6), steady(toPort(3), 1514, 1e6)) {
		assert.InEpsilon(t, division[i].Busy.PerSecond, rateOut(outcomes, 4*time.Second, 12*time.Second), 0.1, "share %d", i)
	}
}

func TestGuaranteeStartsAtOnce(t *testing.T) {
	t.Parallel()
	r, flood := newRig(t, "rate: 10mbit, rules: [{name: r, dport: 1, min-rate: 6mbit, priority: low}]"), steady(toPort(0), 1514, 20e6)
	r.flood(time.Second, flood)
	outcomes := r.flood(time.Second, flood, steady(toPort(1), 1514, 9e6))
	assert.Greater(t, rateOut(outcomes[1], 0, 200*time.Millisecond), 0.95*6e6)
	assert.InEpsilon(t, 10e6, rateOut(slices.Concat(outcomes...), 200*time.Millisecond, time.Second), 0.01)
}

func TestShareCatchesUpAfterAPause(t *testing.T) {
	t.Parallel()
	r, flood := newRig(t, "rate: 10mbit, rules: [{name: r, dport: 1, weight: 1}]"), steady(toPort(0), 1514, 20e6)
	r.offer(toPort(1), 1514)
	r.flood(time.Second, flood)
	atOnce := 0
	for r.offer(toPort(1), 1514) == (maps.Verdict{}) && atOnce < 100 {
		atOnce++
	}
	assert.InDelta(t, 5, atOnce, 1, "half of the rate for 10 ms")
	assert.InDelta(t, 10e6/8/1514-float64(atOnce), countPassed(r.flood(time.Second, flood)[0]), 3, "the target pays for it")
}

func TestShareReportsItsDelay(t *testing.T) {
	t.Parallel()
	for _, keys := range []string{"weight: 1", "weight: 9", "priority: low"} {
		r := newRig(t, "rate: 4mbit, rules: [{name: r, dport: 1, "+keys+"}]")
		outcomes := r.flood(6*time.Second, steady(toPort(0), 1514, 5e6), steady(toPort(1), 1514, 5.1e6))[1]
		totals := r.rule("r")
		assert.InDelta(t, 1.25, totals.ShareDelay(totals.ShareBacklog, r.config.Resolved.Shared, policy.FQ).Seconds()/longestDelay(since(outcomes, 5*time.Second)).Seconds(), 0.75, keys)
	}
}

func TestShareThatIsPassedOverKeepsATrickle(t *testing.T) {
	t.Parallel()
	r := newRig(t, "rate: 10mbit, rules: [{name: r, dport: 1, priority: low}]")
	low := r.flood(5*time.Second, steady(toPort(0), 1514, 12e6), steady(toPort(1), 1514, 12e6))[1]
	assert.InDelta(t, 0.03, rateOut(low, time.Second, 5*time.Second)/10e6, 0.02)
	assert.Greater(t, rateOut(r.flood(time.Second, steady(toPort(1), 1514, 12e6))[0], 600*time.Millisecond, time.Second), 0.97*10e6, "alone again")
}

func TestShareByGivesAddressesEqualParts(t *testing.T) {
	t.Parallel()
	from := func(host byte, mac byte, port int) []byte {
		key := withPorts(udp4, port, 9)
		key.Src = netip.AddrFrom4([4]byte{10, 0, host, mac})
		frame := frameOf(key)
		frame[11] = mac
		return frame
	}
	for _, limit := range []string{
		"rate: 10mbit, share-by: src/24", "rate: 10mbit, share-by: src-mac",
		"rate: 10mbit, share-by: src/24, rules: [{name: r, proto: udp, weight: 2}]",
		"rules: [{name: r, proto: udp, rate: 10mbit, share-by: src/24}]",
	} {
		t.Run(limit, func(t *testing.T) {
			streams := []stream{steady(from(1, 1, 0), 1514, 8e6)}
			for port := range 30 {
				busy := from(2, byte(2+port), port)
				if strings.Contains(limit, "mac") {
					busy = from(byte(2+port), 2, port)
				}
				streams = append(streams, steady(busy, 1514, 5e5+float64(port)*1e3))
			}
			outcomes := newRig(t, limit).flood(3*time.Second, streams...)
			assert.InEpsilon(t, 5e6, rateOut(outcomes[0], time.Second, 3*time.Second), 0.1)
			assert.InEpsilon(t, 5e6, rateOut(slices.Concat(outcomes[1:]...), time.Second, 3*time.Second), 0.1)
		})
	}
}

func TestDeferredRuleTakesOnlyItsRate(t *testing.T) {
	t.Parallel()
	for _, share := range []string{"", ", weight: 1"} {
		r := newRig(t, "rate: 10mbit, rules: [{name: r, dport: 1, rate: 1mbit, queue: 5s"+share+"}]")
		outcomes := r.flood(3*time.Second, steady(toPort(0), 1514, 12e6), steady(toPort(1), 1514, 20e6))
		require.Greater(t, longestDelay(outcomes[1]), 4*time.Second)
		for from := 200 * time.Millisecond; from < 2500*time.Millisecond; from += 500 * time.Millisecond {
			assert.InEpsilon(t, 9e6, rateOut(outcomes[0], from, from+500*time.Millisecond), 0.02, "from %s%s", from, share)
		}
		assert.InEpsilon(t, 10e6, rateOut(slices.Concat(outcomes...), time.Second, 3*time.Second), 0.01, share)
		alone := r.flood(time.Second, steady(toPort(0), 1514, 12e6))[0]
		assert.InEpsilon(t, 9e6, rateOut(alone, 100*time.Millisecond, time.Second), 0.02, "its backlog is still leaving%s", share)
	}
}

func TestCallPassesManyFlows(t *testing.T) {
	t.Parallel()
	for _, count := range []int{40, 100} {
		rate := float64(count) * 5e5
		r := newRig(t, fmt.Sprintf("rate: %.0fbit", rate))
		outcomes := r.flood(2*time.Second, append(bulkFlows(count, 1.5*rate), stream{func(int) []byte { return frameOf(udp4) }, 1000, 20 * time.Millisecond})...)
		for _, o := range since(outcomes[count], 500*time.Millisecond) {
			require.Zero(t, o.Verdict, "beside %d flows, at %s", count, o.at)
		}
		var sum, squares float64
		for _, flow := range outcomes[:count] {
			got := rateOut(flow, time.Second, 2*time.Second)
			sum, squares = sum+got, squares+got*got
		}
		assert.Greater(t, sum*sum/squares/float64(count), 0.98, "Jain's index of %d flows", count)
	}
}

func TestIdleSharesLeaveTheirTrickleToTheBusy(t *testing.T) {
	t.Parallel()
	claims := append([]claim{{0, 100, 0, 1, "normal"}, {0, 100, 0, 1, "high"}}, slices.Repeat([]claim{{0, 100, 0, 1, "normal"}}, 14)...)
	others := newRig(t, limitOfClaims(claims)).flood(6*time.Second, steady(toPort(0), 1514, 1e6), steady(toPort(1), 1514, 11e6))[0]
	assert.InEpsilon(t, 0.02*10e6, rateOut(others, 3*time.Second, 6*time.Second), 0.1)
}

func TestAShareHasTheWholeRateAfterARest(t *testing.T) {
	t.Parallel()
	r := newRig(t, "rate: 10mbit, rules: [{name: r, dport: 1, priority: low}]")
	r.flood(time.Second, steady(toPort(0), 1514, 12e6), steady(toPort(1), 1514, 1e6))
	r.now += 10 * time.Second
	burst := r.flood(10*time.Millisecond, steady(toPort(1), 1514, 40e6))[0]
	assert.Equal(t, len(burst), countPassed(burst))
	assert.Less(t, longestDelay(burst), 30*time.Millisecond)
}

func TestAShareThatIsAddedUnderLoadHasItsPartAtOnce(t *testing.T) {
	t.Parallel()
	const limit = "rate: 10mbit, rules: [{name: a, dport: 2, weight: 1}%s]"
	r, flood := newRig(t, fmt.Sprintf(limit, "")), steady(toPort(0), 1514, 12e6)
	r.flood(time.Second, flood)
	r.set(fmt.Sprintf(limit, ", {name: b, dport: 1, weight: 8}"))
	added := r.flood(10*time.Millisecond, flood, steady(toPort(1), 3000, 20e6))[1]
	assert.Equal(t, len(added), countPassed(added))
	assert.Less(t, longestDelay(added), 20*time.Millisecond)
}
