package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestAnEarlyLimitLeavesOutTheRulesBelowOneBySite(t *testing.T) {
	rule := func(name string, settings ...string) policy.Rule {
		made := policy.Rule{Name: name}
		for i := 0; i < len(settings); i += 2 {
			require.NoError(t, made.Set(settings[i], settings[i+1]))
		}
		return made
	}
	limit := policy.Limit{Rules: []policy.Rule{
		rule("tower", "site", "east", "rate", "10mbit"),
		rule("web", "parent", "tower", "rate", "50%"),
		rule("secure", "parent", "web", "dport", "443", "rate", "50%"),
		rule("kids", "quota", "1GB/month"),
		rule("tablet", "parent", "kids", "dport", "1", "rate", "1mbit"),
	}}
	early := withoutUsage(limit)
	require.NoError(t, early.Validate(policy.Egress))
	assert.Equal(t, []policy.Rule{rule("kids"), limit.Rules[4]}, early.Rules)
}
