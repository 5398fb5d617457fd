package maps_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
)

// leasedBurst is large enough for every CPU to get a lease of 16 kB from a policer.
var leasedBurst = ebpf.MustPossibleCPU() * 256 * 16_000

func (r *rig) passedOnLeases() maps.Count {
	passed, err := r.PassedOnLeases()
	require.NoError(r.t, err)
	return passed
}

// Each limit gets a rate and a burst.
var leasingLimits = map[string]string{
	"target": "mode: police, rate: %s, burst: %s",
	"flow":   "mode: police, flow-rate: %s, flow-burst: %s",
	"rule":   "mode: police, rate: 100gbit, rules: [{name: r, proto: udp, rate: %s, burst: %s}]",
}

// Leases that are taken before a pause and spent after it come on top of a bucket that has filled again.
func TestLeasesAddNothingToTheBurst(t *testing.T) {
	const length = 4000
	for name, limit := range leasingLimits {
		for rate, burst := range map[string]string{"8mbit": fmt.Sprint(leasedBurst), "1000pps": fmt.Sprint(leasedBurst/1000, "p")} {
			t.Run(name+" "+rate, func(t *testing.T) {
				t.Parallel()
				r, frame, want := newRig(t, fmt.Sprintf(limit, rate, burst), withLeases), frameOf(udp4), leasedBurst/length
				if rate == "1000pps" {
					want = leasedBurst / 1000
				}
				require.True(t, r.passes(frame, length))
				r.now += time.Hour
				passed := r.drain(frame, length)
				assert.LessOrEqual(t, passed, want)
				assert.GreaterOrEqual(t, passed, want-want/256-1)
				assert.Greater(t, int(r.passedOnLeases().Packets), want/4, "the fast path is in use")

				counters := maps.Counters{Passed: countOf(1+passed, length), Dropped: countOf(1, length)}
				assert.Equal(t, counters, r.total().Counters)
				assert.Equal(t, counters, r.flows()[udp4].Counters)
				if name == "rule" {
					assert.Equal(t, counters, r.rule("r").Counters)
				}
			})
		}
	}
}

func TestALowerLimitVoidsTheLeases(t *testing.T) {
	for name, limit := range leasingLimits {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, frame := newRig(t, fmt.Sprintf(limit, "10gbit", "1GB"), withLeases), frameOf(udp4)
			r.now = longAgo
			for _, rate := range []string{"10gbit", "1mbit"} {
				r.set(fmt.Sprintf(limit, "10gbit", fmt.Sprint(2*leasedBurst)))
				r.now += 100 * time.Millisecond
				before := r.passedOnLeases()
				require.Equal(t, 3, countPassed(r.flood(3*time.Microsecond, steady(frame, 1000, 8e9))[0]))
				require.NotEqual(t, before, r.passedOnLeases())
				r.set(fmt.Sprintf(limit, rate, "5000"))
				assert.InDelta(t, 5, r.drain(frame, 1000), 1, rate)
			}
		})
	}
}

func TestAFlowsLeasePaysForTheOverhead(t *testing.T) {
	r := newRig(t, "mode: police, overhead: 114, flow-rate: 8mbit, flow-burst: 4MB", withLeases)
	passed := r.drain(frameOf(udp4), 900)
	assert.InDelta(t, 4000-10, passed, 10)
	assert.NotZero(t, r.passedOnLeases())
	assert.Equal(t, countOf(passed, 900), r.flows()[udp4].Passed)
}

func TestALeaseLetsNoPacketOvertakeItsFlow(t *testing.T) {
	r, frame := newRig(t, "mode: shape, flow-rate: 8mbit, flow-burst: 200kB, flow-queue: 10s", withLeases), frameOf(udp4)
	r.offer(frame, 1000)
	require.Zero(t, r.offer(frame, 1000).Delay)
	require.NotZero(t, r.passedOnLeases())
	var last maps.Verdict
	for last.Delay == 0 {
		last = r.offer(frame, 20_000) // more than the lease, which stays unspent
		require.False(t, last.Dropped)
	}
	assert.Greater(t, r.offer(frame, 1000).Delay, last.Delay)
}

