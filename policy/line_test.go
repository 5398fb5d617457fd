package policy_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

var withTree = policy.Queueing{Qdisc: policy.FQ, AllowsTree: true}

func TestARateThatFollowsTheLineReadsBack(t *testing.T) {
	for typed, printed := range map[string]string{"AUTO": "auto", "1.5mbit .. 12MB/s": "1.5mbit..96mbit"} {
		var limit, read policy.Limit
		require.NoError(t, limit.Set("rate", typed))
		require.NoError(t, limit.Set("probe", "none"))
		assert.Equal(t, []policy.Setting{{Key: "rate", Values: []string{printed}}, {Key: "probe", Values: []string{"none"}}}, limit.Settings())
		stored, err := json.Marshal(limit)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(stored, &read))
		assert.Equal(t, limit, read)
		require.NoError(t, limit.Set("probe", "auto"))
		assert.Len(t, limit.Settings(), 1)
	}
}

func TestSharesAndPercentagesFollowTheRate(t *testing.T) {
	limit := limitFrom(t, "rate=auto; a dport=1 min-rate=30mbit; b dport=2 min-rate=10mbit; c dport=3 rate=25%; d dport=4 rate=50mbit")
	require.NoError(t, limit.Validate(policy.Egress))
	for rate, want := range map[uint64][]uint64{80e6: {30e6, 10e6, 20e6}, 8e6: {6e6, 2e6, 2e6}} {
		resolved, err := limit.ResolveAt(withTree, rate, rate)
		require.NoError(t, err)
		rules := resolved.Rules
		assert.Equal(t, want, []uint64{rules[0].Share.MinRate.PerSecond, rules[1].Share.MinRate.PerSecond, rules[2].Shared.Rate.PerSecond})
		assert.Empty(t, resolved.Warnings())
	}
	assert.EqualValues(t, 30e6, limit.Rules[0].Share.MinRate.PerSecond)
}

func TestARateNearAThresholdKeepsItsQueue(t *testing.T) {
	limit, scale := limitFrom(t, "rate=auto"), uint64(0)
	var hasTree []bool
	for _, rate := range []uint64{1.9e9, 2.1e9, 1.9e9, 2.5e9, 2.05e9, 1.5e9} {
		scale = policy.NextScale(scale, rate)
		resolved, err := limit.ResolveAt(withTree, scale, rate)
		require.NoError(t, err)
		hasTree = append(hasTree, resolved.HasTree)
	}
	assert.Equal(t, []bool{true, true, true, false, false, true}, hasTree)
}
