package maps_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/maps"
)

func (r *rig) wasFull() bool {
	at, err := r.TableFullAt()
	require.NoError(r.t, err)
	return at != 0
}

// newHost returns a frame of a flow with an address of its own.
func newHost(n int) []byte {
	key := udp4
	key.Src = netip.AddrFrom4([4]byte{11, byte(n >> 16), byte(n >> 8), byte(n)})
	return frameOf(key)
}

// fillTable offers so many new flows at one instant that every entry is in debt.
func (r *rig) fillTable(first int) {
	for n := range 4 * int(r.config.MaxFlows) {
		r.offer(newHost(first+n), 1000)
	}
	require.True(r.t, r.wasFull())
}

func TestMoreBusyFlowsThanEntriesEachKeepToTheRate(t *testing.T) {
	const length, every, rounds, bytesPerSecond, burst = 1000, 250 * time.Millisecond, 16, 2000, 2000
	for settings, entries := range map[string]int{
		"mode: police, per: flow": scaled(16384, 256), "mode: police, per: src": scaled(1024, 256),
		"mode: shape, per: flow": scaled(1024, 256), "mode: shape, per: src": scaled(1024, 256),
	} {
		t.Run(settings, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, fmt.Sprintf("flow-rate: 16kbit, flow-burst: %d, max-flows: %d, %s", burst, entries, settings))
			flows, end := entries*17000/16384, r.now+rounds*every
			sent := make([]int, flows)
			for range rounds {
				for n := range flows {
					if verdict := r.offer(newHost(n), length); !verdict.Dropped && r.now+verdict.Delay < end {
						sent[n] += length
					}
					r.now += every / time.Duration(flows)
				}
			}
			due, served := int(bytesPerSecond*rounds*every/time.Second), 0
			most := due + burst + length
			if settings == "mode: shape, per: src" {
				most += 3 * length // a flow with a new entry seems sparse, and may skip its address's queue
			}
			for n, bytes := range sent {
				require.LessOrEqual(t, bytes, most, "flow %d", n)
				if bytes >= due {
					served++
				}
			}
			// The secret hash leaves some sets with room, by chance up to a tenth of the entries.
			assert.Greater(t, served, entries*85/100, "flows that get their rate")
			assert.True(t, r.wasFull())
			total := r.total()
			assert.Equal(t, countOf(flows*rounds, length), total.Passed.Plus(total.Dropped))
		})
	}
}

func TestAHalfFullTableHasRoomForEveryFlow(t *testing.T) {
	entries := scaled(4096, 256)
	r := newRig(t, fmt.Sprint("mode: police, flow-rate: 16kbit, max-flows: ", entries))
	for round := range 3 { // the later ones find the table full of stale entries
		for n := range entries / 2 {
			r.offer(newHost(round*entries+n), 1000)
		}
		r.now += time.Minute
	}
	assert.False(t, r.wasFull())
}

// A flow that keeps within its rate owes nothing most of the time.
func TestFlowsThatWereThereKeepTheirRateInAFlood(t *testing.T) {
	for _, per := range []string{"flow", "src"} {
		t.Run(per, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "mode: police, flow-rate: 80kbit, max-flows: 256, per: "+per)
			modest, greedy := steady(newHost(0), 100, 2e3), steady(newHost(1), 1000, 400e3)
			r.flood(2*time.Second, modest, greedy)
			strangers := stream{func(n int) []byte { return newHost(2 + n) }, 1500, 250 * time.Microsecond}
			outcomes := r.flood(2*time.Second, modest, greedy, strangers)
			require.True(t, r.wasFull())
			assert.Equal(t, len(outcomes[0]), countPassed(outcomes[0]))
			assert.InEpsilon(t, 80e3, rateOut(outcomes[1], 0, 2*time.Second), 0.06)
		})
	}
}

func TestAnEntryGivesNoSecondBurstAfterTheSharedBucket(t *testing.T) {
	for _, per := range []string{"flow", "src"} {
		r := newRig(t, "mode: police, flow-rate: 8kbit, flow-burst: 100kB, max-flows: 256, per: "+per)
		r.fillTable(1)
		r.drain(newHost(0), 1000)
		r.now += 3 * time.Second // the others have paid off their one packet
		assert.InDelta(t, 3, r.drain(newHost(0), 1000), 1, per)
		assert.Zero(t, r.drain(newHost(0), 1000), per)
	}
}

func TestEachRulesNewcomersHaveTheirOwnBucket(t *testing.T) {
	r := newRig(t, "mode: police, flow-rate: 16kbit, max-flows: 256, rules: [{name: fast, dport: 1, flow-rate: 80mbit}]")
	r.fillTable(1)
	outcomes := r.flood(100*time.Millisecond, steady(newHost(0), 100, 1e6), steady(toPort(1), 1000, 8e6))
	assert.LessOrEqual(t, countPassed(outcomes[0]), 3)
	assert.Equal(t, len(outcomes[1]), countPassed(outcomes[1]))
}

