package maps_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// lookalikes has values for every matcher, chosen to be easy to mistake for each other in print.
var lookalikes = map[string][]string{
	"src": {"10.0.0.0/8", "10.0.0.0/9", "10.0.0.0/9,10.128.0.0/9"}, "dst": {"10.0.0.0/8", "10.0.0.0/9"},
	"proto": {"6", "17", "6,17"}, "sport": {"1,2", "1-2", "12"}, "dport": {"1,2", "1-2", "12"}, "dscp": {"1,2", "12"},
	"src-mac": {"02:00:00:00:00:01", "02:00:00:00:00:02"}, "dst-mac": {"02:00:00:00:00:01", "02:00:00:00:00:02"},
	"mark": {"1", "1/1"}, "cgroup": {"a", "a b", "a [] []", "a/b"}, "from": {"a,b", `"a,b"`, "container:a"},
	"user": {"1,2", "12"}, "when": {"sat,sun", "sat", "mon-fri 09:00-17:00", "09:00-17:00"},
	"site": {"a b", "a,b", `"a,b"`, `"a, b"`, `a" "b`, `"""a"""`, `"none"`, "none,a", "7", "007", "+7", "null", "a]", "true"},
}

// A change that the record, a config file or the variant cannot see never reaches the kernel.
func TestEveryChangeOfAMatcherIsSeenEverywhere(t *testing.T) {
	require.Len(t, lookalikes, reflect.TypeFor[policy.Match]().NumField(), "a matcher has no values here")
	var keys []string
	for _, key := range policy.RuleKeys() {
		if lookalikes[key] != nil {
			keys = append(keys, key)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		rule := policy.Rule{Name: "r", Exempt: true}
		for _, key := range keys {
			require.NoError(t, rule.Set(key, rapid.SampledFrom(lookalikes[key]).Draw(t, key)))
		}
		key, byVariant := rapid.SampledFrom(keys).Draw(t, "changed"), map[string]policy.Limit{}
		for _, value := range lookalikes[key] {
			require.NoError(t, rule.Set(key, value))
			limit := policy.Limit{Subscribers: policy.Subscribers{File: "/a.csv"}, Rules: []policy.Rule{rule}}
			for _, other := range byVariant {
				require.False(t, limit.Equal(other))
			}
			variant := configAfter(t, maps.Config{}, limit).Variant()
			require.NotContains(t, byVariant, variant, "%s %s", key, value)
			byVariant[variant] = limit
			requireReadsBack(t, limit)
		}
	})
}

func requireReadsBack(t *rapid.T, limit policy.Limit) {
	var stored policy.Limit
	record, err := json.Marshal(limit)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(record, &stored))
	require.Equal(t, limit, stored)

	typed := policy.Rule{Name: limit.Rules[0].Name}
	for _, setting := range limit.Rules[0].Settings() {
		require.NoError(t, typed.Set(setting.Key, strings.Join(setting.Values, ",")))
	}
	require.Equal(t, limit.Rules[0], typed)

	var asYAML, asJSON bytes.Buffer
	entries := []config.Entry{{Target: policy.Target{Interface: "eth0"}, Limit: limit}}
	require.NoError(t, config.Write(&asYAML, entries))
	require.NoError(t, config.WriteJSON(&asJSON, entries))
	for _, text := range []bytes.Buffer{asYAML, asJSON} {
		file, err := config.Parse("exported", text.Bytes())
		require.NoError(t, err)
		require.Equal(t, limit, file.Entries[0].Limit)
	}
}
