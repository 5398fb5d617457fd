package policy

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func scheduleOf(t *testing.T, values ...string) Rule {
	t.Helper()
	var rule Rule
	require.NoError(t, rule.Set("when", values...))
	return rule
}

func TestAScheduleReadsBackInItsUsualSpelling(t *testing.T) {
	for typed, want := range map[string]string{
		"22:00-7:00": "22:00-07:00", "Monday - Fri  09:00-17:00:30": "mon-fri 09:00-17:00:30", "sat,sun": "sat,sun", "tue-mon": "mon-sun",
		"fri-mon 22:00-00:00": "fri-mon 22:00-24:00", "sat,sun 10:00-12:00": "sat 10:00-12:00,sun 10:00-12:00",
		"sat|sun 10:00-12:00": "sun 10:00-12:00,sat", "sat 00:00-24:00,sun 10:00-12:00": "sun 10:00-12:00,sat", "sun,22:00-07:00": "22:00-07:00,sun",
	} {
		rule := scheduleOf(t, strings.Split(typed, "|")...)
		assert.Equal(t, want, strings.Join(rule.Matchers()[0].Values, ","), typed)
		assert.Equal(t, rule, scheduleOf(t, want), typed)
	}
	for _, typed := range []string{"22-7", "22:00", "25:00-01:00", "24:00-01:00", "10:60-11:00", "mo", "weekend", "10:00-10:00", "10:00-11:00 mon", ","} {
		assert.Error(t, new(Rule).Set("when", typed), typed)
	}
}

func TestAScheduleKnowsItsNextChange(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for _, c := range []struct {
		when, now string
		holds     bool
		next      string
	}{
		{"fri 22:00-07:00", "2027-01-02T06:59:59+01:00", true, "2027-01-02T07:00:00+01:00"},
		{"fri 22:00-07:00", "2027-01-01T06:00:00+01:00", false, "2027-01-01T22:00:00+01:00"},
		{"sun 22:00-07:00", "2027-01-04T01:00:00+01:00", true, "2027-01-04T07:00:00+01:00"},
		{"sat,sun", "2027-01-02T12:00:00+01:00", true, "2027-01-04T00:00:00+01:00"},
		{"22:00-07:00", "2027-03-27T23:00:00+01:00", true, "2027-03-28T07:00:00+02:00"},
		{"02:30-04:00", "2027-03-28T01:00:00+01:00", false, "2027-03-28T03:00:00+02:00"},
		{"sun 02:10-02:20", "2027-03-22T01:00:00+01:00", false, "2027-04-04T02:10:00+02:00"},
		{"01:00-02:30", "2027-10-31T02:40:00+02:00", false, "2027-10-31T02:00:00+01:00"},
		{"mon-sun", "2027-01-01T00:00:00+01:00", true, "0001-01-01T00:00:00Z"},
	} {
		now, err := time.Parse(time.RFC3339, c.now)
		require.NoError(t, err)
		schedule := Schedule(scheduleOf(t, c.when).When)
		assert.Equal(t, c.holds, schedule.Holds(now.In(berlin)), c)
		assert.Equal(t, c.next, schedule.NextChange(now.In(berlin)).Format(time.RFC3339), c)
	}
}
