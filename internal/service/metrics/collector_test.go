package metrics

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func TestTheLiveLimitOfANameIsExported(t *testing.T) {
	pod := policy.Target{Kind: policy.Pod, Owner: "shop/db-0"}
	old, live := loader.Status{ID: "old", Target: pod, State: loader.Broken}, loader.Status{ID: "new", Target: pod, State: loader.Enforced}
	for _, limits := range [][]loader.Status{{old, live}, {live, old}} {
		assert.Equal(t, map[name]loader.Status{{"pod:shop/db-0", "egress"}: live}, onePerName(limits))
	}
	assert.NotEqual(t, labelValue("a\xfe"), labelValue("a\xff"))
	assert.NotEqual(t, labelValue(`a\xff`), labelValue("a\xff"))
}

func TestTheRemainderIsACounter(t *testing.T) {
	passed := func(packets uint64) maps.Counters { return maps.Counters{Passed: maps.Count{Packets: packets}} }
	var rest remainder
	for _, step := range []struct {
		what              string
		total, rule, want uint64
	}{
		{"a difference", 100, 60, 40},
		{"the rule's packets came between the reads", 150, 115, 40},
		{"more of both", 200, 150, 50},
		{"the rule is removed", 210, 0, 60},
		{"the rule is back", 230, 15, 65},
		{"the limit is made anew", 10, 4, 6},
	} {
		stats := loader.Stats{Counters: passed(step.total)}
		if step.rule > 0 {
			stats.Rules = []loader.RuleStats{{Name: "web", Counters: passed(step.rule)}}
		}
		assert.Equal(t, passed(step.want), rest.update(stats), step.what)
	}
}
