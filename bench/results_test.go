package main

import (
	"errors"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func measured(name string, figure float64) *trial {
	return &trial{entry: entry{name: name}, sample: sample{figure}}
}

func TestVerdict(t *testing.T) {
	r := row{targets: []target{within(2, 0), atLeast(1.5, "peer")}}
	broken := &trial{entry: entry{name: "peer"}, err: errors.New("no such qdisc")}
	for want, outcomes := range map[string]results{
		"met":                                        {measured("nettb", 1.01), measured("peer", 0.5)},
		"**missed**: within 2%":                      {measured("nettb", 0.97), measured("peer", 0.5)},
		"**missed**: at least 1.5 x peer":            {measured("nettb", 1), measured("peer", 0.7)},
		"not judged: at least 1.5 x peer":            {measured("nettb", 1), broken},
		"**missed**: within 2%; at least 1.5 x peer": {measured("nettb", math.NaN()), measured("peer", 0.5)},
	} {
		assert.Equal(t, want, r.verdict(outcomes))
	}
}

func TestRatioComparesWithinEachRound(t *testing.T) {
	outcomes := results{
		measured("nettb", 2), measured("peer", 1),
		measured("nettb", 20), measured("peer", 10),
		measured("nettb", 3), measured("peer", 30),
	}
	assert.Equal(t, 2.0, outcomes.ratio("peer"))
}
