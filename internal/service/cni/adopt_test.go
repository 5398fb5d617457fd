package cni

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestARunningPodIsAdoptedWhateverRateItHas(t *testing.T) {
	entry, err := readConfig([]byte(`{"cniVersion": "1.0.0", "name": "pods", "type": "nettb-cni", "flowRate": 1000000}`))
	require.NoError(t, err)
	network := &Network{entry: entry}
	network.Limits, err = entry.over(settings{}).toLimits()
	require.NoError(t, err)
	for rate, want := range map[string]uint64{"5000000": 5e6, "1000000000000000": 0} {
		var a Attachment
		require.NoError(t, json.Unmarshal([]byte(`{"capabilityArgs": {"bandwidth": {"egressRate": `+rate+`, "egressBurst": 4294967295, "ingressRate": 2000000, "ingressBurst": 1000000000000000000}}}`), &a))
		limit := network.askedBy(a)[policy.Egress]
		assert.EqualValues(t, 2e6, network.askedBy(a)[policy.Ingress].Shared.Rate.PerSecond)
		assert.Equal(t, want, limit.Shared.Rate.PerSecond)
		assert.EqualValues(t, 1e6, limit.Flow.Rate.PerSecond)
	}
}
