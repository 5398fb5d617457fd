package maps_test

import (
	"cmp"
	"flag"
	"log"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// TestMain sets defaults that -rapid.seed and -rapid.checks override.
func TestMain(m *testing.M) {
	if os.Geteuid() != 0 {
		log.Fatal("these tests load BPF programs and need root: run make test")
	}
	for name, value := range map[string]string{"seed": "1", "nofailfile": "true", "checks": strconv.Itoa(scaled(100, 10))} {
		if err := flag.Set("rapid."+name, value); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(m.Run())
}

func scaled[T any](native, emulated T) T {
	if labtest.Emulated() {
		return emulated
	}
	return native
}

// tester is a *testing.T or a *rapid.T.
type tester interface {
	require.TestingT
	Helper()
	Cleanup(func())
}

// A rig is the real program under one limit, and the time at which it is offered packets.
type rig struct {
	*maps.Simulator
	t      tester
	config maps.Config
	now    time.Duration
}

type option func(*maps.Config)

func withLeases(c *maps.Config)      { c.Exact = false }
func withoutEthernet(c *maps.Config) { c.NoEthernet = true }

// limitOf reads the keys of a config file's entry, such as "rate: 1mbit, burst: 1s".
func limitOf(t tester, text string) policy.Limit {
	t.Helper()
	file, err := config.Parse("limit", []byte("version: 1\nlimits: [{target: eth0, "+text+"}]"))
	require.NoError(t, err, text)
	return file.Entries[0].Limit
}

// configAfter resolves a limit in place of previous. A rule keeps the slot of its name.
func configAfter(t tester, previous maps.Config, limit policy.Limit) maps.Config {
	t.Helper()
	resolved, err := limit.Resolve(policy.Queueing{Qdisc: policy.FQ})
	require.NoError(t, err)
	next := previous
	next.Resolved, next.Rules, next.MaxFlows = resolved, nil, cmp.Or(limit.MaxFlows, 1024)
	next.Serial++
	kept, taken := map[string]maps.RuleConfig{}, map[uint32]bool{0: true}
	for i, rule := range previous.Rules {
		kept[previous.Resolved.Rules[i].Name], taken[rule.Slot] = rule, true
	}
	var free uint32
	for _, rule := range resolved.Rules {
		for taken[free] {
			free++
		}
		assigned, isKept := kept[rule.Name]
		if !isKept {
			assigned = maps.RuleConfig{Slot: free, Since: next.Serial}
		}
		next.Rules, taken[assigned.Slot] = append(next.Rules, assigned), true
	}
	return next
}

func configOf(t tester, text string, options ...option) maps.Config {
	t.Helper()
	c := configAfter(t, maps.Config{Exact: true}, limitOf(t, text))
	for _, apply := range options {
		apply(&c)
	}
	return c
}

// idle keeps the simulators of finished tests by their variant, as loading takes seconds in a guest.
var idle = struct {
	sync.Mutex
	byVariant map[string][]*maps.Simulator
}{byVariant: map[string][]*maps.Simulator{}}

func takeIdle(variant string) *maps.Simulator {
	idle.Lock()
	defer idle.Unlock()
	all := idle.byVariant[variant]
	if len(all) == 0 {
		return nil
	}
	idle.byVariant[variant] = all[1:]
	return all[0]
}

func newRig(t tester, limit string, options ...option) *rig {
	t.Helper()
	r := &rig{t: t, config: configOf(t, limit, options...)}
	variant := r.config.Variant()
	var err error
	if r.Simulator = takeIdle(variant); r.Simulator != nil {
		err = r.Reset(r.config)
	} else {
		r.Simulator, err = maps.NewSimulator(r.config, nil)
	}
	require.NoError(t, err)
	first := r.Simulator
	t.Cleanup(func() {
		idle.Lock()
		defer idle.Unlock()
		idle.byVariant[variant] = append(idle.byVariant[variant], first)
	})
	r.now = maps.Now()
	return r
}

func (r *rig) set(limit string) { r.setLimit(limitOf(r.t, limit)) }

// setLimit changes the limit as the loader does: it loads a program only if the variant changes.
func (r *rig) setLimit(limit policy.Limit) {
	r.t.Helper()
	previous := r.config
	if r.config = configAfter(r.t, previous, limit); r.config.Variant() == previous.Variant() {
		require.NoError(r.t, r.Publish(r.config))
		return
	}
	next, err := maps.NewSimulator(r.config, r.Set)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, next.Close()) })
	r.Simulator = next
}