func TestASmallerTableGivesNoNewBurst(t *testing.T) {
	const limit, flows = "mode: police, flow-rate: 1pps, flow-burst: 1p, max-flows: %d, per: %s", 400
	for _, per := range []string{"flow", "src"} {
		r := newRig(t, fmt.Sprintf(limit, 1024, per))
		for n := range flows {
			require.Equal(t, 1, r.drain(newHost(n), 100))
		}
		r.set(fmt.Sprintf(limit, 256, per))
		for n := range flows {
			require.Zero(t, r.drain(newHost(n), 100), "per %s, flow %d", per, n)
		}
		r.now += time.Second
		assert.Equal(t, 1, r.drain(newHost(0), 100))
	}
}

// rivalsForOneSet returns flows that can only be in the first set. Finding them takes the seeds.
func rivalsForOneSet(t *testing.T, set *maps.Set, count int) (rivals []maps.FlowKey) {
	setsOf, err := set.SetsOf()
	require.NoError(t, err)
	for n := 0; len(rivals) < count; n++ {
		if key := withPorts(udp4, n>>16, n); setsOf(key) == [2]uint32{} {
			rivals = append(rivals, key)
		}
	}
	return rivals
}

func TestFlowsThatCrowdOneSetOfALimitSpreadOutInAnother(t *testing.T) {
	config := configOf(t, "mode: police, flow-rate: 16kbit, max-flows: 256")
	var rivals []maps.FlowKey
	for _, wantEntries := range []int{8, 40} {
		simulator, err := maps.NewSimulator(config, nil)
		require.NoError(t, err)
		defer simulator.Close()
		r := &rig{Simulator: simulator, t: t, config: config, now: maps.Now()}
		if rivals == nil {
			rivals = rivalsForOneSet(t, r.Set, 40)
		}
		for _, key := range rivals {
			r.offer(frameOf(key), 1000)
		}
		assert.Len(t, r.flows(), wantEntries)
	}
}

// Two flows can have only one entry, and take it from each other as fast as two CPUs can. Each has a
// packet length of its own, so one packet under the other's name shows in the bytes.
func TestCPUsThatRaceForAnEntryCountEachFlowUnderItsOwnName(t *testing.T) {
	const others, repeat = 7, 500
	for name, config := range map[string]maps.Config{
		// Matching the rules keeps a packet at its entry for long.
		"general path": configOf(t, "mode: police, rate: 1tbit, max-flows: 256, rules: [{name: r, proto: tcp}]"),
		"fast path":    configOf(t, "mode: police, rate: 1tbit, max-flows: 256", withLeases),
	} {
		t.Run(name, func(t *testing.T) {
			set, program := load(t, config)
			keys := rivalsForOneSet(t, set, others+2)
			lengthOf := map[maps.FlowKey]int{keys[others]: 1009, keys[others+1]: 1013}
			send := func(key maps.FlowKey, length, times int) error {
				_, err := program.Run(&ebpf.RunOptions{Data: append(frameOf(key), make([]byte, length)...)[:length], Repeat: uint32(times)})
				return err
			}
			for _, key := range keys[:others] {
				require.NoError(t, send(key, 100, 1))
			}
			require.NoError(t, set.HoldFlows())
			check := func() error {
				flows, err := set.Flows(maps.Config{})
				for _, flow := range flows {
					if length := uint64(lengthOf[flow.FlowKey]); length != 0 && flow.Passed.Bytes%length != 0 {
						return fmt.Errorf("the flow with packets of %d bytes has %+v", length, flow.Passed)
					}
				}
				return err
			}
			ctx, stop := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer stop()
			var senders errgroup.Group
			var rounds [2]int
			for i, key := range keys[others:] {
				senders.Go(func() (err error) {
					for ; err == nil && (ctx.Err() == nil || rounds[i] < 20); rounds[i]++ {
						err = errors.Join(send(key, lengthOf[key], repeat), check())
					}
					return err
				})
			}
			require.NoError(t, senders.Wait())
			total, err := set.Total()
			require.NoError(t, err)
			// A signal starts a run again, so there can be more packets. They still come in these two lengths.
			more := total.Passed.Minus(countOf(others, 100).Plus(countOf(repeat*rounds[0], 1009)).Plus(countOf(repeat*rounds[1], 1013)))
			assert.GreaterOrEqual(t, int(total.Passed.Packets), others+repeat*(rounds[0]+rounds[1]))
			assert.True(t, 1009*more.Packets <= more.Bytes && more.Bytes <= 1013*more.Packets, "%+v more than was sent", more)
			assert.Zero(t, total.Dropped)
			assert.Greater(t, total.FlowsCreated, uint64(others+1), "the entry does change hands")
		})
	}
}
