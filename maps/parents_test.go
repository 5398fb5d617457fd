package maps_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

var someNoon = time.Date(2031, time.March, 3, 12, 0, 0, 0, time.UTC)

// floodPorts offers each port so many Mbit/s, and returns what each gets once that has settled.
func (r *rig) floodPorts(offered ...float64) (got []float64) {
	var streams []stream
	for port, mbit := range offered {
		streams = append(streams, steady(toPort(port), 1514, mbit*1e6+float64(1+port)*1e3))
	}
	for _, outcomes := range r.flood(4*time.Second, streams...) {
		got = append(got, rateOut(outcomes, 2*time.Second, 4*time.Second)/1e6)
	}
	return got
}

func TestSixLevelsOfRulesEachHoldAndCountThoseBelow(t *testing.T) {
	t.Parallel()
	rules := []string{"{name: r1, dport: 1, rate: 9mbit}"}
	for level := 2; level <= policy.MaxLevels; level++ {
		rules = append(rules, fmt.Sprintf("{name: r%d, dport: %[1]d, rate: %dmbit, parent: r%d}", level, 10-level, level-1))
	}
	for _, mode := range []string{"shape", "police"} {
		r := newRig(t, "mode: "+mode+", rate: 10mbit, rules: ["+strings.Join(rules, ", ")+"]")
		for level := policy.MaxLevels; level >= 0; level-- {
			// Those below offer less than their own rates, so only this level is full.
			offered := make([]float64, 1+policy.MaxLevels)
			offered[policy.MaxLevels], offered[level] = 2, 12
			var sum float64
			for _, got := range r.floodPorts(offered...)[level:] {
				sum += got
			}
			assert.InEpsilon(t, 10-level, sum, 0.03, "%s, level %d has %.2f", mode, level, sum)
		}
		var below maps.Counters
		for _, flow := range r.flows() {
			if flow.Dport >= 3 {
				below = below.Plus(flow.Counters)
			}
		}
		assert.Equal(t, below, r.rule("r3").Counters, mode)
	}
}

func TestAFlowNamesTheParentThatHoldsIt(t *testing.T) {
	t.Parallel()
	for _, share := range []string{"", ", weight: 2"} {
		r := newRig(t, "rate: 10mbit, rules: [{name: top, rate: 2mbit}, {name: mid, parent: top}, {name: low, dport: 1, parent: mid"+share+"}]")
		assert.InDelta(t, 2, r.floodPorts(0, 5)[1], 0.02)
		flow := r.flows()[withPorts(udp4, 1000, 1)]
		assert.Equal(t, []any{"low", maps.LevelRule, "top", uint64(2e6)}, []any{flow.Rule, flow.LimitedBy, flow.Holder, flow.HolderRate.PerSecond}, share)
	}
}

func TestAChildIsTriedBeforeItsParent(t *testing.T) {
	t.Parallel()
	r := newRig(t, "rules: [{name: all, proto: udp}, {name: other, dport: [1, 2]}, {name: child, dport: 1, parent: all}]")
	r.offer(toPort(1), 100)
	r.offer(toPort(2), 100)
	assert.Equal(t, []uint64{2, 0, 1}, []uint64{r.rule("all").Passed.Packets, r.rule("other").Passed.Packets, r.rule("child").Passed.Packets})
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// Three branches of three shares each, in a target or in a rule that stands in for one.
func TestNestedSharesFollowTheModel(t *testing.T) {
	const tolerance = 4
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	draw := func(mins []int) claim {
		return claim{
			Min: pick(random, mins), Ceiling: pick(random, []int{100, 100, 100, 25}),
			Offered: pick(random, []int{110, 110, 0, 7}), Weight: pick(random, []int{1, 2, 5}),
			Priority: pick(random, []string{"normal", "normal", "normal", "high", "low"}),
		}
	}
	keys := func(c claim) string {
		text := fmt.Sprintf("weight: %d, priority: %s", c.Weight, c.Priority)
		if c.Min > 0 {
			text += fmt.Sprintf(", min-rate: %d00kbit", c.Min)
		}
		if c.Ceiling < 100 {
			text += fmt.Sprintf(", rate: %d00kbit", c.Ceiling)
		}
		return text
	}
	r := newRig(t, "rate: 10mbit")
	for range scaled(12, 1) {
		var branches []claim
		var leaves [][]claim
		var rules []string
		var offered []float64
		for b := range 3 {
			branch, below, sure := draw([]int{0, 0, 20}), []claim{}, 0
			branch.Offered = 0
			rules = append(rules, fmt.Sprintf("{name: b%d, parent: top, %s}", b, keys(branch)))
			for range 3 {
				leaf := draw([]int{0, 0, 8})
				rules = append(rules, fmt.Sprintf("{name: r%d, dport: %[1]d, parent: b%d, %s}", len(offered), b, keys(leaf)))
				below, offered = append(below, leaf), append(offered, float64(leaf.Offered)/10)
				sure, branch.Offered = sure+leaf.Min, branch.Offered+min(leaf.Offered, leaf.Ceiling)
			}
			branch.Min = max(branch.Min, sure)
			branches, leaves = append(branches, branch), append(leaves, below)
		}
		limit := pick(random, []string{"rules: [{name: top, rate: 10mbit}, ", "rate: 10mbit, rules: [{name: top}, "})
		limit += strings.Join(rules, ", ") + "]"
		r.set(limit)
		r.now += time.Minute
		got := r.floodPorts(offered...)
		var want []float64
		for b, part := range fairParts(100, branches) {
			want = append(want, fairParts(part, leaves[b])...)
		}
		for i := range got {
			got[i] *= 10
		}
		assert.InDeltaSlice(t, want, got, tolerance, "want %.1f, got %.1f of %s", want, got, limit)
	}
}

func TestABranchThatWasPassedOverHasJustItsOwnRateAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, "rate: 100mbit, rules: [{name: b, rate: 20mbit, priority: low}, {name: r, dport: 1, parent: b, weight: 2}]")
	r.flood(time.Second, steady(toPort(0), 1514, 120e6), steady(toPort(1), 1514, 10e6))
	r.now += 10 * time.Second
	assert.InEpsilon(t, 20e6, rateOut(r.flood(time.Second, steady(toPort(1), 1514, 30e6))[0], 0, time.Second), 0.03)
}

