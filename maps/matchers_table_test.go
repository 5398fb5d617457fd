package maps

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

// A matcher that the kernel's tables leave out would match every packet.
func TestEveryMatcherReachesTheKernel(t *testing.T) {
	configWith := func(match policy.Match) Config {
		return Config{Resolved: policy.Resolved{Rules: []policy.ResolvedRule{{Match: match}}}, Rules: []RuleConfig{{Slot: 1}}}
	}
	bare := configWith(policy.Match{})
	for _, key := range policy.Keys(policy.OfMatch) {
		var rule policy.Rule
		require.NoError(t, rule.Set(key.Name, key.Type.Examples[0]))
		config := configWith(rule.Match)
		assert.NotEqual(t, compileMatchers(bare), compileMatchers(config), key.Name)
		assert.NotEqual(t, bare.Variant(), config.Variant(), key.Name)
	}
}
