package maps_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps"
)

// Each port has a bucket of another kind, which passes 3 packets and is then in debt for 4 s.
const releasedLimit = `mode: police, rate: 1kbit, burst: 35500, max-flows: 1024, rules: [
	{name: flow, dport: 1, flow-rate: 1kbit, flow-burst: 2500},
	{name: address, dport: 2, flow-rate: 1kbit, flow-burst: 2500, per: src},
	{name: rule, dport: 3, rate: 1kbit, burst: 2500}]`

// pinnedByRelease has the released build set a limit and meet 5 packets for each rule. send
// offers it as many again.
func pinnedByRelease(t *testing.T, release labtest.Release) (dir string, send func()) {
	n := labtest.Pair(t, labtest.Silent)
	released := labtest.Nettb(t, n.Sender.Namespace).As(release)
	file := filepath.Join(t.TempDir(), "nettb.yaml")
	require.NoError(t, os.WriteFile(file, []byte("version: 1\nlimits: [{target: "+n.Sender.Name+", "+releasedLimit+"}]"), 0o600))
	released.Must("apply", "-f", file)
	frame := func(i int) []byte { return append(toPort(1+i%3), make([]byte, 1000)...)[:1000] }
	send = func() {
		_, err := lab.Frames{Frame: frame, Count: 15}.Send(t.Context(), n.Sender)
		require.NoError(t, err)
	}
	send()
	dirs, err := filepath.Glob(filepath.Join(released.StateDir, "bpf/*/main-*"))
	require.NoError(t, err)
	require.Len(t, dirs, 1)
	return dirs[0], send
}

func withEachRelease(t *testing.T, test func(*testing.T, labtest.Release)) {
	t.Parallel()
	for _, release := range []labtest.Release{labtest.FirstRelease, labtest.SecondRelease} {
		t.Run(string(release), func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

func TestWhatTheReleasedProgramMeetsAfterALoadIsCarriedOver(t *testing.T) {
	withEachRelease(t, testCatchUp)
}

func testCatchUp(t *testing.T, release labtest.Release) {
	dir, send := pinnedByRelease(t, release)
	old, err := maps.Open(dir)
	require.NoError(t, err)
	defer old.Close()
	config := configOf(t, releasedLimit)
	config.Serial++
	next, program, err := maps.Load(config, old)
	require.NoError(t, err)
	defer next.Close()
	defer program.Close()

	send()
	require.NoError(t, next.CatchUp())
	r := &rig{Simulator: &maps.Simulator{Set: next}, t: t, config: config}
	flow := r.flows()[withPorts(udp4, 1000, 1)]
	assert.EqualValues(t, 10, flow.Passed.Packets+flow.Dropped.Packets)
}

func TestReleasedMapsAreReadAndCarriedOver(t *testing.T) { withEachRelease(t, testReadAndCarryOver) }

func testReadAndCarryOver(t *testing.T, release labtest.Release) {
	start := maps.Now()
	dir, _ := pinnedByRelease(t, release)
	config := configOf(t, releasedLimit)
	old, err := maps.Open(dir)
	require.NoError(t, err)
	defer old.Close()

	requireFirstPackets := func(r *rig) {
		each := maps.Counters{Passed: countOf(3, 1000), Dropped: countOf(2, 1000)}
		require.Equal(t, each.Plus(each).Plus(each), r.total().Counters)
		for i, rule := range config.Resolved.Rules {
			flow := r.flows()[withPorts(udp4, 1000, 1+i)]
			assert.Equal(t, each, r.rule(rule.Name).Counters)
			assert.Equal(t, each, flow.Counters)
			assert.Equal(t, rule.Name, flow.Rule)
			assert.Equal(t, []maps.Level{maps.LevelFlow, maps.LevelFlow, maps.LevelRule}[i], flow.LimitedBy)
			assert.True(t, start < flow.LimitedAt && flow.LimitedAt <= flow.SeenAt && flow.SeenAt < maps.Now())
		}
		used, _, err := r.TableUse()
		require.NoError(t, err)
		assert.EqualValues(t, 3, used)
	}
	requireFirstPackets(&rig{Simulator: &maps.Simulator{Set: old}, t: t, config: config})
	if release == labtest.FirstRelease {
		require.ErrorContains(t, old.Publish(config), "earlier build")
	}

	config.Serial++
	next, err := maps.NewSimulator(config, old)
	require.NoError(t, err)
	defer next.Close()
	r := &rig{Simulator: next, t: t, config: config, now: maps.Now()}
	requireFirstPackets(r)
	r.now = r.flows()[withPorts(udp4, 1000, 3)].SeenAt // the buckets have earned nothing, however long all that took
	for port := range 3 {
		assert.Zero(t, r.drain(toPort(1+port), 1000), "no new burst on port %d", 1+port)
	}
	assert.Equal(t, 27, r.drain(toPort(4), 1000), "what is left of the target's burst")
	shared, err := old.Total()
	require.NoError(t, err)
	assert.Equal(t, r.total().Counters, shared.Counters, "both programs count in one map")
	assert.Len(t, r.flows(), 4)

	pins, err := filepath.Glob(filepath.Join(dir, "flows*"))
	require.NoError(t, err)
	require.NoError(t, os.Rename(pins[0], filepath.Join(dir, "flows-99")))
	_, err = maps.Open(dir)
	require.ErrorContains(t, err, "map flows has layout 99")
	assert.NotErrorIs(t, err, os.ErrNotExist)
}

// A bucket's clock is compared with the time by difference, which changes sign after 417 days.
func TestLongIdleBucketHasNoQueue(t *testing.T) {
	const day = 24 * time.Hour
	for _, idle := range []time.Duration{day, 418 * day, 600 * day, 830 * day} {
		r := newRig(t, "mode: shape, rate: 1mbit, rules: [{name: r, dport: 2000, rate: 1mbit}]")
		r.now -= idle
		r.offer(frameOf(udp4), 1000)
		assert.Zero(t, r.total().Debt, "after %v", idle)
		assert.Zero(t, r.rule("r").Debt, "after %v", idle)
		assert.InDelta(t, idle, maps.Now()-r.flows()[udp4].SeenAt, float64(time.Hour), "the flow's idle time")
	}
}
