package budget

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

// world plays a cluster in steps, with a server that each node may hear late or not at all. The cluster
// test has the real server and kernel; this one has the many orders of events that it cannot try.
type world struct {
	*testing.T
	now    time.Time
	total  policy.Limit
	stored map[string]Part
	writes int
	nodes  []*playedNode
}

type playedNode struct {
	*world
	Reading
	keeper *keeper
	// offers has the bits a second that each pod would send, and passed its bytes so far.
	offers []float64
	passed map[string]uint64
	heard  map[string]Part
	// A late node hears no news, and the answers to its writes are lost. One that is cut off cannot write either.
	isLate, isCutOff, isGone bool
	rate                     float64
}

const greedy = 1e12

func newWorld(t *testing.T, nodes int, settings ...string) *world {
	w := &world{T: t, now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), stored: map[string]Part{}}
	for setting := range slices.Chunk(settings, 2) {
		require.NoError(t, w.total.Set(setting[0], setting[1]))
	}
	for i := range nodes {
		n := &playedNode{world: w, offers: []float64{0}, passed: map[string]uint64{}}
		n.keeper = &keeper{node: fmt.Sprint("node", i), ledger: n, group: n}
		w.nodes = append(w.nodes, n)
	}
	return w
}

func (n *playedNode) Read(context.Context) (Reading, error)      { return n.Reading, nil }
func (n *playedNode) ReadPods(context.Context) map[string]uint64 { return n.passed }

func (n *playedNode) Set(_ context.Context, limit policy.Limit) error {
	require.NoError(n, limit.ValidateFor(policy.GroupTarget("total"), policy.Egress))
	n.IsThere, n.Limit = true, limit
	return nil
}

func (n *playedNode) SetUsed(_ context.Context, used uint64) error {
	n.Used = used
	return nil
}

func (n *playedNode) parts() ([]Part, bool) {
	return slices.Collect(maps.Values(n.heard)), n.heard != nil
}

func (n *playedNode) put(_ context.Context, part Part) error {
	if n.isCutOff || n.stored[part.Node].Version != part.Version {
		return errors.New("refused")
	}
	n.writes++
	part.Version = fmt.Sprint(n.writes)
	if n.stored[part.Node] = part; n.isLate {
		return errors.New("timed out")
	}
	return nil
}

func (n *playedNode) remove(ctx context.Context, part Part) error {
	err := n.put(ctx, part)
	if err == nil {
		delete(n.stored, part.Node)
	}
	return err
}

func (n *playedNode) hasPods(_ context.Context, node string) (bool, error) {
	return slices.ContainsFunc(n.nodes, func(other *playedNode) bool { return other.keeper.node == node && !other.isGone }), nil
}

func (n *playedNode) isReporter() bool { return n == n.nodes[len(n.nodes)-1] }

// send divides the node's limit equally among the pods that could use it.
func (n *playedNode) send() {
	if !n.total.Quota.IsZero() {
		if end := n.now.Truncate(24 * time.Hour).Add(24 * time.Hour); !end.Equal(n.Resets) {
			n.Used, n.Resets = 0, end
		}
	}
	left := float64(n.Limit.Shared.Rate.PerSecond) / 8 * stepTime.Seconds()
	if amount := n.Limit.Quota.Allowance.Amount.Amount; amount > 0 {
		left = min(left, float64(minus(amount, n.Used)))
	}
	n.rate, n.IsFull = 0, false
	for i, offer := range slices.Sorted(slices.Values(n.offers)) {
		wanted := offer / 8 * stepTime.Seconds()
		bytes := min(wanted, left/float64(len(n.offers)-i))
		left, n.rate = left-bytes, n.rate+8*bytes/stepTime.Seconds()
		n.passed[fmt.Sprint(i)] += uint64(bytes)
		n.Passed.Bytes += uint64(bytes)
		if !n.total.Quota.IsZero() {
			n.Used += uint64(bytes)
		}
		if bytes < wanted {
			n.Dropped.Packets, n.IsFull = n.Dropped.Packets+1, true
		}
	}
}

// play checks after each node's step that no more is held than there is.
func (w *world) play(span time.Duration) {
	for end := w.now.Add(span); w.now.Before(end); w.now = w.now.Add(stepTime) {
		for _, n := range w.nodes {
			if n.isGone {
				n.rate = 0
				continue
			}
			if n.send(); !n.isLate && !n.isCutOff {
				n.heard = maps.Clone(w.stored)
			}
			_, _ = n.keeper.step(w.Context(), w.now, w.total, true)
			var held Claim
			for _, each := range w.nodes {
				if !each.isGone {
					held.Rate, held.Quota = held.Rate+each.keeper.held.Rate, held.Quota+each.keeper.held.Quota
				}
			}
			if held.Rate > ratePot || held.Quota > w.total.Quota.Allowance.Amount.Amount {
				w.Fatalf("the nodes hold %+v at %s", held, w.now)
			}
		}
	}
}

func (w *world) assertRates(mbits ...float64) {
	w.Helper()
	var rates []float64
	for _, n := range w.nodes {
		rates = append(rates, n.rate/1e6)
	}
	assert.InDeltaSlice(w, mbits, rates, 3, "%.1f", rates)
}

func (w *world) used() (used uint64) {
	for _, n := range w.nodes {
		used += n.Used
	}
	return used
}

