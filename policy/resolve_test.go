package policy_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

var (
	withFQ    = policy.Queueing{Qdisc: policy.FQ}
	withHTB   = policy.Queueing{Qdisc: policy.HTB, Obstacle: "no fq"}
	withOther = policy.Queueing{Obstacle: "the qdisc is cake", Remedy: "remove it"}
)

func planOf(t *testing.T, text string, queueing policy.Queueing) policy.Resolved {
	t.Helper()
	limit := limitFrom(t, text)
	require.NoError(t, limit.Validate(policy.Egress), text)
	resolved, err := limit.Resolve(queueing)
	require.NoError(t, err, text)
	return resolved
}

func TestPlanChoosesEachBucketsMode(t *testing.T) {
	for _, c := range []struct {
		limit     string
		queueing  policy.Queueing
		qdiscKind policy.Qdisc
		modes     []string // of the buckets that are on, with the reason
	}{
		{"", withFQ, policy.NoQdisc, nil},
		{"rate=9pps flow-rate=1mbit", withFQ, policy.FQ, []string{"shape", "shape"}},
		{"mode=leaky flow-rate=1mbit", withFQ, policy.FQ, []string{"leaky"}},
		{"mode=police rate=1mbit", withFQ, policy.NoQdisc, []string{"police"}},
		{"mode=police rate=1mbit", withOther, policy.NoQdisc, []string{"police"}},
		{"rate=1mbit", withOther, policy.NoQdisc, []string{"police: the qdisc is cake"}},
		{"mode=leaky rate=1mbit", withHTB, policy.HTB, []string{"leaky"}},
		{"rate=9mbit flow-rate=1mbit", withHTB, policy.HTB, []string{"shape", "police: no fq, and htb cannot shape each flow"}},
		{"rate=9pps; r dport=1 rate=1mbit", withHTB, policy.HTB, []string{"police: no fq, and htb cannot shape a packet rate", "shape"}},
		{"rate=1mbit burst=60s", withHTB, policy.HTB, []string{"shape"}},
		{"rate=1mbit burst=61s", withHTB, policy.NoQdisc, []string{"police: no fq, and htb cannot hold a burst of over a minute"}},
	} {
		resolved := planOf(t, c.limit, c.queueing)
		var modes []string
		for buckets := range resolved.AllBuckets() {
			for _, bucket := range []policy.ResolvedBucket{buckets.Shared, buckets.Flow} {
				if bucket.Reason != "" {
					modes = append(modes, fmt.Sprintf("%s: %s", bucket.Mode, bucket.Reason))
				} else if bucket.IsOn() {
					modes = append(modes, bucket.Mode.String())
				}
			}
		}
		assert.Equal(t, c.modes, modes, c.limit)
		assert.Equal(t, c.qdiscKind, resolved.Qdisc, c.limit)
	}
}

func TestPlanRefusesWhatTheSiteCannotDo(t *testing.T) {
	for _, c := range []struct {
		limit    string
		queueing policy.Queueing
		want     string
	}{
		{"mode=shape rate=1mbit", withOther, "cannot shape: the qdisc is cake; remove it, or use mode police or auto"},
		{"rate=1mbit queue=1s", withOther, "cannot shape: the qdisc is cake; remove it, or set queue to none"},
		{"rate=1mbit peak=2mbit", withOther, "cannot shape: the qdisc is cake; remove it, or set peak to none"},
		{"mode=leaky rate=9pps", withHTB, "cannot shape: no fq, and htb cannot shape a packet rate; use mode police or auto"},
		{"flow-rate=1mbit flow-queue=1s", withHTB, "cannot shape: no fq, and htb cannot shape each flow; set flow-queue to none"},
		{
			"mode=shape rate=9mbit; a dport=1 flow-rate=1mbit; b dport=2 rate=9pps", withHTB,
			"rule a: cannot shape: no fq, and htb cannot shape each flow; use mode police or auto",
		},
	} {
		_, err := limitFrom(t, c.limit).Resolve(c.queueing)
		assert.EqualError(t, err, c.want, c.limit)
	}
}

