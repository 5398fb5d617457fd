package cli

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/policy"
)

func TestEverySettingHasAFlagInTheOrderOfApplying(t *testing.T) {
	var flags []string
	for _, setting := range settingFlags {
		flags = append(flags, setting.key)
	}
	assert.Equal(t, policy.LimitKeys(), flags[:len(policy.LimitKeys())])
	assert.ElementsMatch(t, slices.Compact(slices.Sorted(slices.Values(append(policy.LimitKeys(), policy.RuleKeys()...)))), flags)
}
