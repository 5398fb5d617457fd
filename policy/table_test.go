package policy_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

// unsetFields names the fields of a struct, and of those within it, that are zero.
func unsetFields(v reflect.Value, path string) (names []string) {
	_, isOneValue := v.Interface().(interface{ MarshalText() ([]byte, error) })
	if v.Kind() != reflect.Struct || isOneValue {
		if v.IsZero() {
			return []string{path}
		}
		return nil
	}
	for field, value := range v.Fields() {
		names = append(names, unsetFields(value, strings.TrimPrefix(path+"."+field.Name, "."))...)
	}
	return names
}

func TestEveryFieldHasAKeyInTheTable(t *testing.T) {
	var limit policy.Limit
	var rule policy.Rule
	for _, key := range policy.LimitKeys() {
		require.NoError(t, limit.Set(key, policy.KeyNamed(key).Type.Examples[0]), key)
	}
	for _, key := range policy.RuleKeys() {
		require.NoError(t, rule.Set(key, policy.KeyNamed(key).Type.Examples[0]), key)
	}
	assert.Equal(t, []string{"Buckets.Flow.Peak", "Buckets.Quota.Free", "Probes.IsOff", "Rules"}, unsetFields(reflect.ValueOf(limit), ""))
	assert.Equal(t, []string{"Name", "Buckets.Flow.Peak", "Joins"}, unsetFields(reflect.ValueOf(rule), ""))
}

// limitWith has one rule, and the key where it belongs.
func limitWith(t *testing.T, key policy.Key, text string) policy.Limit {
	limit := policy.Limit{Rules: []policy.Rule{{Name: "a"}}}
	if key.Of == policy.OfTarget {
		require.NoError(t, limit.Set(key.Name, text), key.Name)
	} else {
		require.NoError(t, limit.Rules[0].Set(key.Name, text), key.Name)
	}
	return limit
}

func TestEveryKeyTakesItsExamplesAndMakesADifference(t *testing.T) {
	for _, key := range policy.Keys(policy.OfEither | policy.OfMatch) {
		for _, text := range slices.Concat(key.Type.Examples, key.Type.Words) {
			assert.Regexp(t, "^("+key.Type.Pattern+")", text, key.Name)
			limitWith(t, key, text)
		}
		limit := limitWith(t, key, key.Type.Examples[0])
		assert.True(t, limit.Equal(limit.Clone()), key.Name)
		assert.False(t, limit.Equal(limitWith(t, key, "none")), key.Name)
		assert.Equal(t, key.Type.IsSwitch, !strings.Contains(key.Help, "`"), key.Name)
	}
}

func TestEveryMatcherIsKnownToAnswersAndToHiddenRules(t *testing.T) {
	matchers := policy.Keys(policy.OfMatch)
	for _, key := range matchers {
		if key.Answer != "" {
			assert.Equal(t, key.Name, policy.KeyNamed(key.Answer).Answer)
		}
		first := limitWith(t, key, key.Type.Examples[0]).Rules[0]
		for _, other := range matchers {
			second := limitWith(t, other, other.Type.Examples[0]).Rules[0]
			second.Name = "b"
			isHidden := len(policy.Limit{Rules: []policy.Rule{first, second}}.Hidden()) > 0
			assert.Equal(t, key.Name == other.Name, isHidden, "%s before %s", key.Name, other.Name)
		}
	}
}
