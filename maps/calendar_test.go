package maps_test

import (
	"testing"
	"time"
	_ "time/tzdata" // a guest has no zones

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
)

func dateOf(t *testing.T, text string) time.Time {
	t.Helper()
	date, err := time.Parse("2006-01-02 15:04 -07", text)
	require.NoError(t, err)
	return date
}

func (r *quotaRig) spendAll() int { return r.drain(frameOf(udp4), 100) }

func TestWindowsFollowTheCalendar(t *testing.T) {
	for name, c := range map[string]struct {
		limit, zone, start string
		resets             []string
	}{
		"month ends": {"3p/month", "UTC", "2026-12-31 23:59 +00",
			[]string{"2027-01-01 00:00 +00", "2027-02-01 00:00 +00", "2027-03-01 00:00 +00"}},
		"reset-day 31": {"3p/month, reset-day: 31", "UTC", "2027-01-30 12:00 +00",
			[]string{"2027-01-31 00:00 +00", "2027-02-28 00:00 +00", "2027-03-31 00:00 +00", "2027-04-30 00:00 +00", "2027-05-31 00:00 +00"}},
		"reset-day 30 in a leap year": {"3p/month, reset-day: 30", "Asia/Tokyo", "2028-01-30 00:00 +09",
			[]string{"2028-02-29 00:00 +09", "2028-03-30 00:00 +09"}},
		"years": {"3p/year", "Pacific/Kiritimati", "2026-12-31 23:59 +14",
			[]string{"2027-01-01 00:00 +14", "2028-01-01 00:00 +14", "2029-01-01 00:00 +14", "2030-01-01 00:00 +14"}},
		"years in the west": {"3p/year", "Pacific/Honolulu", "2027-06-10 12:00 -10", []string{"2028-01-01 00:00 -10"}},
		"a leap day":        {"3p/day", "UTC", "2028-02-28 08:00 +00", []string{"2028-02-29 00:00 +00", "2028-03-01 00:00 +00"}},
		"weeks":             {"3p/week", "America/New_York", "2027-03-07 23:00 -05", []string{"2027-03-08 00:00 -05", "2027-03-15 00:00 -04"}},
		"to summer time": {"3p/day", "Europe/Berlin", "2027-03-27 12:00 +01",
			[]string{"2027-03-28 00:00 +01", "2027-03-29 00:00 +02", "2027-03-30 00:00 +02"}},
		"from summer time":  {"3p/day", "Europe/Berlin", "2027-10-30 12:00 +02", []string{"2027-10-31 00:00 +02", "2027-11-01 00:00 +01"}},
		"the longest month": {"3p/month", "Europe/Berlin", "2027-09-30 12:00 +02", []string{"2027-10-01 00:00 +02", "2027-11-01 00:00 +01"}},
		"no midnight":       {"3p/day", "America/Havana", "2023-03-11 12:00 -05", []string{"2023-03-12 01:00 -04", "2023-03-13 00:00 -04"}},
		"two midnights":     {"3p/day", "America/Havana", "2023-11-04 12:00 -04", []string{"2023-11-05 00:00 -04", "2023-11-06 00:00 -05"}},
		"24h is no day":     {"3p/24h", "Europe/Berlin", "2027-03-27 12:00 +01", []string{"2027-03-28 13:00 +02"}},
	} {
		t.Run(name, func(t *testing.T) {
			zone, err := time.LoadLocation(c.zone)
			require.NoError(t, err)
			r := newQuotaRig(t, "quota: "+c.limit, dateOf(t, c.start).In(zone))
			require.Equal(t, 3, r.spendAll())
			for _, text := range c.resets {
				reset := dateOf(t, text)
				assert.Equal(t, reset.UTC(), r.count(0).Resets(3).UTC())
				r.waitUntil(reset.Add(-1))
				assert.Zero(t, r.spendAll(), "just before %s", text)
				r.now++
				assert.Zero(t, r.count(0).Used(), "a reading needs no packet to turn the window")
				assert.Equal(t, 3, r.spendAll(), "at %s", text)
			}
		})
	}
}

func TestASteppedWallClock(t *testing.T) {
	r := newQuotaRig(t, "quota: 3p/month", someDay)
	require.Equal(t, 3, r.spendAll())
	for _, step := range []struct {
		to     string
		passes int
	}{
		{"2027-03-31 23:00 +00", 0},
		{"2027-03-01 00:00 +00", 0},
		{"2027-02-28 23:59 +00", 0},
		{"1970-01-01 00:01 +00", 0},
		{"2027-03-10 12:00 +00", 0}, // the return is no new month
		{"2027-04-01 00:00 +00", 3},
		{"2027-03-31 23:59 +00", 0},
		{"2027-04-01 00:01 +00", 0}, // nor is the same one again
		{"2027-07-15 00:00 +00", 3},
	} {
		r.stepClock(dateOf(t, step.to))
		assert.EqualValues(t, 3-step.passes, r.count(0).Used(), step.to)
		assert.Equal(t, step.passes, r.spendAll(), step.to)
	}
	assert.Equal(t, dateOf(t, "2027-08-01 00:00 +00").UTC(), r.count(0).Ends.UTC())

	for _, limit := range []string{"quota: 3p/6h", "quota: 3p/day, window: sliding"} {
		r = newQuotaRig(t, limit, someDay)
		require.Equal(t, 3, r.spendAll())
		for _, years := range []int{1, -1} {
			r.stepClock(someDay.AddDate(years, 0, 0))
			assert.Zero(t, r.spendAll(), "a length of time does not go by the wall clock")
		}
	}
}

