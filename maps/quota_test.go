package maps_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/maps"
)

// A quotaRig is a rig with a wall clock, which runs with its time until it is stepped.
type quotaRig struct {
	*rig
	offset time.Duration
}

func newQuotaRig(t tester, limit string, wall time.Time, options ...option) *quotaRig {
	t.Helper()
	r := &quotaRig{rig: newRig(t, limit, options...)}
	start := maps.SimulatedMoment(r.now, wall)
	r.offset = start.WallOffset
	require.NoError(t, r.QuotaTable.StartQuotas(r.config, start))
	return r
}

func (r *quotaRig) wall() time.Time { return time.Unix(0, int64(r.now+r.offset)) }

func (r *quotaRig) waitUntil(wall time.Time) { r.now += wall.Sub(r.wall()) }

func (r *quotaRig) common() maps.Common {
	common, err := r.QuotaTable.Common()
	require.NoError(r.t, err)
	return common
}

func (r *quotaRig) stepClock(to time.Time) {
	common := r.common()
	r.offset += to.Sub(r.wall())
	common.WallOffset = r.offset
	require.NoError(r.t, r.QuotaTable.SetCommon(common))
}

// count reads a quota as a command would: the target's first, and then the rules'.
func (r *quotaRig) count(index int) maps.QuotaCount {
	count, err := r.QuotaTable.Count(r.config.Quotas()[index].Name, maps.SimulatedMoment(r.now, r.wall()))
	require.NoError(r.t, err)
	if count.Window.Calendar == "" {
		return count.At(r.wall(), nil)
	}
	return count.At(r.wall(), r.common().Calendar)
}

func newQuotaTable(t *testing.T) *maps.QuotaTable {
	table, err := maps.NewQuotaTable()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, table.Close()) })
	return table
}

var someDay = time.Date(2027, time.March, 10, 12, 0, 0, 0, time.UTC)

func TestAQuotaPassesItsAmountInEachWindow(t *testing.T) {
	for _, limit := range []string{"quota: 10kB/1h", "quota: 10p/1h", "quota: 9001B/1h, rate: 100gbit, mode: police"} {
		r := newQuotaRig(t, limit, someDay, withLeases)
		assert.Equal(t, 10, r.drain(frameOf(udp4), 1000), limit)
		assert.True(t, r.passes(arp, 42), "the link stays up")
		r.now += time.Hour - 1
		assert.Zero(t, r.drain(frameOf(udp6), 1000), limit)
		r.now += 1 + 90*time.Minute
		assert.Equal(t, 10, r.drain(frameOf(udp4), 1000), "a window that is left out is not saved up")
		assert.Equal(t, someDay.Add(3*time.Hour).UnixNano(), r.count(0).Ends.UnixNano(), "windows keep their rhythm")
	}
}

func TestOnlyWhatPassesIsSpent(t *testing.T) {
	r := newQuotaRig(t, `mode: police, rate: 8kbit, burst: 6kB, quota: 8kB/day,
		rules: [{name: free, dport: 1, exempt: true}, {name: own, dport: 2, quota: 2kB/day}]`, someDay)
	assert.Equal(t, 2, r.drain(toPort(2), 1000), "by the rule's quota")
	assert.Equal(t, 4, r.drain(toPort(3), 1000), "by the rate")
	assert.EqualValues(t, 6000, r.count(0).Used())
	r.now += time.Minute
	assert.Equal(t, 2, r.drain(toPort(3), 1000), "by the target's quota")
	assert.True(t, r.passes(toPort(1), 1000))
	assert.EqualValues(t, 8000, r.count(0).Used())
	assert.EqualValues(t, 2000, r.count(1).Used())
}

func TestCountingAndObservingHoldNothing(t *testing.T) {
	for limit, wouldDrop := range map[string]int{"over-quota: count": 0, "observe: true": 3} {
		r := newQuotaRig(t, "quota: 2kB/day, "+limit, someDay)
		for range 5 {
			assert.True(t, r.passes(frameOf(udp4), 1000))
		}
		assert.EqualValues(t, 5000, r.count(0).Used())
		assert.Equal(t, countOf(wouldDrop, 1000), r.total().WouldDrop)
	}
}