func (r *rig) run(packet maps.Packet) maps.Verdict {
	packet.Time = r.now
	verdict, err := r.Offer(packet)
	require.NoError(r.t, err)
	return verdict
}

func (r *rig) offer(frame []byte, length int) maps.Verdict {
	return r.run(maps.Packet{Frame: frame, Length: uint32(length)})
}

func (r *rig) passes(frame []byte, length int) bool { return !r.offer(frame, length).Dropped }

// drain offers packets at one instant until one is dropped, and returns how many passed.
func (r *rig) drain(frame []byte, length int) (passed int) {
	for ; r.passes(frame, length); passed++ {
		if passed > 100_000 {
			require.FailNow(r.t, "the packets are not limited")
		}
	}
	return passed
}

// A stream is packets of one size at an even pace.
type stream struct {
	frame  func(n int) []byte
	length int
	every  time.Duration
}

func steady(frame []byte, length int, bitsPerSecond float64) stream {
	return stream{func(int) []byte { return frame }, length, time.Duration(float64(length) * 8e9 / bitsPerSecond)}
}

// An outcome is what became of one packet. Its time counts from the start of its flood.
type outcome struct {
	maps.Verdict
	at     time.Duration
	length int
}

// flood offers the streams side by side, and returns each one's outcomes.
func (r *rig) flood(length time.Duration, streams ...stream) [][]outcome {
	start, next, outcomes := r.now, make([]time.Duration, len(streams)), make([][]outcome, len(streams))
	for at := time.Duration(0); at < length; at = slices.Min(next) {
		i := slices.Index(next, at)
		r.now, next[i] = start+at, at+streams[i].every
		verdict := r.offer(streams[i].frame(len(outcomes[i])), streams[i].length)
		outcomes[i] = append(outcomes[i], outcome{verdict, at, streams[i].length})
	}
	r.now = start + length
	return outcomes
}

// rateOut is the bits a second that leave between two times of a flood.
func rateOut(outcomes []outcome, from, to time.Duration) float64 {
	bytes := 0
	for _, o := range outcomes {
		if leaves := o.at + o.Delay; !o.Dropped && leaves >= from && leaves < to {
			bytes += o.length
		}
	}
	return float64(bytes) * 8 / (to - from).Seconds()
}

func countPassed(outcomes []outcome) (passed int) {
	for _, o := range outcomes {
		if !o.Dropped {
			passed++
		}
	}
	return passed
}

func (r *rig) total() maps.Totals {
	totals, err := r.Total()
	require.NoError(r.t, err)
	return totals
}

func (r *rig) rule(name string) maps.Totals {
	i := slices.IndexFunc(r.config.Resolved.Rules, func(rule policy.ResolvedRule) bool { return rule.Name == name })
	totals, err := r.Rule(r.config.Rules[i].Slot)
	require.NoError(r.t, err)
	return totals
}

func (r *rig) flows() map[maps.FlowKey]maps.Flow {
	all, err := r.Flows(r.config)
	require.NoError(r.t, err)
	byKey := map[maps.FlowKey]maps.Flow{}
	for _, flow := range all {
		byKey[flow.FlowKey] = flow
	}
	return byKey
}

func countOf(packets, length int) maps.Count {
	return maps.Count{Packets: uint64(packets), Bytes: uint64(packets * length)}
}
