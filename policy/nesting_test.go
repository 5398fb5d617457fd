package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestTreesThatCannotHoldAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"; a parent=b":                         "rule a: parent b is no rule of this limit",
		"; a parent=a":                         "rule a: parent a makes a cycle, a in a",
		"; x parent=a; a parent=b; b parent=a": "makes a cycle",
		"; a; b parent=a; c parent=b; d parent=c; e parent=d; f parent=e; g parent=f": "rule g: parent f makes more than 6 levels",
		"; a dport=1 exempt=true; b parent=a":                                         "rule b: parent a is exempt",
		"; a free=true; b parent=a":                                                   "rule a: free would not hold for the rules below",
		"; a rate=1mbit peak=2mbit; b parent=a":                                       "rule a: peak 2mbit cannot hold for a parent",
		"; a rate=50%":                                                                "rule a: rate 50% has no rate above it",
		"rate=50%":                                                                    "only a rule's can be a percentage",
		"; a rate=4mbit; b parent=a min-rate=75%; c parent=a min-rate=2mbit":          "rule c: min-rate 2mbit brings the guarantees to 5mbit, which is more than rule a's rate 4mbit",
		"rate=4mbit; a; b parent=a min-rate=3mbit; c min-rate=2mbit":                  "rule c: min-rate 2mbit brings the guarantees to 5mbit, which is more than the target's",
		"; a; b parent=a weight=2":                                                    "rule b: weight 2 divides the target's rate, and the target has none",
		"sites=/s.csv":                                                                "has no subscribers to hold",
	} {
		assert.ErrorContains(t, limitFrom(t, text).Validate(policy.Egress), want, text)
	}
}

func TestAChildTakesAfterItsParent(t *testing.T) {
	limit := limitFrom(t, "rate=80mbit flow-rate=9mbit; c parent=b rate=12.5% min-rate=1% per=src; b parent=a; a rate=50% flow-rate=2mbit share-by=dst")
	require.NoError(t, limit.Validate(policy.Egress))
	resolved, err := limit.Resolve(policy.Queueing{Qdisc: policy.FQ})
	require.NoError(t, err)
	child := resolved.Rules[0]
	assert.Equal(t, "5mbit 2mbit dst", child.Shared.Rate.String()+" "+child.Flow.Rate.String()+" "+child.ShareBy.String())
	for _, rule := range resolved.Rules {
		assert.Equal(t, "400kbit", rule.Share.MinRate.String(), "%s is sure of what is below it", rule.Name)
	}
	assert.Empty(t, limit.Hidden())
}