func TestAParentsQuotaHoldsItsChildren(t *testing.T) {
	t.Parallel()
	for over, want := range map[string]float64{"block": 0, "1mbit": 1} {
		r := newQuotaRig(t, "rules: [{name: kids, quota: 100kB/day, over-quota: "+over+"}, {name: a, dport: 1, parent: kids}, "+
			"{name: b, dport: 2, parent: kids, rate: 5mbit}, {name: night, dport: 3, parent: kids, free: true}]", someNoon)
		got := r.floodPorts(3, 3, 3, 3)
		assert.InDelta(t, want, got[1]+got[2], 0.02, over)
		assert.InDeltaSlice(t, []float64{3, 3}, []float64{got[0], got[3]}, 0.02, over)
	}
}

func newParentTable(t *testing.T) *maps.ParentTable {
	table, err := maps.NewParentTable()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, table.Close()) })
	return table
}

func site(name, above string, mbit uint64) maps.Parent {
	return maps.Parent{Name: name, Above: above, Bucket: policy.Bucket{Rate: policy.Rate{PerSecond: mbit * 1e6}}}
}

// bothQueueings are a kernel with fq, and one on which sites and groups have phantom queues.
var bothQueueings = []policy.Queueing{{Qdisc: policy.FQ}, {Obstacle: "there is no qdisc"}}

func TestAFullTowerGivesMinimumsAndThenEqualParts(t *testing.T) {
	t.Parallel()
	for _, queueing := range bothQueueings {
		r := newPlanRigAt(t, queueing, "sites: unread.json", "addresses=10.0.0.1 site=east", "addresses=10.0.0.2 site=east",
			"addresses=10.0.0.3 site=west", "addresses=10.0.0.4 site=west down=20mbit min-down=6mbit", "addresses=10.0.0.5 site=unknown")
		sites := []maps.Parent{site("backhaul", "", 100), site("tower", "backhaul", 12), site("east", "tower", 10), site("west", "tower", 10)}
		require.NoError(t, r.sites.Replace(r.config.SiteTree(), sites))
		rates := func(flows ...int) (got []float64) {
			var streams []stream
			for i, count := range flows {
				for port := range count {
					streams = append(streams, steady(to(fmt.Sprint("10.0.0.", 1+i), port), 1514, 13e6/float64(count)+float64(len(streams))*1e3))
				}
			}
			outcomes := r.flood(6*time.Second, streams...) // a queue of a second takes a few to settle
			for _, count := range flows {
				got, outcomes = append(got, rateOut(slices.Concat(outcomes[:count]...), 4*time.Second, 6*time.Second)/1e6), outcomes[count:]
			}
			return got
		}
		assert.InDeltaSlice(t, []float64{10, 0, 0, 0, 13}, rates(1, 0, 0, 0, 1), 0.1, "%v: alone, and outside the tree", queueing)
		assert.InDeltaSlice(t, []float64{4, 4, 4}, rates(30, 1, 1), 0.6, "%v: however many flows", queueing)
		assert.InDeltaSlice(t, []float64{1.5, 1.5, 1.5, 7.5}, rates(30, 1, 1, 1), 0.36, "%v: beside a minimum", queueing)
		sites[2] = site("east", "tower", 2)
		require.NoError(t, r.sites.Replace(r.config.SiteTree(), sites))
		assert.InDeltaSlice(t, []float64{1, 1, 10}, rates(30, 1, 1), 0.36, "%v: the tower is not left idle", queueing)

		states, err := r.sites.Read(r.config.SiteTree())
		require.NoError(t, err)
		require.Len(t, states, 4)
		assert.Equal(t, r.total().Counters, states[0].Plus(r.counts(5).Down), "the top site counts all that is below it")
		assert.Equal(t, states[1].Counters, states[2].Plus(states[3].Counters))
	}
}

