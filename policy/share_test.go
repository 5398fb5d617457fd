package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestSharesThatWouldBeIgnoredOrBrokenAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"; r dport=1 weight=2":                                                          "rule r: weight 2 divides the target's rate, and the target has none",
		"rate=1mbit mode=police; r dport=1 priority=low":                                "rule r: priority low has no effect in mode police",
		"rate=1mbit mode=leaky share-by=src":                                            "share-by src has no effect in mode leaky",
		"rate=1mbit weight=2":                                                           "weight 2 has no other share to compete with",
		"rate=1mbit; r dport=1 min-rate=10pps":                                          "rule r: min-rate 10pps and the rate above it, 1mbit, count different things",
		"rate=9mbit; r dport=1 min-rate=2mbit rate=1mbit":                               "rule r: min-rate 2mbit is above rate 1mbit",
		"rate=9mbit min-rate=1mbit; a dport=1 min-rate=5mbit; b dport=2 min-rate=4mbit": "rule b: min-rate 4mbit brings the guarantees to 10mbit",
		"rate=1mbit; r dport=1 exempt=true weight=2":                                    "rule r: weight 2 has no effect on an exempt rule",
		"flow-rate=1mbit share-by=dst":                                                  "share-by dst has no rate to divide",
		"rate=1mbit; r dport=1 share-by=dst":                                            "rule r: share-by dst has no rate to divide",
		"; r from=lan0":                                                                 "rule r: from lan0 cannot match at ingress",
	} {
		assert.ErrorContains(t, limitFrom(t, text).Validate(policy.Ingress), want, text)
	}
}

func TestBadValuesOfSharesAndTheirMatchers(t *testing.T) {
	for _, c := range [][3]string{
		{"weight", "0", "from 1 to 1000"},
		{"weight", "1001", "from 1 to 1000"},
		{"priority", "1", "write high, normal or low"},
		{"dscp", "0xb8", "if it is a whole TOS byte, write ef"},
		{"dscp", "af44", "is not a DSCP"},
		{"src-mac", "02:00:00:00:00:00:00:01", "is not a MAC address"},
		{"share-by", "src-mac/24", "is not a grouping"},
		{"from", "netns:a/eth0", "is not a sender"},
		{"from", "pod:*/web", "does not name pods"},
	} {
		assert.ErrorContains(t, new(policy.Rule).Set(c[0], c[1]), c[2], c)
	}
}

func TestPlanOfShares(t *testing.T) {
	resolved := planOf(t, "rate=9mbit share-by=src; a dport=1 min-rate=9mbit; b dport=2 priority=low share-by=flow; c dport=3 rate=1mbit; d dport=4", withHTB)
	bySource := policy.Per{Key: policy.PerSrc, Bits4: 32, Bits6: 128}
	var shares []policy.Share
	var keys []policy.Per
	for buckets := range resolved.AllBuckets() {
		shares, keys = append(shares, buckets.Share), append(keys, buckets.ShareBy)
	}
	assert.Equal(t, []policy.Share{
		{Weight: 1, Priority: policy.Normal}, {MinRate: bitRate(9e6), Weight: 1, Priority: policy.Normal}, {Weight: 1, Priority: policy.Low}, {}, {},
	}, shares)
	assert.Equal(t, []policy.Per{bySource, bySource, {}, bySource, {}}, keys)
	assert.False(t, planOf(t, "rate=9mbit; c dport=3 rate=1mbit", withFQ).IsDivided())
}

func TestOnlyAShapedRateIsDivided(t *testing.T) {
	for text, want := range map[string]string{
		"rate=1mbit; r dport=1 weight=2":     "rule r: cannot shape: the qdisc is cake; remove it, or set weight to none",
		"rate=1mbit share-by=src":            "cannot shape: the qdisc is cake; remove it, or set share-by to none",
		"share-by=src; r dport=1 rate=1mbit": "rule r: cannot shape: the qdisc is cake; remove it, or set share-by to none",
	} {
		_, err := limitFrom(t, text).Resolve(withOther)
		assert.EqualError(t, err, want, text)
	}
}

func TestRateOutOfReachGetsAWarning(t *testing.T) {
	for text, want := range map[string]string{
		"rate=5mbit; r dport=1 rate=9mbit":              "rule r: rate 9mbit is never reached, as the target's rate is 5mbit",
		"flow-rate=5mbit; r dport=1 rate=9mbit":         "rule r: rate 9mbit is never reached by one flow, as the target's flow-rate 5mbit",
		"flow-rate=5mbit per=dst; r dport=1 rate=9mbit": "rule r: rate 9mbit is never reached by one address",
	} {
		warnings := planOf(t, text, withFQ).Warnings()
		require.Len(t, warnings, 1, text)
		assert.Contains(t, warnings[0], want)
	}
	for _, text := range []string{"rate=9mbit; r dport=1 rate=9mbit", "rate=5pps; r dport=1 rate=9mbit", "flow-rate=5mbit; r dport=1 rate=9mbit flow-rate=9mbit"} {
		assert.Empty(t, planOf(t, text, withFQ).Warnings(), text)
	}
}

func TestNewMatchersHideOnlyWhatTheyCover(t *testing.T) {
	for text, isHidden := range map[string]bool{
		"; a dscp=ef,le; b dscp=46 dport=1":                          true,
		"; a dscp=ef; b dscp=ef,le":                                  false,
		"; a from=lan0; b dport=1":                                   false,
		"; a src-mac=02:00:00:00:00:01; b dst-mac=02:00:00:00:00:01": false,
	} {
		assert.Equal(t, isHidden, len(limitFrom(t, text).Hidden()) > 0, text)
	}
}

func TestWhatASourceCovers(t *testing.T) {
	for _, c := range []struct {
		source, target string
		want           bool
	}{
		{"pod:shop/*", "pod:shop/web-1", true}, {"pod:shop/*", "pod:bank/web-1", false}, {"lan*", "lan0", true},
		{"container:web", "container:web", true}, {"web", "container:web", false},
	} {
		sender, err := unmarshalText[policy.Sender](c.source)
		require.NoError(t, err)
		target, err := policy.ParseTarget(c.target)
		require.NoError(t, err)
		assert.Equal(t, c.want, sender.Covers(target), c)
	}
}