func TestFlowCountersOutlastTheOdometer(t *testing.T) {
	const packets, length = 100, 1000
	r, frame := newRig(t, "mode: police, flow-rate: 8mbit, flow-burst: 4MB", withLeases), frameOf(udp4)
	r.offer(frame, length)
	wound := maps.Count{Packets: 5<<26 - packets/2, Bytes: 7<<38 - packets*length/4}
	require.NoError(t, r.WindOdometers(wound))
	for sent := 2; sent <= packets; sent++ {
		r.offer(frame, length)
		require.Equal(t, wound.Plus(countOf(sent, length)), r.flows()[udp4].Passed)
	}
}

func TestTheFastPathNotesWhenAFlowWasSeen(t *testing.T) {
	const longestJiffy = 10 * time.Millisecond
	set, program := load(t, configOf(t, "mode: police, rate: 100gbit", withLeases))
	var before time.Duration
	// The last packet, at the latest, finds a lease on its CPU.
	for i := 0; i <= ebpf.MustPossibleCPU(); i++ {
		time.Sleep(5 * longestJiffy)
		before = maps.Now()
		_, err := program.Run(&ebpf.RunOptions{Data: append(frameOf(udp4), make([]byte, 64)...)})
		require.NoError(t, err)
		if passed, _ := set.PassedOnLeases(); passed.Packets > 0 {
			flows, err := set.Flows(maps.Config{})
			require.NoError(t, err)
			assert.Greater(t, flows[0].SeenAt, before-2*longestJiffy)
			assert.Less(t, flows[0].SeenAt, maps.Now()+3*longestJiffy)
			return
		}
	}
	t.Fatal("no packet took the fast path")
}

// The table's key is a hash, which Go works out too when it copies flows to a larger table.
func TestEveryPartOfTheKeyTellsFlowsApart(t *testing.T) {
	keys := []maps.FlowKey{udp4, tcp4, udp6, withPorts(udp4, 1001, 2000), withPorts(udp4, 1000, 2001), withPorts(udp4, 2000, 1000)}
	for _, key := range []maps.FlowKey{udp4, udp6} {
		for i := range key.Src.BitLen() / 8 {
			flip := func(address netip.Addr) netip.Addr {
				bytes := address.AsSlice()
				bytes[i] ^= 0x80
				address, _ = netip.AddrFromSlice(bytes)
				return address
			}
			from, to := key, key
			from.Src, to.Dst = flip(key.Src), flip(key.Dst)
			keys = append(keys, from, to)
		}
	}
	r := newRig(t, "mode: police, rate: 100gbit, max-flows: 1024", withLeases)
	for range 2 {
		for _, key := range keys {
			r.offer(frameOf(key), 100)
			r.offer(frameOf(key), 100)
		}
		r.set("mode: police, rate: 100gbit, max-flows: 65536")
	}
	flows := r.flows()
	assert.Len(t, flows, len(keys))
	for _, key := range keys {
		assert.Equal(t, countOf(4, 100), flows[key].Passed, key)
	}
}

// An evicted flow would come back with its counters at zero.
func TestAFlowOnTheFastPathOutlastsAFlood(t *testing.T) {
	const length, strangersForEach = 1000, 8
	r := newRig(t, "mode: police, rate: 100gbit, flow-rate: 100gbit, max-flows: 1024", withLeases)
	_, size, err := r.TableUse()
	require.NoError(t, err)
	packets := 5 * int(size) / strangersForEach
	for i := range packets {
		r.now += time.Millisecond
		r.offer(frameOf(udp4), length)
		for stranger := range strangersForEach {
			r.offer(frameOf(withPorts(udp6, i, stranger)), length)
		}
	}
	assert.Greater(t, r.total().FlowsCreated, 4*uint64(size))
	assert.Greater(t, int(r.passedOnLeases().Packets), packets*9/10)
	assert.Equal(t, countOf(packets, length), r.flows()[udp4].Passed)
}