func TestASubscribersCrowdLeavesRoomAtItsSite(t *testing.T) {
	t.Parallel()
	r := newPlanRigAt(t, policy.Queueing{Qdisc: policy.FQ}, "sites: unread.json",
		"addresses=10.0.0.1 site=tower", "addresses=10.0.0.2 site=tower", "addresses=10.0.0.3 site=tower", "addresses=10.0.0.4 site=tower")
	require.NoError(t, r.sites.Replace(r.config.SiteTree(), []maps.Parent{site("tower", "", 10)}))
	streams := []stream{steady(to("10.0.0.1", 1), 3000, 1e6), steady(to("10.0.0.2", 1), 1514, 5e6), steady(to("10.0.0.3", 1), 1514, 5.1e6)}
	for port := range 60 {
		streams = append(streams, steady(to("10.0.0.4", port), 1514, 1e5+float64(port)*500))
	}
	modest := since(r.flood(4*time.Second, streams...)[0], 2*time.Second)
	assert.Equal(t, len(modest), countPassed(modest))
}

// newPolicedTower returns two subscribers under a site of 10 Mbit/s that has a phantom queue.
func newPolicedTower(t *testing.T) *planRig {
	r := newPlanRigAt(t, bothQueueings[1], "sites: unread.json", "addresses=10.0.0.1 site=tower", "addresses=10.0.0.2 site=tower")
	require.NoError(t, r.sites.Replace(r.config.SiteTree(), []maps.Parent{site("tower", "", 10)}))
	return r
}

func TestASlowSiteThatPolicesHasAPolicersBurst(t *testing.T) {
	t.Parallel()
	for _, mbit := range []uint64{1, 4, 10} {
		r := newPolicedTower(t)
		require.NoError(t, r.sites.Replace(r.config.SiteTree(), []maps.Parent{site("tower", "", mbit)}))
		rate := float64(mbit) * 1e6
		both := r.flood(5*time.Second, steady(to("10.0.0.1", 1), 1514, 3*rate), steady(to("10.0.0.2", 1), 1514, 2.1*rate))
		assert.InEpsilon(t, 5.25*rate, float64(countPassed(slices.Concat(both...))*1514*8), 0.01, "%d Mbit/s", mbit)
	}
}

func TestSmallPacketsPassAFullSiteThatPolices(t *testing.T) {
	t.Parallel()
	game := newPolicedTower(t).flood(4*time.Second, steady(to("10.0.0.1", 1), 1514, 30e6), steady(to("10.0.0.1", 2), 100, 41e3))[1]
	assert.Equal(t, len(game), countPassed(game))
}

func TestSmallPacketsDoNotTakeASiteThatPolices(t *testing.T) {
	t.Parallel()
	small := stream{func(n int) []byte { return to("10.0.0.1", n) }, 500, 200 * time.Microsecond}
	other := newPolicedTower(t).flood(4*time.Second, small, steady(to("10.0.0.2", 1), 1514, 11e6))[1]
	assert.InEpsilon(t, 5e6, rateOut(other, 2*time.Second, 4*time.Second), 0.05)
}

func TestAGroupGivesItsMembersEqualPartsAndOneQuota(t *testing.T) {
	t.Parallel()
	for _, queueing := range bothQueueings {
		table, tree := newParentTable(t), maps.GroupTree("acme", policy.Egress)
		own := newQuotaRig(t, "quota: 5000p/day", someNoon)
		var members []*rig
		for range 2 {
			r := &rig{t: t, config: configOf(t, "group: acme"), now: own.now}
			r.config.Resolved, _ = limitOf(t, "group: acme").Resolve(queueing)
			r.config.Parents, r.config.QuotaTable = maps.ParentConfig{Direction: policy.Egress, Table: table}, own.QuotaTable
			var err error
			r.Simulator, err = maps.NewSimulator(r.config, nil)
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, r.Close()) })
			members = append(members, r)
		}
		group := site("", "", 10)
		group.Quota = own.config.Quotas()[0]
		require.NoError(t, table.Replace(tree, []maps.Parent{group}))
		// One member has twenty flows, and offers twice as much as the other.
		var passed, lately [2]int
		for n := range 3 * 7000 {
			at, member := time.Duration(n)*time.Millisecond/3, min(n%3, 1)
			members[member].now = own.now + at
			if members[member].passes(toPort(member*(n%20)), 1250) {
				if passed[member]++; at >= 2*time.Second && at < 4*time.Second {
					lately[member]++
				}
			}
		}
		assert.InDeltaSlice(t, []int{1000, 1000}, lately[:], 60, "%v", queueing)
		assert.InEpsilon(t, 2000, lately[0]+lately[1], 0.01, "%v", queueing)
		assert.Equal(t, 5000, passed[0]+passed[1], "%v", queueing)
		state, err := table.Find(tree, "")
		require.NoError(t, err)
		assert.Equal(t, members[0].total().Plus(members[1].total().Counters), state.Counters)
	}
}
