package policy_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestValidLimits(t *testing.T) {
	for _, text := range []string{
		"",
		"rate=400gbit burst=5GiB",
		"rate=1tbit burst=31d queue=1h",
		"rate=1kbit burst=334800kB",
		"rate=2pps burst=10p mode=police",
		"rate=3pps queue=0 burst=0",
		"rate=1mbit burst=1h queue=30min peak=2mbit",
		"per=src; r dport=1 flow-rate=1mbit",
		"flow-rate=1mbit; r dport=1 per=dst",
		"mode=leaky; a dport=1 rate=1mbit; b dport=2 flow-rate=1mbit",
		"mode=leaky flow-rate=1mbit; a dport=1 flow-rate=2mbit; b dport=2 exempt=true",
		"; r src=10.0.0.1,::1 dst=::2 proto=sctp,udplite,dccp dport=1 cgroup=x",
	} {
		assert.NoError(t, limitFrom(t, text).Validate(policy.Egress), text)
	}
}

func TestInvalidLimits(t *testing.T) {
	for text, want := range map[string]string{
		"burst=1MB":                                   "burst 1MB has no rate",
		"rate=1mbit flow-queue=1s":                    "flow-queue 1s has no flow-rate",
		"peak=1mbit":                                  "peak 1mbit has no rate",
		"rate=1mbit burst=10p":                        "burst 10p counts packets",
		"rate=10pps queue=1500":                       "queue 1500B counts bytes",
		"rate=1mbit peak=1mbit":                       "peak 1mbit is not above",
		"rate=1mbit peak=9Mpps":                       "peak 9Mpps and rate 1mbit count different",
		"rate=1kbit burst=334800001":                  "burst 334800001B is more than 31 days",
		"rate=1mbit queue=3601s":                      "queue 3601s is more than 1 hour",
		"rate=1mbit burst=1h queue=31min peak=2mbit":  "peak 2mbit would keep",
		"mode=police rate=1mbit queue=0":              "queue 0B has no effect in mode police",
		"mode=police rate=1mbit peak=2mbit":           "peak 2mbit has no effect in mode police",
		"mode=leaky rate=1mbit peak=2mbit":            "peak 2mbit has no effect in mode leaky",
		"mode=leaky flow-rate=1mbit flow-burst=1s":    "flow-burst 1s has no effect in mode leaky",
		"mode=police; r dport=1 rate=1mbit queue=1s":  "rule r: queue 1s has no effect",
		"rate=1mbit per=src":                          "per src has no flow-rate",
		"per=src; r dport=1 flow-rate=1mbit per=dst":  "per src has no flow-rate",
		"; r dport=1 per=dst":                         "rule r: per dst has no flow-rate",
		"flow-rate=1mbit; r dport=1 flow-burst=1s":    "rule r: flow-burst 1s has no flow-rate",
		"; r exempt=true":                             "rule r has no matcher",
		"; r dport=1; r dport=2":                      "rule r: name is used twice",
		"; a/b dport=1":                               "rule a/b: name is not allowed",
		"; r dport=1 exempt=true flow-rate=1mbit":     "rule r: flow-rate 1mbit has no effect on an exempt rule",
		"; r proto=tcp,icmp dport=1":                  "rule r: proto icmp has no ports",
		"; r src=10.0.0.1 dst=::1":                    "rule r: dst and src have no address family in common",
		"; " + strings.Repeat("n", 65) + " dport=1":   "rule " + strings.Repeat("n", 65) + ": name",
		"mode=leaky rate=2mbit flow-rate=1mbit":       "flow-rate 1mbit is combined with a rate",
		"mode=leaky rate=2mbit; r dport=1 rate=1mbit": "rule r: rate 1mbit is combined with the target's rate",

		"mode=leaky flow-rate=2mbit; r dport=1 rate=1mbit": "rule r: rate 1mbit is combined with the target's flow-rate",
		"mode=leaky rate=2mbit; r dport=1 flow-rate=1mbit": "rule r: flow-rate 1mbit is combined with the target's rate",
		"mode=leaky; r dport=1 rate=2mbit flow-rate=1mbit": "rule r: flow-rate 1mbit is combined with a rate",
	} {
		var invalid *policy.InvalidError
		require.ErrorAs(t, limitFrom(t, text).Validate(policy.Ingress), &invalid, text)
		assert.True(t, strings.HasPrefix(invalid.Error(), want), "%s gave %s", text, invalid)
	}
}

func TestValuesBuiltInGoAreChecked(t *testing.T) {
	withMatch := func(m policy.Match) policy.Limit { return policy.Limit{Rules: []policy.Rule{{Name: "r", Match: m}}} }
	for key, limit := range map[string]policy.Limit{
		"rate":      {Buckets: policy.Buckets{Shared: policy.Bucket{Rate: bitRate(999)}}},
		"peak":      {Buckets: policy.Buckets{Flow: policy.Bucket{Rate: bitRate(1e3), Peak: bitRate(2e3)}}},
		"mode":      {Mode: 9},
		"max-flows": {MaxFlows: 1},
		"name":      {Rules: []policy.Rule{{}}},
		"dst":       withMatch(policy.Match{Dst: []netip.Prefix{{}}}),
		"dport":     withMatch(policy.Match{Dport: []policy.PortRange{{First: 2, Last: 1}}}),
		"mark":      withMatch(policy.Match{Mark: policy.Mark{Value: 2, Mask: 1}}),
		"cgroup":    withMatch(policy.Match{Cgroup: "/a/../b"}),
	} {
		var invalid *policy.InvalidError
		require.ErrorAs(t, limit.Validate(policy.Egress), &invalid, key)
		assert.Equal(t, key, invalid.Key)
	}
}

// largestLimit has the most rules, prefixes and port ranges; no rule hides another.
func largestLimit() policy.Limit {
	var limit policy.Limit
	for i := range policy.MaxRules {
		rule := policy.Rule{Name: fmt.Sprint("r", i)}
		for j := range policy.MaxPrefixes / policy.MaxRules {
			rule.Dst = append(rule.Dst, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), byte(2 * j)}), 32))
			rule.Dport = append(rule.Dport, policy.PortRange{First: uint16(2 * j), Last: uint16(2 * j)})
		}
		limit.Rules = append(limit.Rules, rule)
	}
	return limit
}

func TestSizeOfALimit(t *testing.T) {
	require.NoError(t, largestLimit().Validate(policy.Egress))
	assert.Empty(t, largestLimit().Hidden())
	for want, grow := range map[string]func(*policy.Limit){
		"rules number 1025, and the most is 1024":             func(l *policy.Limit) { l.Rules = append(l.Rules, policy.Rule{}) },
		"rules hold 16385 prefixes, and the most is 16384":    func(l *policy.Limit) { l.Rules[0].Src = l.Rules[0].Dst[:1] },
		"rules hold 16385 port ranges, and the most is 16384": func(l *policy.Limit) { l.Rules[0].Sport = l.Rules[0].Dport[:1] },
	} {
		limit := largestLimit()
		grow(&limit)
		assert.ErrorContains(t, limit.Validate(policy.Egress), want)
	}
}