func TestTheRateFollowsTheLoadAndThenNobodyWrites(t *testing.T) {
	w := newWorld(t, 3, "rate", "100mbit")
	for _, load := range []struct {
		offers [][]float64
		rates  []float64
	}{
		{[][]float64{{greedy}, {0}, {0}}, []float64{97, 0, 0}},
		{[][]float64{{0}, {0}, {greedy}}, []float64{0, 0, 97}},
		{[][]float64{{greedy}, {greedy, greedy}, {greedy}}, []float64{25, 49, 25}},
		{[][]float64{{10e6}, {greedy, 1e6}, {greedy}}, []float64{10, 43, 42}},
		{[][]float64{{60e6}, {20e6}, {0}}, []float64{60, 20, 0}},
	} {
		for i, n := range w.nodes {
			n.offers = load.offers[i]
		}
		w.play(5 * time.Second)
		w.assertRates(load.rates...)
		w.play(15 * time.Second)
		writes := w.writes
		w.play(time.Minute)
		w.assertRates(load.rates...)
		assert.Equal(t, writes, w.writes, load.offers)
	}
}

func TestANodeThatIsCutOffKeepsItsPartWhileItHasPods(t *testing.T) {
	w := newWorld(t, 4, "rate", "100mbit")
	lost := w.nodes[0]
	lost.offers, w.nodes[1].offers = []float64{greedy}, []float64{greedy}
	w.play(5 * time.Second)
	lost.isCutOff, lost.offers = true, []float64{0}
	w.nodes[2].offers, w.nodes[3].offers = []float64{greedy}, []float64{greedy}
	w.play(time.Minute)
	lost.offers = []float64{greedy}
	w.play(time.Second)
	w.assertRates(48, 16, 16, 16)

	lost.isGone = true
	w.play(10 * time.Second)
	w.assertRates(0, 33, 33, 33)
	assert.NotContains(t, w.stored, lost.keeper.node)
}

func TestAQuotaIsUsedUpAndComesBack(t *testing.T) {
	w := newWorld(t, 20, "rate", "1gbit", "quota", "2GB/day")
	for range 2 {
		for i, n := range w.nodes {
			n.offers = []float64{float64(i % 3 * 50e6)}
		}
		w.play(time.Minute)
		assert.InEpsilon(t, 2e9, w.used(), 0.02)
		w.now = w.now.Add(24 * time.Hour)
	}
}

func TestNoOrderOfEventsExceedsATotal(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(t, 2+random.IntN(5), "rate", "100mbit", "quota", "500MB/day")
		w.play(time.Second)
		for range 80 {
			switch n := w.nodes[random.IntN(len(w.nodes))]; random.IntN(8) {
			case 0:
				n.isLate, n.isCutOff = random.IntN(2) == 0, random.IntN(2) == 0
			case 1:
				n.isLate, n.isCutOff = false, false
			case 2: // its agent starts again
				if !n.isLate && !n.isCutOff {
					n.keeper = &keeper{node: n.keeper.node, ledger: n, group: n}
				}
			default:
				n.offers = [][]float64{{0}, {5e6}, {greedy}, {greedy, greedy, 1e6}}[random.IntN(4)]
			}
			w.play(time.Duration(random.IntN(8)) * stepTime)
		}
		for _, n := range w.nodes {
			n.isLate, n.isCutOff, n.offers = false, false, []float64{greedy}
		}
		w.play(time.Minute)
		require.InEpsilon(t, 500e6, w.used(), 0.01, "seed %d", seed)
	}
}

func TestNodesThatHaveNotSentYetCannotOverdrawAQuota(t *testing.T) {
	w := newWorld(t, 40, "rate", "1gbit", "quota", "2GB/day")
	all := w.nodes
	w.nodes, all[0].offers = all[:1], []float64{greedy}
	w.play(12 * time.Second)
	w.nodes = all
	w.play(20 * time.Second)
	for _, n := range all {
		n.offers = []float64{greedy}
	}
	w.play(10 * time.Second)
	assert.InEpsilon(t, 2e9, w.used(), 0.01)
}

func TestANodeWritesLittleBeyondTheQuota(t *testing.T) {
	w := newWorld(t, 3, "rate", "100mbit", "quota", "100MB/day", "over-quota", "1mbit")
	for _, n := range w.nodes {
		n.offers = []float64{greedy}
	}
	w.play(time.Minute)
	before := w.writes
	for range time.Minute / stepTime {
		for _, n := range w.nodes {
			n.Used += 10_000
		}
		w.play(stepTime)
	}
	assert.InDelta(t, 3*6, w.writes-before, 3)
}

func TestOnlyACountOfTheSamePeriodIsKept(t *testing.T) {
	for period, used := range map[string]float64{"day": 40e6, "month": 100e6} {
		w := newWorld(t, 2, "rate", "100mbit", "quota", "100MB/day")
		w.stored["old"] = Part{Node: "old", IsRetired: true, Used: 60e6, Period: period, Resets: w.now.Add(time.Hour), Version: "old"}
		w.nodes[0].offers = []float64{greedy}
		w.play(time.Minute)
		assert.InEpsilon(t, used, w.used(), 0.02, period)
	}
}

func TestAPartThatIsDeletedIsWrittenAgain(t *testing.T) {
	w := newWorld(t, 1, "rate", "100mbit")
	for w.nodes[0].offers = []float64{greedy}; len(w.stored) == 0; {
		w.play(stepTime)
	}
	clear(w.stored)
	w.play(15 * time.Second)
	w.assertRates(98)
}
