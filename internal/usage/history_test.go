package usage

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/usage/store"
	_ "github.com/nettb/nettb/loader/sqlite"
	"github.com/nettb/nettb/maps"
)

// simulation saves one counter to a real store, at times of its own.
type simulation struct {
	*testing.T
	*store.Store
	now     maps.Moment
	counter Counter
}

func simulate(t *testing.T, zoneName, start string, resetDay uint8, play func(*simulation)) {
	t.Parallel()
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	wall, err := time.ParseInLocation(time.DateTime, start, zone)
	require.NoError(t, err)
	require.NoError(t, store.Dir(t.TempDir()).Use(func(s *store.Store) error {
		return s.Write(func() error {
			counter := Counter{ID: "1", Series: Series{Target: "eth0", Direction: egress}, ResetDay: resetDay, Began: time.Second}
			play(&simulation{t, s, maps.Moment{Wall: wall, SinceBoot: time.Second}, counter})
			return nil
		})
	}))
}

// pass lets some bytes through in some time, and saves.
func (s *simulation) pass(bytes uint64, within time.Duration) {
	looked := s.now.SinceBoot
	s.now.Wall, s.now.SinceBoot = s.now.Wall.Add(within), looked+within
	s.counter.Count.Bytes, s.counter.Read = s.counter.Count.Bytes+bytes, s.now.SinceBoot
	r, err := newRecorder(s.Store, s.now, s.now.Wall.Location(), looked)
	require.NoError(s, err)
	require.NoError(s, r.enterLimit(s.counter))
	require.NoError(s, r.tidy([]Counter{s.counter}))
}

func asSaved(account, _ string) string { return account }

func (s *simulation) periods(span Span) []Period {
	all, err := limitHistory(s.Store, Query{Span: span, Label: asSaved}, s.now.Wall)
	require.NoError(s, err)
	return all
}

func (s *simulation) bytesBy(span Span) map[string]uint64 {
	found := map[string]uint64{}
	for _, period := range s.periods(span) {
		found[period.Starts.Format("01-02 15:04 -07:00")] = period.Bytes
	}
	return found
}

func TestSummerTimeStarts(t *testing.T) {
	simulate(t, "Europe/Berlin", "2027-03-27 00:00:00", 0, func(s *simulation) {
		s.pass(71_000, 71*time.Hour)
		assert.Equal(t, map[string]uint64{"03-27 00:00 +01:00": 24_000, "03-28 00:00 +01:00": 23_000, "03-29 00:00 +02:00": 24_000}, s.bytesBy(Day))
		assert.Len(t, s.periods(Hour), 71)
	})
}

func TestSummerTimeEndsWithAMonth(t *testing.T) {
	simulate(t, "Europe/Berlin", "2027-10-31 00:00:00", 0, func(s *simulation) {
		for range 26 {
			s.pass(1000, time.Hour)
		}
		assert.Equal(t, map[string]uint64{"10-01 00:00 +02:00": 25_000, "11-01 00:00 +01:00": 1000}, s.bytesBy(Month))
		hours := s.bytesBy(Hour)
		assert.Equal(t, [2]uint64{1000, 1000}, [2]uint64{hours["10-31 02:00 +02:00"], hours["10-31 02:00 +01:00"]})
	})
}

func TestAShortMonthResetsOnItsLastDay(t *testing.T) {
	simulate(t, "Asia/Kathmandu", "2028-01-31 00:00:00", 31, func(s *simulation) {
		s.pass(61_000, 61*day)
		assert.Equal(t, map[string]uint64{"01-31 00:00 +05:45": 29_000, "02-29 00:00 +05:45": 31_000, "03-31 00:00 +05:45": 1000}, s.bytesBy(Month))
	})
}

func TestEverySpanAddsUpWhateverTheClockDoes(t *testing.T) {
	simulate(t, "America/Santiago", "2027-09-03 12:00:00", 5, func(s *simulation) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 100 {
			s.pass(random.Uint64N(1e12), time.Duration(random.Int64N(int64(2*time.Hour))))
		}
		right := s.now.Wall
		for _, wrong := range []time.Time{time.Unix(0, 0).In(right.Location()), right.AddDate(5, 0, 0), right} {
			s.now.Wall = wrong
			s.pass(12345, time.Minute)
		}
		for _, span := range []Span{Hour, Day, Month} {
			var sum uint64
			for _, period := range s.periods(span) {
				sum += period.Bytes
				assert.GreaterOrEqual(t, period.Starts.Year(), 2027)
			}
			assert.Equal(t, s.counter.Count.Bytes, sum, span)
		}
	})
}

func TestOldHoursAndDaysGoAndMonthsStay(t *testing.T) {
	simulate(t, "UTC", "2027-01-01 00:00:00", 0, func(s *simulation) {
		// Traffic in one sample of each hour keeps this quick.
		for range 420 {
			s.pass(0, day-SampleLength)
			s.pass(300, SampleLength)
		}
		assert.Len(t, s.periods(Day), 400)
		assert.Len(t, s.periods(Hour), 14*24)
		months := s.periods(Month)
		require.Len(t, months, 14)
		assert.EqualValues(t, 31*300, months[0].Bytes)
		assert.NotNil(t, months[0].P95)
	})
}

