package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

const egressBandwidth = "kubernetes.io/egress-bandwidth"

func TestABandwidthIsAQuantityOfBits(t *testing.T) {
	for text, bits := range map[string]uint64{"10M": 10e6, "1.5G": 1.5e9, "1Mi": 1 << 20, "1e6": 1e6, "1000": 1e3, "1T": 1e12} {
		limits, _, err := annotate(nil, map[string]string{egressBandwidth: text})
		require.NoError(t, err, text)
		assert.Equal(t, policy.Rate{PerSecond: bits}, limits[policy.Egress].Shared.Rate, text)
	}
	for _, text := range []string{"", "10m", "10mbit", "999", "2T", "-5M", "1e999999999", "1e-999999999", strings.Repeat("9", 1<<18), "\x1b[2J"} {
		_, _, err := annotate(nil, map[string]string{egressBandwidth: text})
		require.ErrorContains(t, err, "is not a bandwidth")
		assert.NotContains(t, err.Error(), "\x1b")
		assert.Less(t, len(err.Error()), longestMessage)
	}
}

func TestOneRateHasOneAnnotation(t *testing.T) {
	_, _, err := annotate(nil, map[string]string{egressBandwidth: "10M", "nettb.rate": "10mbit"})
	assert.ErrorContains(t, err, "keep one")
}