func TestBeyondAQuotaTrafficSlowsUntilTheNextWindow(t *testing.T) {
	const slow, quota = 1e6, "quota: 500kB/1min, over-quota: 1mbit"
	for _, limit := range []string{
		quota,
		"mode: police, " + quota,
		"rate: 20mbit, " + quota,
		"rate: 20mbit, rules: [{name: r, proto: udp, " + quota + "}]",
		"rate: 20mbit, " + quota + ", rules: [{name: r, proto: udp, rate: 8mbit}]",
		"rate: 20mbit, " + quota + ", rules: [{name: r, proto: udp, min-rate: 10mbit}]",
	} {
		t.Run(limit, func(t *testing.T) {
			r := newQuotaRig(t, limit, someDay)
			for range 2 {
				outcomes := r.flood(6*time.Second, steady(frameOf(udp4), 1500, 4e6))[0]
				assert.InEpsilon(t, 4e6, rateOut(outcomes, 0, 900*time.Millisecond), 0.01)
				assert.InEpsilon(t, slow, rateOut(outcomes, 3*time.Second, 6*time.Second), 0.01)
				r.now += time.Minute
			}
			assert.Equal(t, r.config.Resolved.Qdisc != "", r.total().Delayed.Packets > 0)
		})
	}
}

func TestSharesDivideTheRateBeyondAQuota(t *testing.T) {
	r := newQuotaRig(t, "rate: 100mbit, quota: 1kB/1h, over-quota: 4mbit, rules: [{name: r, dport: 1, weight: 3}]", someDay)
	outcomes := r.flood(3*time.Second, steady(toPort(1), 1500, 6e6), steady(toPort(2), 1500, 6e6))
	assert.InEpsilon(t, 3e6, rateOut(outcomes[0], time.Second, 3*time.Second), 0.1)
	assert.InEpsilon(t, 1e6, rateOut(outcomes[1], time.Second, 3*time.Second), 0.1)
}

func TestASlidingWindowKeepsItsBoundForAnyArrivals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		period := rapid.SampledFrom([]time.Duration{time.Millisecond, time.Second, 7 * time.Second, 720 * time.Hour}).Draw(t, "period")
		amount := rapid.IntRange(1, 20_000).Draw(t, "amount")
		r := newQuotaRig(t, fmt.Sprintf("window: sliding, quota: %dB/%dms", amount, period.Milliseconds()), someDay)
		var passed []outcome
		within := func(span time.Duration) (bytes int) {
			for _, o := range passed {
				if r.now-o.at <= span {
					bytes += o.length
				}
			}
			return bytes
		}
		gaps := rapid.SampledFrom([]time.Duration{0, period / 100, period / 100, period / 10, period / 10, period / 2, 2 * period})
		for range 100 {
			r.now += time.Duration(rapid.Int64Range(0, int64(gaps.Draw(t, "pace"))).Draw(t, "gap"))
			length, read := rapid.IntRange(60, 1500).Draw(t, "length"), r.count(0)
			passes := r.passes(frameOf(udp4), length)
			require.Equal(t, read.Used() < uint64(amount), passes, "a reading says what the program does")
			if passes {
				require.Less(t, within(period), amount, "one packet beyond the amount, at most")
				passed = append(passed, outcome{at: r.now, length: length})
			} else {
				require.GreaterOrEqual(t, within(period+period/30), amount, "use comes back at most 1/30 late")
			}
		}
	})
}

func TestASlidingWindowSaysWhenTrafficPassesAgain(t *testing.T) {
	r := newQuotaRig(t, "window: sliding, quota: 3kB/1h", someDay)
	for _, length := range []int{100, 1500, 1500} {
		require.True(t, r.passes(frameOf(udp4), length))
		r.now += 10 * time.Minute
	}
	resets := r.count(0).Resets(3000)
	assert.WithinRange(t, resets, someDay.Add(70*time.Minute), someDay.Add(72*time.Minute), "the first packet frees too little")
	r.waitUntil(resets.Add(-1))
	assert.False(t, r.passes(frameOf(udp4), 100))
	r.now++
	assert.True(t, r.passes(frameOf(udp4), 100))
}

func TestAllCPUsAtOnceOverdrawAQuotaByAPacketEach(t *testing.T) {
	const length = 1000
	cpus, packets := runtime.NumCPU(), scaled(200_000, 10_000)
	frame := append(frameOf(udp4), make([]byte, length)...)[:length]
	table := newQuotaTable(t)
	config := configOf(t, fmt.Sprintf("quota: %dB/1h", packets*length), withLeases, func(c *maps.Config) { c.QuotaTable = table })
	require.NoError(t, table.StartQuotas(config, maps.ThisMoment()))
	set, program := load(t, config)
	var senders errgroup.Group
	for range cpus {
		senders.Go(func() (err error) {
			for i := 0; i <= packets/100 && err == nil; i++ {
				_, err = program.Run(&ebpf.RunOptions{Data: frame, Repeat: 100})
			}
			return err
		})
	}
	require.NoError(t, senders.Wait())
	total, err := set.Total()
	require.NoError(t, err)
	assert.GreaterOrEqual(t, int(total.Passed.Packets), packets)
	assert.Less(t, int(total.Passed.Packets), packets+cpus)
	count, err := table.Count(config.Quotas()[0].Name, maps.ThisMoment())
	require.NoError(t, err)
	assert.Equal(t, total.Passed.Bytes, count.Used())
}
