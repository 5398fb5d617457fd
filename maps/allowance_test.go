package maps_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPolicerLetsSmallPacketsPastBulkTraffic(t *testing.T) {
	for _, limit := range []string{"rate: 2mbit", "rules: [{name: r, proto: udp, rate: 2mbit}]", "flow-rate: 2mbit, per: src"} {
		r := newRig(t, "mode: police, "+limit)
		outcomes := r.flood(4*time.Second, steady(toPort(9), 1514, 8e6), steady(toPort(53), 98, 98*8*20))
		assert.Less(t, countPassed(outcomes[0]), len(outcomes[0])/2, limit)
		assert.Equal(t, len(outcomes[1]), countPassed(outcomes[1]), limit)
		assert.InEpsilon(t, 2e6, rateOut(slices.Concat(outcomes...), time.Second, 4*time.Second), 0.005, "%s: they count towards the rate", limit)
	}
}

func TestPolicersAllowanceStaysWithinTheRate(t *testing.T) {
	r, small := newRig(t, "mode: police, rate: 1mbit"), steady(nil, 200, 3e6)
	small.frame = newFlow
	outcomes := r.flood(4*time.Second, steady(toPort(9), 1514, 3e6), small)
	assert.InEpsilon(t, 1e6, rateOut(slices.Concat(outcomes...), time.Second, 4*time.Second), 0.01)
}

func TestOneFlowCannotTakeAPolicersAllowance(t *testing.T) {
	r := newRig(t, "mode: police, rate: 2mbit")
	pings := r.flood(4*time.Second, steady(toPort(9), 1514, 8e6), steady(toPort(10), 100, 1e6), steady(toPort(53), 98, 98*8*19))[2]
	assert.Equal(t, len(pings), countPassed(pings))
}
