package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestOverheadWords(t *testing.T) {
	for text, want := range map[string]policy.Line{
		"docsis":                          {Bytes: 18, MPU: 64, Framing: policy.NoCells},
		"18,mpu=64":                       {Bytes: 18, MPU: 64, Framing: policy.NoCells},
		" 44, ATM ":                       {Bytes: 44, Framing: policy.ATM},
		"ptm -4":                          {Bytes: -4, Framing: policy.PTM},
		"0":                               {Framing: policy.NoCells},
		"ether-vlan,pppoe-ptm,ether-vlan": {Bytes: 38, Framing: policy.PTM},
		"conservative,noatm,mpu=96":       {Bytes: 48, MPU: 96, Framing: policy.NoCells},
		"overhead 40 atm mpu 96":          {Bytes: 40, MPU: 96, Framing: policy.ATM},
		"raw":                             {},
		"raw overhead 0":                  {},
		"none":                            {},
	} {
		var limit, again policy.Limit
		require.NoError(t, limit.Set("overhead", text))
		assert.Equal(t, want, limit.Overhead.Line(), text)
		for _, setting := range limit.Settings() {
			require.NoError(t, again.Set(setting.Key, setting.Values...))
		}
		assert.Equal(t, limit, again, text)
	}
}

func TestOverheadRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"adsl":           "is not an overhead",
		"raw overhead 4": "adds to raw",
		"44B":            "is not an overhead",
		"atm":            "does not say how many bytes",
		",":              "does not say how many bytes",
		"docsis,44":      "says one thing twice",
		"44,atm,ptm":     "says one thing twice",
		"257":            "out of range",
		"-65":            "out of range",
		"256,ether-vlan": "out of range",
		"18,mpu=257":     "wrong mpu",
		"18,mpu=":        "wrong mpu",
	} {
		assert.ErrorContains(t, new(policy.Limit).Set("overhead", text), want, text)
	}
	for _, text := range []string{"overhead=docsis", "rate=100pps overhead=docsis"} {
		assert.ErrorContains(t, limitFrom(t, text).Validate(policy.Egress), "overhead docsis has no rate in bits or bytes")
	}
	assert.NoError(t, limitFrom(t, "overhead=docsis; r dport=1 flow-rate=1mbit").Validate(policy.Egress))
	assert.NoError(t, limitFrom(t, "overhead=docsis quota=1GB/day over-quota=1mbit").Validate(policy.Egress))
	assert.NoError(t, limitFrom(t, "overhead=docsis subscribers=/a.csv").Validate(policy.Egress))
	assert.ErrorContains(t, policy.Limit{Overhead: "adsl"}.Validate(policy.Egress), "overhead adsl is not an overhead")
}

func TestLineCost(t *testing.T) {
	for overhead, costs := range map[policy.Overhead]map[int]int{
		"ethernet":      {40: 84, 1500: 1538},
		"pppoe-ptm":     {34: 65, 35: 67, 1492: 1546},
		"pppoe-llcsnap": {56: 106, 57: 159, 1500: 1749},
	} {
		for length, want := range costs {
			assert.Equal(t, want, overhead.Line().Cost(length), "%d bytes on %s", length, overhead)
		}
	}
}
