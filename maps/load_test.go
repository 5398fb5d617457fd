package maps_test

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// load returns the program that is attached in earnest, which reads the real clock.
func load(t *testing.T, config maps.Config) (*maps.Set, *ebpf.Program) {
	if config.NeedsQuotaTable() && config.QuotaTable == nil {
		config.QuotaTable = newQuotaTable(t)
	}
	if !config.Resolved.Subscribers.IsZero() {
		config.Subscribers.Table = newSubscriberTable(t)
	}
	set, program, err := maps.Load(config, nil)
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, program.Close())
		assert.NoError(t, set.Close())
	})
	return set, program
}

// The verifier gives up at 1,000,000 instructions, and a load's time follows the count. Old kernels
// count several times as many as new ones.
func TestVerifierStaysUnderItsCeiling(t *testing.T) {
	const ceiling = 80_000
	const everything = "rate: 1mbit, flow-rate: 1mbit, per: src, rules: [{name: r, mark: 1, cgroup: /a, rate: 1mbit}]"
	const divided = `rate: 9mbit, flow-rate: 1mbit, per: dst, share-by: src-mac, rules: [{name: slow, dport: 1, rate: 1mbit},
		{name: share, dscp: ef, src-mac: "02:00:00:00:00:01", from: lan0, rate: 1mbit, peak: 2mbit, flow-rate: 1mbit, per: flow, weight: 3}]`
	type variant struct {
		name, limit string
		options     []option
	}
	variants := []variant{
		{"everything", everything, nil},
		{"divided", divided, nil},
		{"with quotas", "quota: 1GB/day, over-quota: 1mbit, " + divided, nil},
		{"with subscribers", `subscribers: a.csv, rate: 9mbit, quota: 1GB/day, flow-rate: 1mbit, per: dst,
			rules: [{name: site, site: a, rate: 1mbit, flow-rate: 1mbit, per: flow, weight: 3}]`, nil},
		{"plain", "rate: 1mbit", nil},
		{"plain with all it has", "rate: 1gbit, flow-rate: 1gbit, share-by: src, overhead: docsis", []option{withLeases}},
		{"plain at ingress", "rate: 1gbit, share-by: dst", []option{withLeases, func(c *maps.Config) { c.AtIngress = true }}},
		{"rules", "rate: 1mbit, rules: [{name: r, dport: 1}]", nil},
		{"with leases", "rate: 100gbit, flow-rate: 10gbit, rules: [{name: r, dport: 1, per: src}]", []option{withLeases}},
		{"no flows", everything, []option{func(c *maps.Config) { c.MaxFlows = 0 }}},
		{"observing without Ethernet", "observe: true, " + everything, []option{withoutEthernet}},
	}
	for _, qdiscKind := range []policy.Qdisc{policy.NoQdisc, policy.HTB, policy.FQ} {
		for _, v := range variants {
			t.Run(fmt.Sprintf("%s, qdisc %q", v.name, qdiscKind), func(t *testing.T) {
				t.Parallel()
				config := configOf(t, v.limit, v.options...)
				config.Resolved.Qdisc = qdiscKind
				_, program := load(t, config)
				info, err := program.Info()
				require.NoError(t, err)
				verified, isKnown := info.VerifiedInstructions()
				require.True(t, isKnown)
				t.Log(verified, "instructions verified")
				assert.Less(t, int(verified), ceiling)
			})
		}
	}
}

func TestAProgramThatWasNotPrunedStillLimits(t *testing.T) {
	for _, limit := range []string{"mode: police, rate: 8mbit, burst: 10000", "mode: leaky, rate: 8mbit, queue: 9000", "mode: police, rules: [{name: r, proto: udp, rate: 8mbit, burst: 10000}]"} {
		config := configOf(t, limit)
		pruned, err := maps.PrunedLength(config)
		require.NoError(t, err)
		undo := maps.RefusePruning()
		whole, lengthErr := maps.PrunedLength(config)
		simulator, err := maps.NewSimulator(config, nil)
		undo()
		require.NoError(t, errors.Join(lengthErr, err))
		assert.Greater(t, whole, pruned*3/2)
		r := &rig{Simulator: simulator, t: t, config: config, now: maps.Now()}
		assert.InDelta(t, 10, r.drain(frameOf(udp4), 1000), 1, limit)
		assert.NoError(t, simulator.Close())
	}
}

func TestAllCPUsAtOnceKeepTheBound(t *testing.T) {
	const length, bytesPerSecond = 1000, 1e6
	cpus, repeat := runtime.NumCPU(), scaled(400_000, 20_000)
	frame := append(frameOf(udp4), make([]byte, length)...)[:length]
	leased := ebpf.MustPossibleCPU() * 4 << 20
	for limit, burst := range map[string]int{
		"rate: 8mbit, burst: %d":                                              leased,
		"rate: 100gbit, flow-rate: 8mbit, flow-burst: %d":                     leased,
		"rules: [{name: r, proto: udp, rate: 8mbit, burst: %d}]":              leased,
		"flow-rate: 8mbit, flow-burst: %d":                                    10_000,
		"rate: 1gbit, rules: [{name: r, proto: udp, rate: 8mbit, burst: %d}]": 10_000,
	} {
		t.Run(fmt.Sprintf(limit, burst), func(t *testing.T) {
			set, program := load(t, configOf(t, "mode: police, "+fmt.Sprintf(limit, burst), withLeases))
			var senders errgroup.Group
			start := maps.Now()
			for range cpus {
				senders.Go(func() error {
					for range repeat / 100 { // a signal would start a longer run again
						if _, err := program.Run(&ebpf.RunOptions{Data: frame, Repeat: 100}); err != nil {
							return err
						}
					}
					return nil
				})
			}
			require.NoError(t, senders.Wait())
			bound := bytesPerSecond*(maps.Now()-start).Seconds() + float64(burst+cpus*length)
			total, err := set.Total()
			require.NoError(t, err)
			assert.LessOrEqual(t, float64(total.Passed.Bytes), bound)
			assert.Greater(t, float64(total.Passed.Bytes), 0.99*float64(burst))
			assert.GreaterOrEqual(t, int(total.Passed.Packets+total.Dropped.Packets), cpus*repeat)
			flows, err := set.Flows(maps.Config{})
			require.NoError(t, err)
			require.Len(t, flows, 1)
			assert.Equal(t, total.Counters, flows[0].Counters)
		})
	}
}

func TestHeavyFlowOutlastsTablePressure(t *testing.T) {
	for _, per := range []string{"flow", "dst"} {
		t.Run(per, func(t *testing.T) {
			r := newRig(t, "mode: police, flow-rate: 1mbit, per: "+per)
			_, size, err := r.TableUse()
			require.NoError(t, err)
			const length = 4 * time.Second
			strangers := stream{func(n int) []byte {
				key := udp6
				address := key.Dst.As16()
				copy(address[2:], fmt.Sprint(n+1))
				key.Dst = netip.AddrFrom16(address)
				return frameOf(key)
			}, 100, length / time.Duration(10*size)}
			outcomes := r.flood(length, steady(frameOf(udp4), 1000, 3e6), strangers)
			assert.InEpsilon(t, 1e6, rateOut(outcomes[0], time.Second, length), 0.05)
			total := r.total()
			assert.GreaterOrEqual(t, total.FlowsCreated, uint64(10*size))
			assert.EqualValues(t, len(outcomes[0])+len(outcomes[1]), total.Passed.Packets+total.Dropped.Packets)
		})
	}
}
