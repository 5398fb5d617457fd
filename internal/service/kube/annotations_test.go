package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/policy"
)

const egressBandwidth = "kubernetes.io/egress-bandwidth"

func TestABandwidthIsAQuantityOfBits(t *testing.T) {
	for text, bits := range map[string]uint64{"10M": 10e6, "1.5G": 1.5e9, "1Mi": 1 << 20, "1e6": 1e6, "1000": 1e3, "1T": 1e12} {
		limits, unmet := withStandard(map[string]string{egressBandwidth: text}, label.Limits{}.Annotate)
		require.Empty(t, unmet.Faults, text)
		assert.Equal(t, policy.Rate{PerSecond: bits}, limits[policy.Egress].Shared.Rate, text)
	}
	for _, text := range []string{"", "10m", "10mbit", "999", "2T", "-5M", "1e999999999", "1e-999999999", strings.Repeat("9", 1<<18), "\x1b[2J"} {
		limits, unmet := withStandard(map[string]string{egressBandwidth: text, "kubernetes.io/ingress-bandwidth": "1M"}, label.Limits{}.Annotate)
		assert.EqualValues(t, 1e6, limits[policy.Ingress].Shared.Rate.PerSecond)
		require.Len(t, unmet.Faults, 1)
		err := unmet.Faults[0].Err
		require.ErrorContains(t, err, "is not a bandwidth")
		assert.NotContains(t, err.Error(), "\x1b")
		assert.Less(t, len(err.Error()), longestMessage)
	}
}

func TestOfTwoAnnotationsForOneRateTheLowerHolds(t *testing.T) {
	for own, bits := range map[string]uint64{"5mbit": 5e6, "20mbit": 10e6, "fast": 10e6, "none": 10e6} {
		limits, unmet := withStandard(map[string]string{egressBandwidth: "10M", "nettb.rate": own}, label.Limits{}.Annotate)
		require.Len(t, unmet.Faults, 1)
		assert.ErrorContains(t, unmet.Faults[0].Err, "keep one")
		assert.Equal(t, bits, limits[policy.Egress].Shared.Rate.PerSecond, own)
	}
}
