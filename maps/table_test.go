package maps_test

import (
	"context"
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
			for n, bytes := range sent {
				require.LessOrEqual(t, bytes, due+burst+length, "flow %d", n)
				if bytes >= due {
					served++
				}
			}
			assert.Greater(t, served, entries*94/100, "flows that get their rate")
			assert.True(t, r.wasFull())
			total := r.total()
			assert.Equal(t, countOf(flows*rounds, length), total.Passed.Plus(total.Dropped))
		})
	}
}

func TestATableHasRoomUntilItIsNearlyFull(t *testing.T) {
	entries := scaled(4096, 256)
	r := newRig(t, fmt.Sprint("mode: police, flow-rate: 16kbit, max-flows: ", entries))
	for round := range 3 { // the later ones find the table full of stale entries
		for n := range entries * 2 / 3 {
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

// Each flow has a packet length of its own, so one packet under another's name shows in the bytes.
// While packets are being counted the two numbers can differ, but the bytes stay a multiple of the length.
func TestCPUsThatRaceForAnEntryCountEachFlowUnderItsOwnName(t *testing.T) {
	const senders, repeat = 2, 3
	lengths := []int{101, 103, 107, 109, 113, 127, 131, 137, 139, 149, 151, 157}
	for name, options := range map[string][]option{"general path": nil, "fast path": {withLeases}} {
		t.Run(name, func(t *testing.T) {
			set, program := load(t, configOf(t, "mode: police, rate: 100gbit, max-flows: 256", options...))
			lengthOf, frames := map[maps.FlowKey]uint64{}, [][]byte{}
			for i, key := range rivalsForOneSet(t, set, len(lengths)) {
				lengthOf[key], frames = uint64(lengths[i]), append(frames, append(frameOf(key), make([]byte, lengths[i])...)[:lengths[i]])
			}
			check := func() error {
				flows, err := set.Flows(maps.Config{})
				for _, flow := range flows {
					if length := lengthOf[flow.FlowKey]; length == 0 || flow.Passed.Bytes%length != 0 {
						return fmt.Errorf("the flow with packets of %d bytes has %+v", length, flow)
					}
				}
				return err
			}
			ctx, stop := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer stop()
			var group errgroup.Group
			var sent [senders]maps.Count
			for sender := range senders {
				group.Go(func() (err error) {
					for i := 0; err == nil && (ctx.Err() == nil || i < 200); i++ {
						frame := frames[i*(1+4*sender)%len(frames)]
						for run := 0; run < repeat && err == nil; run++ {
							_, err = program.Run(&ebpf.RunOptions{Data: frame})
						}
						if sent[sender] = sent[sender].Plus(countOf(repeat, len(frame))); err == nil && i%8 == 0 {
							err = check()
						}
					}
					return err
				})
			}
			require.NoError(t, group.Wait())
			total, err := set.Total()
			require.NoError(t, err)
			assert.Equal(t, maps.Counters{Passed: sent[0].Plus(sent[1])}, total.Counters)
			assert.Greater(t, total.FlowsCreated, uint64(4*len(frames)), "entries do change hands")
			flows, err := set.Flows(maps.Config{})
			require.NoError(t, err)
			assert.Len(t, flows, 8)
			for _, flow := range flows {
				assert.Equal(t, flow.Passed.Packets*lengthOf[flow.FlowKey], flow.Passed.Bytes, "a flow has one entry, with only its own packets")
				delete(lengthOf, flow.FlowKey)
			}
		})
	}
}
