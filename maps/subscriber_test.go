package maps_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

func newSubscriberTable(t *testing.T) *maps.SubscriberTable {
	table, err := maps.NewSubscriberTable()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, table.Close()) })
	return table
}

// planRig is a rig with subscribers. It starts half an hour before a new month.
type planRig struct {
	*rig
	table *maps.SubscriberTable
	sites *maps.ParentTable
	start maps.Date
}

// newPlanRig gives the subscribers, written as "addresses=::1 down=1mbit", the rows from 1.
func newPlanRig(t *testing.T, limit string, subscribers ...string) *planRig {
	return newPlanRigAt(t, policy.Queueing{Qdisc: policy.FQ}, limit, subscribers...)
}

func newPlanRigAt(t *testing.T, queueing policy.Queueing, limit string, subscribers ...string) *planRig {
	r := &planRig{rig: &rig{t: t, config: configOf(t, "subscribers: unread.csv, "+limit), now: maps.Now()}, table: newSubscriberTable(t)}
	r.config.Subscribers = maps.SubscriberConfig{Side: r.config.Resolved.Subscribers.SideAt(policy.Egress), Table: r.table}
	var err error
	r.config.Resolved, err = limitOf(t, "subscribers: unread.csv, "+limit).Resolve(queueing)
	require.NoError(t, err)
	if r.config.NeedsParentTable() {
		r.sites = newParentTable(t)
		r.config.Parents.Table = r.sites
	}
	r.Simulator, err = maps.NewSimulator(r.config, nil)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close()) })
	wall := time.Date(2031, time.March, 31, 23, 30, 0, 0, time.UTC)
	r.start = maps.Date{Moment: maps.SimulatedMoment(r.now, wall), Calendar: maps.NewCalendar(wall)}
	require.NoError(t, r.QuotaTable.StartQuotas(r.config, r.start.Moment))
	for i, text := range subscribers {
		r.put(maps.Row(i+1), text)
	}
	return r
}

func (r *planRig) put(row maps.Row, text string, former ...maps.SubscriberAddress) {
	s := subscriber.Subscriber{Name: "some"}
	for setting := range strings.FieldsSeq(text) {
		column, value, _ := strings.Cut(setting, "=")
		require.NoError(r.t, s.Set(column, value))
	}
	require.NoError(r.t, s.Validate())
	require.NoError(r.t, r.table.Grow(row, 0))
	require.NoError(r.t, r.table.Put([]maps.Placed{s.Placed(row)}, former, r.start))
	require.NoError(r.t, r.table.SetHead(maps.TableHead{}))
}

func (r *planRig) counts(row maps.Row) maps.SubscriberCounts {
	counts, err := r.table.Counts(row, r.start)
	require.NoError(r.t, err)
	return counts
}

func to(address string, dport int) []byte {
	key := withPorts(udp4, 1000, dport)
	if key.Dst = netip.MustParseAddr(address); key.Dst.Is6() {
		key.Src = udp6.Src
	}
	return frameOf(key)
}

// The program works a plan's sizes out from its rate, and Go those of a flow-rate.
func TestAPlanIsTheBucketThatFlowRateWouldBe(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"police", "shape"} {
		plans := newPlanRig(t, "mode: "+mode)
		// At these rates a byte takes a whole number of nanoseconds, so the two round alike.
		for i, rate := range []float64{8e3, 400e3, 2e6, 50e6, 1e9} {
			plans.put(maps.Row(i+1), fmt.Sprintf("addresses=10.0.0.%d down=%.0fbit", i, rate))
			plain := newRig(t, fmt.Sprintf("mode: %s, per: dst, flow-rate: %.0fbit", mode, rate))
			plain.now, plans.now = plans.now+time.Hour, plans.now+time.Hour
			random, held := rand.New(rand.NewPCG(1, uint64(i))), 0
			for n := range scaled(3000, 300) {
				frame, length, gap := to(fmt.Sprint("10.0.0.", i), 10*i+random.IntN(4)), []int{100, 1500, 60_000}[random.IntN(3)], random.Float64()*8e9*8000/rate
				plain.now, plans.now = plain.now+time.Duration(gap), plans.now+time.Duration(gap)
				want := plain.offer(frame, length)
				require.Equal(t, want, plans.offer(frame, length), "%s at %g, packet %d", mode, rate, n)
				if want != (maps.Verdict{}) {
					held++
				}
			}
			assert.True(t, held > 0 || scaled(false, true), "%s at %g", mode, rate)
		}
	}
}

