package loader_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func (s subject) usage() loader.Usage {
	s.t.Helper()
	all, err := s.Usage(s.status())
	require.NoError(s.t, err)
	require.Len(s.t, all, 1)
	return all[0]
}

func TestAQuotaStopsTCPAtItsAmount(t *testing.T) {
	t.Parallel()
	const senders = 2
	amount, quota := 20_000_000, "quota=20MB/1h"
	if labtest.Emulated() {
		amount, quota = 2_000_000, "quota=2MB/1h"
	}
	n := labtest.Pair(t)
	eth0, free := egressOf(t, n.Sender), listen(t, n.Receiver, n.Receiver.IPv4)
	eth0.set(quota + " rule=free proto=udp exempt=true")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	flows, err := lab.TCP{}.StartMany(ctx, n.Sender, n.Receiver, senders)
	require.NoError(t, err)
	await(t, "traffic is dropped", func() bool { return eth0.stats().Dropped.Packets > 0 })
	stop()
	var ended errgroup.Group
	for _, flow := range flows {
		ended.Go(flow.Wait)
	}
	require.NoError(t, ended.Wait())
	passed := eth0.stats().Passed.Bytes
	assert.GreaterOrEqual(t, eth0.usage().Used, uint64(amount))
	assert.Less(t, eth0.usage().Used, uint64(amount+senders*largestPacket))
	assert.InDelta(t, passed, eth0.usage().Used, 2000, "all but the link's own messages")
	assert.Greater(t, flows[0].Total()+flows[1].Total(), int64(amount/4), "all but what the sockets had not read yet")

	used := eth0.usage().Used
	neighbours, err := n.Sender.Netlink.NeighList(n.Sender.Index, 0)
	require.NoError(t, err)
	for _, neighbour := range neighbours {
		require.NoError(t, n.Sender.Netlink.NeighDel(&neighbour))
	}
	send(t, lab.UDP{Count: 3}, n.Sender, free)
	await(t, "exempt traffic arrives, after ARP", func() bool { return free.Count() == 3 })
	assert.Equal(t, used, eth0.usage().Used)
}

func TestBeyondAQuotaTrafficIsShapedToItsRate(t *testing.T) {
	t.Parallel()
	const quota = " quota=1GB/1h over-quota=2mbit"
	for _, settings := range []string{quota, "rate=50mbit rule=r proto=tcp,udp weight=2" + quota} {
		n := labtest.Pair(t, labtest.Silent)
		eth0 := egressOf(t, n.Sender)
		resolved := eth0.set(settings).Resolved
		slowed := resolved.Slowed
		if len(resolved.Rules) > 0 {
			slowed = resolved.Rules[0].Slowed
		}
		require.NoError(t, eth0.SetUsage(t.Context(), eth0.usage(), 1e9))
		stop := stream(t, lab.UDP{Rate: 6e6}, n.Sender, listen(t, n.Receiver, n.Receiver.IPv4))
		await(t, "the queue shows", func() bool {
			stats := eth0.stats()
			return stats.QueueDelay > 0 || len(stats.Rules) > 0 && stats.Rules[0].QueueDelay > 0
		})
		stop()
		assertTCPKeepsTo(t, slowed, lab.TCP{}, n.Sender, n.Receiver)
		assert.Positive(t, eth0.stats().Delayed.Packets)
		eth0.requireState(loader.Enforced)
	}
}

func TestBeyondItsParentsQuotaAChildWaits(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	out0, sink := egressOf(t, n.RouterOut), labtest.Sink(t, n.Receiver)
	out0.set("rate=100mbit rule=kids quota=1GB/1h over-quota=400kbit rule=tablet proto=udp parent=kids rate=50mbit")
	require.NoError(t, out0.SetUsage(t.Context(), out0.usage(), 1e9))
	start := time.Now()
	send(t, lab.UDP{Count: 12, Size: 1000}, n.Sender, sink)
	await(t, "all have arrived", func() bool { return sink.Count() == 12 })
	assert.Greater(t, time.Since(start), 120*time.Millisecond, "each takes 20 ms, but for the burst")
}

func TestTheKernelStartsTheNextWindowByItself(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink, start := egressOf(t, n.Sender), listen(t, n.Receiver, n.Receiver.IPv4), time.Now()
	eth0.set("quota=5p/200ms")
	defer stream(t, lab.UDP{Rate: 2e6}, n.Sender, sink)()
	await(t, "three windows have passed", func() bool { return sink.Count() >= 15 })
	assert.LessOrEqual(t, sink.Count(), 5*int(time.Since(start)/(200*time.Millisecond)+1))
	assert.Positive(t, eth0.stats().Dropped.Packets)
}

func TestBothDirectionsSpendAQuotaOfBoth(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	out := egressOf(t, n.Sender)
	in, there, here := out.ingress(), listen(t, n.Receiver, n.Receiver.IPv4), listen(t, n.Sender, n.Sender.IPv4)
	out.set("quota=10kB/1h")
	send(t, lab.UDP{Count: 6}, n.Sender, there)

	const both = "quota=10kB/1h quota-both=true rule=ssh sport=22 exempt=true"
	changes, err := out.try(both)
	require.NoError(t, err)
	require.Len(t, changes, 2)
	assert.Equal(t, limitOf(t, "quota=10kB/1h quota-both=true rule=ssh dport=22 exempt=true"), in.requireState(loader.Enforced).Limit)
	send(t, lab.UDP{Count: 6}, n.Receiver, here)
	await(t, "the download is held", func() bool { return in.stats().Dropped.Packets == 2 })
	send(t, lab.UDP{Count: 1}, n.Sender, there)
	assert.EqualValues(t, 1, out.stats().Dropped.Packets)
	assert.EqualValues(t, 12_000, out.usage().Used, "what arrives counts even if it is dropped")

	in.clear()
	assert.Contains(t, out.requireState(loader.Broken).Reason, "the other direction no longer spends")
	_, err = out.try(both)
	require.NoError(t, err)
	out.requireState(loader.Enforced)

	changes, err = out.try("quota=10kB/1h")
	require.NoError(t, err)
	assert.Equal(t, loader.Removed, changes[1].Action)
	assert.EqualValues(t, 6000, out.usage().Used, "its own count is back")

	in.set("mode=police rate=1mbit")
	changes, err = out.try(both)
	require.NoError(t, err)
	assert.Contains(t, changes[0].Warnings[0], "rule ssh is exempt in this direction only")
	_, err = out.try("")
	require.NoError(t, err)
	assert.Equal(t, limitOf(t, "mode=police rate=1mbit"), in.status().Limit, "a limit of its own stays")
}

func TestAQuotaOfBothOutlastsAFilesLimitInTheOtherDirection(t *testing.T) {
	t.Parallel()
	out, file := egressOf(t, labtest.Pair(t, labtest.Silent).Sender), loader.Source{Origin: loader.FromFile, File: "/nettb.yaml"}
	apply := func(requests ...loader.Request) {
		require.NoError(t, out.from.Do(func() error {
			_, err := out.Apply(t.Context(), requests, loader.ApplyOptions{Prune: &file})
			return err
		}))
	}
	apply(loader.Request{Target: out.target, Direction: policy.Ingress, Edit: loader.Replace(limitOf(t, "mode=police rate=1mbit")), Source: file})
	_, err := out.try("quota=10kB/1h quota-both=true")
	require.NoError(t, err)
	apply()
	assert.Equal(t, out.requireState(loader.Enforced).Limit, out.ingress().requireState(loader.Enforced).Limit)
}
