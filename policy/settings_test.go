package policy_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

// limitFrom builds a limit from "rate=1mbit; lan dst=10.0.0.0/8 exempt=true":
// the target's settings, then each rule's name and settings.
func limitFrom(t require.TestingT, text string) policy.Limit {
	apply := func(set func(string, ...string) error, words []string) {
		for _, word := range words {
			key, value, _ := strings.Cut(word, "=")
			require.NoError(t, set(key, value))
		}
	}
	var limit policy.Limit
	parts := strings.Split(text, ";")
	apply(limit.Set, strings.Fields(parts[0]))
	for _, part := range parts[1:] {
		words := strings.Fields(part)
		rule := policy.Rule{Name: words[0]}
		apply(rule.Set, words[1:])
		limit.Rules = append(limit.Rules, rule)
	}
	return limit
}

const everySetting = "rate=100mbit burst=50ms queue=1MB peak=1gbit flow-rate=200pps flow-burst=10p flow-queue=0 " +
	"quota=1TB/month window=fixed reset-day=5 over-quota=1mbit quota-both=true subscribers=/a.csv subscriber-side=src sites=/s.json group=acme " +
	"per=src/24,64 min-rate=1mbit weight=3 priority=low share-by=dst-mac overhead=44,atm mode=shape observe=yes history=yes max-flows=4096 latency=yes probe=192.0.2.1;" +
	"a src=10.0.0.0/8 dst=192.0.2.1,::/0 proto=tcp,udp sport=1-9 dport=80 mark=1/3 cgroup=x exempt=true " +
	"site=a,b dscp=ef,5 src-mac=02-00-00-00-00-0A dst-mac=0200.0000.000b from=lan0,container:web,pod:shop/*; b mark=1 rate=12.5% parent=a"

func TestStoredForm(t *testing.T) {
	limit := limitFrom(t, everySetting)
	stored, err := json.Marshal(limit)
	require.NoError(t, err)
	assert.JSONEq(t, `{
		"shared": {"rate": "100mbit", "burst": "50ms", "queue": "1MB", "peak": "1gbit"},
		"flow": {"rate": "200pps", "burst": "10p", "queue": "0B"},
		"share": {"min-rate": "1mbit", "weight": 3, "priority": "low"}, "share-by": "dst-mac",
		"quota": {"allowance": "1TB/month", "window": "fixed", "reset-day": 5, "over": "1mbit", "both": true},
		"per": "src/24,64", "overhead": "44,atm", "mode": "shape", "observe": true, "group": "acme", "history": true, "max-flows": 4096,
		"latency": true, "probe": {"hosts": ["192.0.2.1"]},
		"subscribers": {"file": "/a.csv", "side": "src", "sites": "/s.json"},
		"rules": [
			{"name": "a", "src": ["10.0.0.0/8"], "dst": ["192.0.2.1/32", "::/0"], "proto": ["tcp", "udp"],
			 "sport": ["1-9"], "dport": ["80"], "mark": "0x1/0x3", "cgroup": "/x", "exempt": true,
			 "dscp": ["ef", "5"], "src-mac": ["02:00:00:00:00:0a"], "dst-mac": ["02:00:00:00:00:0b"],
			 "from": ["lan0", "container:web", "pod:shop/*"], "site": ["a", "b"]},
			{"name": "b", "mark": "0x1", "shared": {"rate": "12.5%"}, "parent": "a"}
		]}`, string(stored))
	var back policy.Limit
	require.NoError(t, json.Unmarshal(stored, &back))
	assert.Equal(t, limit, back)
}

func TestSetChangesOnlyWhatIsNamed(t *testing.T) {
	for typed, want := range map[string]string{
		"rate=1mbit burst=50ms rate=2mbit":                                  "burst=50ms rate=2mbit",
		"rate=1mbit burst=50ms burst=NONE":                                  "rate=1mbit",
		"rate=1mbit burst=1s queue=1s peak=2mbit flow-rate=1kbit rate=none": "flow-rate=1kbit",
		"rate=1mbit flow-rate=1kbit flow-burst=1s flow-rate=none":           "rate=1mbit",
		"observe=on observe=off mode=leaky mode=none":                       "",
		"; r dport=80,443 dport=22 src=::1 src=none":                        "; r dport=22",
	} {
		assert.Equal(t, limitFrom(t, want), limitFrom(t, typed), typed)
	}
}

func TestListValuesMayHoldCommas(t *testing.T) {
	var rule policy.Rule
	require.NoError(t, rule.Set("dport", "80, 443,", "8000-8100"))
	assert.Equal(t, []policy.Setting{{Key: "dport", Values: []string{"80", "443", "8000-8100"}}}, rule.Settings())
}

func TestRefusedSettingChangesNothing(t *testing.T) {
	limit := limitFrom(t, everySetting)
	rule := &limit.Rules[0]
	assert.EqualError(t, limit.Set("rate", "100mbps"), "100mbps is ambiguous: write 100mbit (bits) or 100MB/s (bytes)")
	assert.ErrorContains(t, limit.Set("rate", "1mbit", "2mbit"), "is a list")
	assert.ErrorContains(t, limit.Set("rate"), "is empty")
	assert.ErrorContains(t, limit.Set("observe", "maybe"), "neither true nor false")
	assert.ErrorContains(t, limit.Set("max-flows", "255"), "from 256 to 16777216")
	assert.ErrorContains(t, limit.Set("max-flows", "16777217"), "from 256 to 16777216")
	assert.ErrorContains(t, limit.Set("dst", "::1"), "does not exist here")
	assert.ErrorContains(t, rule.Set("mode", "shape"), "does not exist here")
	assert.ErrorContains(t, rule.Set("dst"), "is empty")
	assert.ErrorContains(t, rule.Set("dst", " , "), "is empty")
	assert.ErrorContains(t, rule.Set("dst", "::1", "none"), "none is not an address")
	assert.Equal(t, limitFrom(t, everySetting), limit)
}

func TestEqualSeesEverySetting(t *testing.T) {
	limit := limitFrom(t, everySetting)
	assert.True(t, limit.Equal(limit.Clone()))
	for _, key := range policy.LimitKeys() {
		changed := limit.Clone()
		require.NoError(t, changed.Set(key, "none"))
		assert.False(t, limit.Equal(changed), key)
	}
	for _, setting := range append(limit.Rules[0].Settings(), policy.Setting{Key: "rate"}) {
		changed := limit.Clone()
		for i := range changed.Rules {
			require.NoError(t, changed.Rules[i].Set(setting.Key, "none"))
		}
		assert.False(t, limit.Equal(changed), setting.Key)
	}
}

func TestCloneSharesNothing(t *testing.T) {
	limit := limitFrom(t, everySetting)
	clone := limit.Clone()
	rule := clone.Rules[0]
	clear(rule.Src)
	clear(rule.Dst)
	clear(rule.Proto)
	clear(rule.Sport)
	clear(rule.Dport)
	clear(rule.DSCP)
	clear(rule.SrcMAC)
	clear(rule.DstMAC)
	clear(rule.From)
	clear(clone.Rules)
	assert.Equal(t, limitFrom(t, everySetting), limit)
}