func TestTheLongestPrefixWinsAndOthersGetTheFlowRate(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t, "mode: police, flow-rate: 320kbit, rules: [{name: free, dport: 7, exempt: true}, {name: slow, dport: 8, flow-rate: 64kbit}]",
		"addresses=10.1.0.0/16,::/0 down=640kbit", "addresses=10.1.2.3,fd00:12::/56 down=960kbit up=1kbit", "addresses=10.2.0.1 up=1kbit")
	// A burst is a quarter of a second.
	assert.Equal(t, 30, r.drain(to("10.1.2.3", 1), 1000))
	assert.Zero(t, r.drain(to("fd00:12:0:ff::9", 1), 1000), "its IPv6 has the same plan")
	assert.Equal(t, 20, r.drain(to("10.1.2.4", 1), 1000))
	assert.Equal(t, 10, r.drain(to("10.9.9.9", 1), 1000), "::/0 holds no IPv4 address")
	assert.True(t, r.passes(to("10.1.2.3", 7), 1000), "exempt traffic is free")
	assert.Equal(t, maps.SubscriberCounts{Down: maps.Counters{Passed: countOf(30, 1000), Dropped: countOf(2, 1000)}}, r.counts(2))
	for range 50 {
		require.True(t, r.passes(to("10.2.0.1", 1), 1000), "a direction with no rate is only counted")
	}
	assert.Equal(t, 2, r.drain(to("10.2.0.1", 8), 1000), "a rule's flow-rate holds for subscribers too")

	r.put(5000, "addresses=10.9.9.9 down=1280kbit", maps.SubscriberAddress{Prefix: netip.MustParsePrefix("10.1.2.3/32")})
	assert.Equal(t, 40, r.drain(to("10.9.9.9", 1), 1000), "a flow follows its address at once")
	assert.Zero(t, r.drain(to("10.1.2.3", 1), 1000))
	assert.EqualValues(t, 2, r.counts(1).Down.Dropped.Packets)
	assert.Equal(t, maps.LevelSubscriber, r.flows()[keyOf(udp4.Proto, "10.0.0.1:1000", "10.9.9.9:1")].LimitedBy)
}

func TestASubscribersQuotaBlocksOrSlowsUntilItResets(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t, "mode: police, subscriber-side: src", "addresses=10.0.0.1 up=1gbit down=1kbit quota=10kB/month")
	frame := frameOf(udp4)
	assert.Equal(t, 10, r.drain(frame, 1000))
	r.put(1, "addresses=10.0.0.1 up=1gbit quota=15kB/month")
	assert.Equal(t, 5, r.drain(frame, 1000), "a new amount keeps what was used")
	r.put(1, "addresses=10.0.0.1 up=1gbit quota=15kB/day over-quota=800kbit")
	outcomes := r.flood(3*time.Second, steady(frame, 1000, 2e6))
	assert.InEpsilon(t, 800e3, rateOut(outcomes[0], time.Second, 3*time.Second), 0.02)
	assert.Equal(t, r.counts(1).Up.Passed.Bytes, r.counts(1).QuotaCount.Used())

	r.put(1, "addresses=10.0.0.1 up=1gbit quota=15kB/month")
	r.now += 29 * time.Minute
	assert.Zero(t, r.drain(frame, 1000))
	r.now += time.Minute
	assert.Equal(t, 15, r.drain(frame, 1000))
}

func TestAFullSiteGivesMinimumsAndThenEqualParts(t *testing.T) {
	t.Parallel()
	const withSite = "rate: 1gbit, rules: [{name: a, site: a, rate: 4mbit}]"
	fq, htb := policy.Queueing{Qdisc: policy.FQ}, policy.Queueing{Qdisc: policy.HTB, Obstacle: "no fq"}
	for _, c := range []struct {
		queueing policy.Queueing
		limit    string
	}{{fq, withSite}, {fq, "rate: 4mbit"}, {htb, withSite}, {htb, "rate: 4mbit"}} {
		r := newPlanRigAt(t, c.queueing, c.limit, "addresses=10.1.0.1 down=9mbit min-down=1.6mbit site=a", "addresses=10.1.0.2,fd00::2 down=9mbit site=a",
			"addresses=10.1.0.3 down=9mbit site=a", "addresses=10.1.0.4 down=200kbit site=a")
		greedy := steady(nil, 1000, 8e6)
		greedy.frame = func(n int) []byte { return to([]string{"10.1.0.2", "fd00::2"}[n%2], n%31) }
		const length = 6 * time.Second
		outcomes := r.flood(length, steady(to("10.1.0.1", 1), 1000, 3.1e6), greedy, steady(to("10.1.0.3", 1), 1000, 1.3e6), steady(to("10.1.0.4", 1), 1000, 0.5e6))
		const equalPart = (4e6 - 1.6e6 - 200e3) / 3
		for i, want := range []float64{1.6e6 + equalPart, equalPart, equalPart, 200e3} {
			assert.InEpsilon(t, want, rateOut(outcomes[i], 3*time.Second, length), 0.05, "subscriber %d under %v", i+1, c)
		}
	}
}