// The capture's percentile is worked out as a provider would, and knows nothing of saves.
func TestThePercentileAgreesWithACapture(t *testing.T) {
	simulate(t, "UTC", "2027-02-28 00:00:00", 0, func(s *simulation) {
		const seconds, save = 24 * 3600, 50
		random, capture := rand.New(rand.NewPCG(3, 4)), make([]uint64, seconds)
		for second := range capture {
			if hour := second / 3600; hour >= 6 {
				capture[second] = random.Uint64N(uint64(hour) * 1e5)
			} else if second == 0 {
				capture[second] = 60
			}
		}
		sum := func(some []uint64) (sum uint64) {
			for _, bytes := range some {
				sum += bytes
			}
			return sum
		}
		var rates []uint64
		for five := range slices.Chunk(capture, 300) {
			rates = append(rates, sum(five)*8/300)
		}
		slices.Sort(rates)
		want := rates[len(rates)-len(rates)*5/100-1]

		for between := range slices.Chunk(capture, save) {
			s.pass(sum(between), save*time.Second)
		}
		assert.Equal(t, &want, s.periods(Month)[0].P95)
		s.pass(1, 2*day)
		require.NoError(t, store.History.Delete(s.Store, "span = ?", sample))
		assert.Equal(t, &want, s.periods(Month)[0].P95, "it outlasts the samples")
	})
}

func TestAWindowGetsItsOwnUse(t *testing.T) {
	now := time.Date(2027, time.March, 20, 12, 0, 0, 0, time.UTC)
	calendar, month, today := maps.NewCalendar(now), maps.Window{Calendar: "month", ResetDay: 1}, maps.Window{Calendar: "day"}
	oneAnHour := func(within interval) (uint64, error) { return uint64(within.to.Sub(within.from).Hours()), nil }
	for _, c := range []struct {
		from, to   maps.Window
		used, want uint64
	}{{month, today, 1500, 12}, {today, month, 12, 19*24 + 12}, {month, maps.Window{Length: 6 * time.Hour}, 1500, 6}, {today, maps.Window{Length: 99 * day}, 12, 12}} {
		count := maps.NewQuotaCount("", c.from, now, calendar).Reading(c.used)
		used, err := ownUse(count, count.In(c.to, now, calendar), time.UTC, oneAnHour)
		require.NoError(t, err)
		assert.Equal(t, c.want, used, "%v to %v", c.from, c.to)
	}
}

func TestAMonthGoesOnUnderANewZoneOrResetDay(t *testing.T) {
	simulate(t, "UTC", "2027-03-20 12:00:00", 15, func(s *simulation) {
		s.pass(3000, SampleLength)
		for i, zone := range []string{"UTC", "Asia/Tokyo", "America/New_York"} {
			location, err := time.LoadLocation(zone)
			require.NoError(t, err)
			s.now.Wall, s.counter.ResetDay = s.now.Wall.In(location), 1
			s.pass(3000, SampleLength)
			months := s.periods(Month)
			require.Len(t, months, 1, zone)
			assert.EqualValues(t, 3000*(i+2), months[0].Bytes, zone)
			assert.Equal(t, new(uint64(80)), months[0].P95, zone)
		}
		s.pass(0, 12*day)
		s.pass(7, SampleLength)
		assert.EqualValues(t, 7, s.bytesBy(Month)["04-01 00:00 -04:00"])
	})
}

func TestAMonthThatOverlapsIsNotPaddedWithZeros(t *testing.T) {
	simulate(t, "UTC", "2027-03-20 12:00:00", 1, func(s *simulation) {
		s.pass(3000, SampleLength)
		s.counter.ResetDay = 15
		s.pass(3000, SampleLength)
		assert.Equal(t, new(uint64(80)), s.periods(Month)[1].P95)
	})
}

func TestPastDaysAndMonthsKeepTheirDatesUnderANewZone(t *testing.T) {
	simulate(t, "Asia/Tokyo", "2027-03-31 20:00:00", 0, func(s *simulation) {
		s.pass(1000, SampleLength)
		s.pass(0, 2*day)
		s.pass(7, SampleLength)
		west := time.FixedZone("west", -8*3600)
		s.now.Wall = s.now.Wall.In(west)
		s.pass(7, SampleLength)
		assert.Equal(t, map[string]uint64{"03-31 00:00 -08:00": 1000, "04-02 00:00 -08:00": 14}, s.bytesBy(Day))
		march := Query{Span: Month, From: maps.Midnight(2027, time.March, 1, west), To: maps.Midnight(2027, time.April, 1, west), Label: asSaved}
		bill, err := limitHistory(s.Store, march, s.now.Wall)
		require.NoError(t, err)
		require.Len(t, bill, 1)
		assert.EqualValues(t, 1000, bill[0].Bytes)
	})
}

func TestAMonthMovesToANewZone(t *testing.T) {
	simulate(t, "UTC", "2027-03-20 12:00:00", 0, func(s *simulation) {
		s.pass(1000, SampleLength)
		s.now.Wall = s.now.Wall.In(time.FixedZone("west", -5*3600))
		s.pass(1000, SampleLength)
		assert.Equal(t, map[string]uint64{"03-01 00:00 -05:00": 2000}, s.bytesBy(Month))
	})
}