func TestAClockThatIsAheadForAMoment(t *testing.T) {
	for _, ahead := range []string{"2027-04-02 00:00 +00", "2031-01-01 00:00 +00"} {
		r := newQuotaRig(t, "quota: 10p/month", someDay)
		spend := func(packets int) {
			for range packets {
				verdict, err := r.Offer(maps.Packet{Time: r.now, Frame: frameOf(udp4)})
				require.NoError(t, err)
				require.False(t, verdict.Dropped)
			}
		}
		spend(6)
		r.stepClock(dateOf(t, ahead))
		spend(1)
		assert.EqualValues(t, 1, r.count(0).Used(), ahead)
		r.stepClock(someDay.Add(time.Minute))
		assert.EqualValues(t, 7, r.count(0).Used(), ahead)
		assert.Equal(t, 3, r.spendAll(), ahead)
		r.waitUntil(dateOf(t, "2027-04-03 00:00 +00"))
		assert.GreaterOrEqual(t, r.spendAll(), 9, "the next month is not charged with this one")
	}
}

// Both clocks that windows follow run on during a suspend. While the machine is off only the wall
// clock does, and the count waits in the store.
func TestTimeAsleepOrOffCounts(t *testing.T) {
	for _, c := range []struct {
		limit  string
		away   time.Duration
		passes int
		resets string
	}{
		{"3p/month", 20 * 24 * time.Hour, 0, "2027-04-01 00:00 +00"},
		{"3p/month", 22 * 24 * time.Hour, 3, "2027-05-01 00:00 +00"},
		{"3p/month, reset-day: 31", 342 * 24 * time.Hour, 3, "2028-02-29 00:00 +00"},
		{"3p/6h", 5 * time.Hour, 0, "2027-03-10 18:00 +00"},
		{"3p/6h", 13 * time.Hour, 3, "2027-03-11 06:00 +00"},
		{"3p/31h, window: sliding", 31 * time.Hour, 0, "2027-03-11 20:00 +00"},
		{"3p/31h, window: sliding", 32 * time.Hour, 3, "2027-03-13 04:00 +00"},
	} {
		slept := newQuotaRig(t, "quota: "+c.limit, someDay)
		require.Equal(t, 3, slept.spendAll())
		saved := slept.count(0)
		slept.now += c.away

		booted := newQuotaRig(t, "quota: "+c.limit, someDay.Add(c.away))
		restored := saved.At(booted.wall(), booted.common().Calendar)
		require.NoError(t, booted.QuotaTable.Put(restored, maps.SimulatedMoment(booted.now, booted.wall())))

		for _, r := range []*quotaRig{slept, booted} {
			assert.Equal(t, c.passes, r.spendAll(), "%s after %s", c.limit, c.away)
			assert.Equal(t, dateOf(t, c.resets).UTC(), r.count(0).Resets(3).UTC(), "%s after %s", c.limit, c.away)
		}
	}
}

func TestABootWithNoDateKeepsWhatWasUsed(t *testing.T) {
	before := newQuotaRig(t, "quota: 3p/month", someDay)
	require.Equal(t, 3, before.spendAll())
	r := newQuotaRig(t, "quota: 3p/month", someDay)
	r.stepClock(time.Unix(20, 0))
	require.NoError(t, r.QuotaTable.Put(before.count(0).At(r.wall(), r.common().Calendar), maps.SimulatedMoment(r.now, r.wall())))
	assert.Zero(t, r.spendAll())
	r.stepClock(someDay.Add(time.Hour))
	assert.Zero(t, r.spendAll())
	r.waitUntil(dateOf(t, "2027-04-01 00:00 +00"))
	assert.Equal(t, 3, r.spendAll())
}

func TestASecondBootWithNoDateKeepsItToo(t *testing.T) {
	calendar := maps.NewCalendar(someDay)
	count := maps.NewQuotaCount("", maps.Window{Calendar: "month", ResetDay: 1}, someDay, calendar).Reading(3)
	for _, now := range []time.Time{time.Unix(20, 0), time.Unix(19, 0), someDay} {
		count = count.At(now, calendar)
	}
	assert.EqualValues(t, 3, count.Used())
}
