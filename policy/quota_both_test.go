package policy

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// limitFrom reads "KEY=VALUE ...; RULE KEY=VALUE ...".
func limitFrom(t *testing.T, text string) (limit Limit) {
	set := limit.Set
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, ";", "")) {
		if key, value, isSetting := strings.Cut(word, "="); isSetting {
			require.NoError(t, set(key, value))
		} else {
			limit.Rules = append(limit.Rules, Rule{Name: word})
			set = limit.Rules[len(limit.Rules)-1].Set
		}
	}
	return limit
}

func TestTheAnswersToASiteNeedSubscribers(t *testing.T) {
	const both = " quota=1GB/day quota-both=true"
	leader := limitFrom(t, "subscribers=/a.csv"+both+"; staff site=office exempt=true; ssh sport=22 exempt=true")
	follower := Follower(leader)
	require.NoError(t, FollowQuotas(&follower, Limit{}, leader))
	assert.Equal(t, limitFrom(t, both+"; ssh dport=22 exempt=true"), follower)
	assert.Equal(t, []string{"staff"}, ExemptOneWay(leader, follower))

	bySite, byPort := limitFrom(t, "subscribers=/a.csv; r site=a"+both), limitFrom(t, "; r dport=1"+both)
	other := limitFrom(t, "subscribers=/a.csv")
	require.NoError(t, FollowQuotas(&other, Limit{}, bySite))
	assert.Equal(t, bySite, other)
	const reason = "the other direction has no subscribers"
	assert.ErrorContains(t, FollowQuotas(new(Follower(bySite)), Limit{}, bySite), reason)
	assert.ErrorContains(t, FollowQuotas(new(limitFrom(t, "; r sport=1"+both)), byPort, bySite), reason)
}

func TestTheOtherDirectionFollowsAQuotaOfBoth(t *testing.T) {
	const day, week = " quota=1GB/day quota-both=true", " quota=1GB/week quota-both=true"
	for _, c := range []struct{ before, after, other, want string }{
		{"", day, "rate=1mbit", "rate=1mbit" + day},
		{day, week, day, week},
		{"quota=1GB/day", day, "quota=1GB/day", day},
		{day, "quota=1GB/day", "rate=1mbit" + day, "rate=1mbit"},
		{"", "; r dport=80 rate=1mbit" + day, "", "; r sport=80" + day},
		{"; r dport=80" + day, "; r dport=81" + day, "; r sport=80" + day, "; r sport=81" + day},
		{"", "; r mark=1" + day, "; r sport=9", "; r sport=9" + day},
		{"; r dport=80" + day, "", "; r sport=80" + day + "; s sport=1", "; s sport=1"},
	} {
		other := limitFrom(t, c.other)
		require.NoError(t, FollowQuotas(&other, limitFrom(t, c.before), limitFrom(t, c.after)))
		assert.Equal(t, limitFrom(t, c.want), other, "%+v", c)
	}
	assert.ErrorContains(t, FollowQuotas(new(limitFrom(t, "quota=2GB/day")), Limit{}, limitFrom(t, day)), "meets another quota")
	assert.ErrorContains(t, FollowQuotas(new(Limit), Limit{}, limitFrom(t, "; r mark=1"+day)), "cannot tell the answers")
}

func TestAQuotaOfBothThatIsOutOfStepFollowsAgain(t *testing.T) {
	quotaOf := func(allowance string) (limit Limit) {
		require.NoError(t, errors.Join(limit.Set("quota", allowance), limit.Set("quota-both", "true")))
		return limit
	}
	behind := quotaOf("1GB/day")
	require.NoError(t, FollowQuotas(&behind, quotaOf("2GB/day"), quotaOf("2GB/day")))
	assert.Equal(t, quotaOf("2GB/day"), behind)
}
