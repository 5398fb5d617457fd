package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestQuotasAsTheyAreTyped(t *testing.T) {
	for typed, want := range map[string]string{
		"500GB/month": "500GB/month", " 2 TB / Month ": "2TB/month", "10GiB/day": "10GiB/day", "1.5GB/1week": "1500MB/week",
		"1GB/6h": "1GB/6h", "1GB/hour": "1GB/1h", "1GB/30 days": "1GB/30d", "1GB/d": "1GB/day", "100p/1s": "100p/1s", "5p/s": "5p/1s",
		"1TB/Year": "1TB/year",
	} {
		allowance, err := policy.ParseAllowance(typed)
		assert.NoError(t, err, typed)
		assert.Equal(t, want, allowance.String())
	}
	for typed, want := range map[string]string{
		"500GB": "write an amount and a period", "500/month": "has no unit", "500G/month": "is ambiguous", "500gb/month": "is ambiguous",
		"0GB/day": "allows nothing", "1h/day": "is not an amount", "1GB/decade": "is not a period", "1GB/5": "is not a period",
		"1GB/367d": "out of range", "1GB/0s": "out of range", "9999999TB/day": "too large", "-1GB/day": "-1GB",
	} {
		_, err := policy.ParseAllowance(typed)
		assert.ErrorContains(t, err, want, typed)
	}
}

func FuzzAllowance(f *testing.F) {
	fuzzParser(f, policy.ParseAllowance, "500GB/month", "1.5GiB/90min", "100p/1s", "8Gbit/1.5ms")
}

func TestQuotaSettingsThatWouldBeIgnoredAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"window=sliding":                                            "window sliding has no quota",
		"quota-both=true":                                           "quota-both true has no quota",
		"quota=1GB/day reset-day=3":                                 "reset-day 3 is for a fixed month",
		"quota=1GB/month window=sliding reset-day=3":                "reset-day 3 is for a fixed month",
		"quota=1GB/day rate=1mbit over-quota=1mbit":                 "is not below rate",
		"quota=1GB/day rate=1mbit over-quota=5pps":                  "count different things",
		"quota=1GB/day mode=leaky flow-rate=2mbit over-quota=1mbit": "may not nest",
		"; r dport=1 exempt=true quota=1GB/day":                     "no effect on an exempt rule",
	} {
		assert.ErrorContains(t, limitFrom(t, text).Validate(policy.Egress), want, text)
	}
	assert.Zero(t, limitFrom(t, "quota=1GB/month reset-day=3 over-quota=1mbit quota-both=true quota=none"))
}

func TestALowOverQuotaRateThatIsPolicedSuitsLocalSockets(t *testing.T) {
	for rate, want := range map[string]string{"1mbit": "500ms", "10mbit": "250ms"} {
		resolved, err := limitFrom(t, "mode=police quota=1GB/day over-quota="+rate).Resolve(policy.Queueing{})
		require.NoError(t, err)
		assert.Equal(t, want, resolved.Slowed.Burst.String(), rate)
	}
}

func TestAWholeNumberMayEndInZeros(t *testing.T) {
	assert.Equal(t, limitFrom(t, "quota=1GB/month reset-day=15; r dport=1 weight=20"), limitFrom(t, "quota=1GB/month reset-day=15.0; r dport=1 weight=2E+01"))
	assert.ErrorContains(t, new(policy.Limit).Set("reset-day", "15.5"), "is not a day of the month")
}