func TestASiteFollowsItsSubscribers(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t, "mode: police, rules: [{name: a, site: [a, b], rate: 320kbit}]", "addresses=10.1.0.1 down=1gbit site=a", "addresses=10.1.0.2 down=1gbit site=c")
	assert.Equal(t, 10, r.drain(to("10.1.0.1", 1), 1000))
	assert.True(t, r.passes(to("10.1.0.2", 1), 1000))
	assert.True(t, r.passes(to("10.1.0.3", 1), 1000))
	r.put(2, "addresses=10.1.0.2 down=1gbit site=b")
	assert.False(t, r.passes(to("10.1.0.2", 1), 1000))
}

func TestAMACAddressGoesBeforeAPrefix(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t, "mode: police", "addresses=10.1.0.0/16 down=320kbit", "addresses=02:00:5e:10:00:01 down=640kbit")
	toDevice := func(address string, last byte) []byte {
		return append([]byte{2, 0, 0x5e, 0x10, 0, last}, to(address, 1)[6:]...)
	}
	assert.Equal(t, 20, r.drain(toDevice("10.1.0.1", 1), 1000))
	assert.Zero(t, r.drain(toDevice("fd00::1", 1), 1000), "any of the device's addresses")
	assert.Equal(t, 10, r.drain(toDevice("10.1.0.1", 2), 1000), "the same flow to another device")
	all, err := r.table.Addresses()
	require.NoError(t, err)
	assert.Contains(t, all, maps.SubscriberAddress{MAC: policy.MAC{2, 0, 0x5e, 0x10, 0, 1}})
}

func TestASuspendedSubscriberHasOnlyExemptTraffic(t *testing.T) {
	t.Parallel()
	r := newPlanRig(t, "rules: [{name: portal, dport: 7, exempt: true}, {name: other, dport: 8, rate: 1gbit}]", "addresses=10.1.0.1 suspended=true")
	assert.False(t, r.passes(to("10.1.0.1", 1), 100))
	assert.False(t, r.passes(to("10.1.0.1", 8), 100))
	assert.True(t, r.passes(to("10.1.0.1", 7), 100))
	r.put(1, "addresses=10.1.0.1")
	assert.True(t, r.passes(to("10.1.0.1", 1), 100))
	assert.Equal(t, maps.Counters{Passed: countOf(1, 100), Dropped: countOf(2, 100)}, r.counts(1).Down)
}

func TestABoostGivesItsBurstAtItsPeakAndThenThePlan(t *testing.T) {
	t.Parallel()
	const plan, peak, lasts = 1e6, 4e6, 4 * time.Second
	for _, mode := range []string{"police", "shape"} {
		r := newPlanRig(t, "mode: "+mode, "addresses=10.1.0.1 down=1mbit burst=2MB peak=4mbit")
		for round := range 2 {
			out := r.flood(3*lasts, steady(to("10.1.0.1", 1), 1400, 5e6))[0]
			assert.InEpsilon(t, peak, rateOut(out, 1500*time.Millisecond, 3*time.Second), 0.03, mode)
			assert.InEpsilon(t, plan, rateOut(out, 6*time.Second, 3*lasts), 0.03, mode)
			assert.InEpsilon(t, (peak+2*plan)/3, rateOut(out, 0, 3*lasts), 0.03, "%s, round %d", mode, round)
			r.put(1, "addresses=10.1.0.1 down=1mbit burst=4s peak=4mbit site=other")
			out = r.flood(time.Second, steady(to("10.1.0.1", 1), 1400, 5e6))[0]
			assert.Less(t, rateOut(out, 0, time.Second), 1.1*plan, "another change gives no new boost")
			r.now += time.Minute
		}
	}
}

func TestASteepBoostEndsWithNoPause(t *testing.T) {
	t.Parallel()
	const plan, burst, lasts = 2e6, 5e6, 400 * time.Millisecond
	r := newPlanRig(t, "mode: shape", "addresses=10.1.0.1 down=2mbit burst=5MB peak=100mbit")
	out := r.flood(3*lasts, steady(to("10.1.0.1", 1), 1400, 120e6))[0]
	assert.InEpsilon(t, plan, rateOut(out, lasts+50*time.Millisecond, 3*lasts), 0.03)
	assert.InEpsilon(t, (8*burst/lasts.Seconds()+2*plan)/3, rateOut(out, 0, 3*lasts), 0.01)
}
