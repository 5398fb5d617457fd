package maps_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/maps"
)

func TestWhatAChangeCutsFromADeferredRuleIsNotCharged(t *testing.T) {
	t.Parallel()
	r := newRig(t, "rate: 10mbit, rules: [{name: r, dport: 1, rate: 1mbit, queue: 5s}]")
	r.flood(time.Second, steady(toPort(1), 1514, 6e6))
	r.set("rate: 10mbit, rules: [{name: r, dport: 1, rate: 1mbit, queue: 100ms}]")
	others := r.flood(300*time.Millisecond, steady(toPort(0), 1514, 8e6), steady(toPort(1), 1514, 1e6))[0]
	assert.Less(t, longestDelay(others), 10*time.Millisecond)
	assert.Equal(t, len(others), countPassed(others))
}

// While HTB sends the rule's large packet, TCP in the other leaf has to pause.
func TestWithoutFQAPausePaysForADeferredRule(t *testing.T) {
	t.Parallel()
	r, frame := newRig(t, "rate: 10mbit, rules: [{name: r, proto: tcp, rate: 1mbit, queue: 5s}]", underHTB), frameOf(tcp4)
	for range 4 {
		r.run(maps.Packet{Frame: frame, Length: uint32(len(frame) + 40*1448), SegmentSize: 1448})
	}
	for range 3 {
		r.now += 60 * time.Millisecond
		others := r.flood(425*time.Millisecond, steady(toPort(0), 1514, 10e6))[0]
		assert.Equal(t, len(others), countPassed(others))
	}
}