func TestPlanFillsInSizesThatSuitTheRate(t *testing.T) {
	for _, rate := range []string{"1kbit", "1mbit", "1tbit", "1pps", "1000Mpps"} {
		bucketOf := func(mode string, queueing policy.Queueing) policy.ResolvedBucket {
			return planOf(t, "rate="+rate+" mode="+mode, queueing).Shared
		}
		police, shape, leaky := bucketOf("police", withFQ), bucketOf("shape", withFQ), bucketOf("leaky", withFQ)
		assert.GreaterOrEqual(t, police.Burst.Duration(police.Rate), 200*time.Millisecond, rate)
		assert.Zero(t, police.LongestWait(), rate)
		assert.Equal(t, police.Burst, bucketOf("auto", withOther).Burst, rate)

		assert.Positive(t, shape.Burst.Tokens(shape.Rate), rate)
		assert.Positive(t, shape.Share.Tokens(shape.Rate), rate)
		assert.Positive(t, shape.LongestWait(), rate)
		assert.LessOrEqual(t, shape.LongestWait(), 2*time.Second, rate)

		assert.Equal(t, policy.ResolvedBucket{Rate: leaky.Rate, Mode: policy.Leaky, Queue: shape.Queue}, leaky, rate)
	}
}

func TestPlanKeepsSizesThatAreGiven(t *testing.T) {
	const text = "rate=8mbit burst=1MB queue=3s peak=32mbit flow-rate=1mbit flow-burst=0 flow-queue=0 observe=true"
	limit, resolved := limitFrom(t, text), planOf(t, text, withFQ)
	for given, planned := range map[policy.Bucket]policy.ResolvedBucket{limit.Shared: resolved.Shared, limit.Flow: resolved.Flow} {
		got := policy.Bucket{Rate: planned.Rate, Burst: planned.Burst, Queue: planned.Queue, Peak: planned.Peak}
		assert.Equal(t, given, got)
		assert.Equal(t, given.Queue, planned.LoneShare)
	}
	assert.Equal(t, 3250*time.Millisecond, resolved.Shared.LongestWait(), "the queue, and the burst at the peak")
	assert.True(t, resolved.Observe)
}

func TestPlannedRulesInherit(t *testing.T) {
	resolved := planOf(t, "flow-rate=1mbit per=src; plain dport=1; rate dport=2 flow-rate=2mbit; per dport=3 per=dst; free dport=4 exempt=true", withFQ)
	var got []string
	for _, rule := range resolved.Rules {
		got = append(got, fmt.Sprint(rule.Name, " ", rule.Flow.Rate.PerSecond, " ", rule.Per, " ", rule.Exempt))
	}
	assert.Equal(t, []string{"plain 0 src false", "rate 2000000 src false", "per 1000000 dst false", "free 0 src true"}, got)
	assert.Len(t, slices.Collect(resolved.AllBuckets()), 5)
	assert.Equal(t, policy.PerFlow, planOf(t, "flow-rate=1mbit", withFQ).Per.Key)
}

func TestPlanWarnsOfAPolicerThatStallsTCP(t *testing.T) {
	assert.Empty(t, planOf(t, "rate=1mbit burst=200ms flow-rate=1mbit", withOther).Warnings())
	assert.Empty(t, planOf(t, "rate=100mbit burst=5kb", withFQ).Warnings())
	warnings := planOf(t, "rate=100mbit burst=5kb; r dport=1 flow-rate=1mbit flow-burst=199ms", withOther).Warnings()
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "burst 5KiB is under 200ms")
	assert.Contains(t, warnings[1], "rule r: flow-burst 199ms is under 200ms")
}

func TestASlowPolicedCgroupGetsABurstForItsSocketsPause(t *testing.T) {
	for _, c := range []struct {
		cgroup   string
		bits     uint64
		queueing policy.Queueing
		want     time.Duration
	}{
		{"a.slice", 2e6, withOther, 500 * time.Millisecond},
		{"a.slice", 3e6, withOther, 250 * time.Millisecond},
		{"a.slice", 2e6, withFQ, 10 * time.Millisecond},
		{"", 2e6, withOther, 250 * time.Millisecond},
	} {
		rule := policy.Rule{Name: "a", Match: policy.Match{Cgroup: c.cgroup}}
		rule.Shared.Rate.PerSecond = c.bits
		resolved, err := policy.Limit{Rules: []policy.Rule{rule}}.Resolve(c.queueing)
		require.NoError(t, err)
		assert.Equal(t, c.want, resolved.Rules[0].Shared.Burst.Duration(rule.Shared.Rate), c)
	}
}
