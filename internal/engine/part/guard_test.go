package part

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

// resolvedOf reads settings like "rate=1mbit". After "rule=NAME" they are that rule's.
func resolvedOf(t *testing.T, settings string) policy.Resolved {
	var limit policy.Limit
	set := limit.Set
	for setting := range strings.FieldsSeq(settings) {
		if key, value, _ := strings.Cut(setting, "="); key == "rule" {
			limit.Rules = append(limit.Rules, policy.Rule{Name: value})
			set = limit.Rules[len(limit.Rules)-1].Set
		} else {
			require.NoError(t, set(key, value))
		}
	}
	resolved, err := limit.Resolve(policy.Queueing{Qdisc: policy.FQ})
	require.NoError(t, err)
	return resolved
}

func TestAGuardHoldsOnlyWhatIsSureToApply(t *testing.T) {
	for settings, want := range map[string]struct {
		limits int
		rules  []string
	}{
		"rate=8mbit flow-rate=1mbit quota=1GB/day":                             {3, nil},
		"rate=8mbit rule=a dport=1 rule=b dport=2 exempt=true rule=c dport=3":  {1, []string{"a", "b"}},
		"rule=a dport=1 rate=1mbit rule=b mark=1 rule=c dport=2 rate=1mbit":    {1, []string{"a"}},
		"rate=8mbit flow-rate=1mbit quota=1GB/day rule=a cgroup=x exempt=true": {1, nil},
	} {
		resolved := resolvedOf(t, settings)
		guard := guardLimit(resolved)
		var rules []string
		for _, rule := range guard.Rules {
			rules = append(rules, rule.Name)
		}
		assert.Equal(t, want.limits, countLimits(guard), settings)
		assert.Equal(t, want.rules, rules, settings)
		if rate := guard.Shared.Rate; !rate.IsZero() {
			assert.Equal(t, policy.Police, guard.Shared.Mode)
			assert.Greater(t, guard.Shared.Burst.Tokens(rate), resolved.Shared.Burst.Tokens(rate)+resolved.Shared.Queue.Tokens(rate), settings)
		}
	}
}
