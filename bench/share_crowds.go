package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

// crowdRows are the cases in which a queue has too much of something: flows, rules, or packets at once.
func crowdRows() []row {
	return []row{
		keyFramesRow(), crowdRow(200, 10*mbit), crowdRow(1000, 50*mbit), slowPingRow(),
		trickleRow(), lateRuleRow(), cappedShareRow(), newFlowsRow(),
	}
}

// host gives the sender one more address.
func host(n *lab.Network, number int) netip.Addr {
	addr := netip.AddrFrom4([4]byte{10, 0, 1, byte(3 + number)})
	check(n.Sender.AddAddress(netip.PrefixFrom(addr, 24)))
	check(n.Sender.Peer.AddNeighbour(addr))
	return addr
}

// withManyRules is withRules in one command. It takes each rule's keys as a config file has them.
func withManyRules(rate float64, keysByPort ...string) limiter {
	return limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		text := fmt.Sprintf("version: 1\nlimits:\n- target: %s\n  rate: %s\n  rules:\n", end.Name, bits(rate))
		for i, keys := range keysByPort {
			text += fmt.Sprintf("  - {name: r%d, dport: %d, %s}\n", i, firstPort+i, keys)
		}
		file := filepath.Join(t.dir, "limits.yaml")
		check(os.WriteFile(file, []byte(text), 0o600))
		t.nettb(end.Namespace, "apply", "-f", file)
	}}
}

// lost stops a stream, and returns the part of it that has not arrived a second later.
func (s timedStream) lost(t *trial) float64 {
	sent := s.stop()
	t.sleep(time.Second)
	return 1 - float64(s.sink.Count())/float64(sent)
}

func keyFramesRow() row {
	return row{
		name: "a call of 1.2 Mbit/s with a key frame of 48 kB every 2 s, forwarded, 4.7 Mbit/s", load: 1.0 / 8,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			t.ready()
			sink := t.sink(n.Receiver, firstPort)
			sent := 0
			for range 3 {
				sent += must(lab.UDP{SourcePort: firstPort, Size: 1242, Count: 40}.Send(t.ctx, n.Sender, sink.Addr))
				sent += must(lab.UDP{SourcePort: firstPort, Size: 1242, Count: 240, Rate: 1.2 * mbit}.Send(t.ctx, n.Sender, sink.Addr))
			}
			t.sleep(200 * time.Millisecond)
			return sample{float64(sink.Count()) / float64(sent)}
		}, fairQueues(4.7*mbit)...),
		show: showShare, targets: []target{between("all arrive", 0, 1, 1)},
	}
}

func crowdRow(count int, rate float64) row {
	const queries, queryBytes, queriesASecond = 250, 80, 50
	return row{
		name: fmt.Sprintf("a call and DNS beside %d TCP, forwarded, %s", count, rateName(rate)), load: 0.5,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			t.ready()
			flows(count).start(t, n, firstPort, rate)
			t.sleep(settling)
			call, server := t.startTimed(n, secondPort, 200, 1, 20*time.Millisecond), t.sink(n.Receiver, 53)
			must(lab.UDP{Count: queries, Flows: queries, Size: queryBytes, Rate: queriesASecond * 8 * queryBytes}.Send(t.ctx, n.Sender, server.Addr))
			return sample{call.lost(t), 1 - float64(server.Count())/queries}
		}, fairQueues(rate)...),
		show:    func(s sample) string { return fmt.Sprintf("%.1f and %.1f%% lost", 100*s[0], 100*s[1]) },
		targets: []target{between("the call under 1%", 0, 0, 0.01), between("DNS too", 1, 0, 0.01)},
	}
}

func slowPingRow() row {
	const rate, count = 0.512 * mbit, 15
	return row{
		name: "a ping each second beside 32 TCP, forwarded, " + rateName(rate), load: 1.0 / 8,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, true)
			t.ready()
			flows(32).start(t, n, firstPort, rate)
			pings := must(n.Sender.Ping(t.ctx, n.Receiver.IPv4, count, time.Second))
			return sample{milliseconds(pings.Median()), milliseconds(slices.Max(pings.Times)), float64(count - len(pings.Times))}
		}, fairQueues(rate)...),
		show:    func(s sample) string { return fmt.Sprintf("%.1f ms, at worst %.1f, %.0f lost", s[0], s[1], s[2]) },
		targets: []target{between("at most 50 ms", 0, 0, 50)},
	}
}

func trickleRow() row {
	const rate = 8 * mbit
	idle := slices.Repeat([]string{"weight: 1"}, 14)
	return shareRow("a flood beside one in a `high` share, and 14 idle shares", rate, true,
		against(contest(rate, udpFlood, udpFlood, true), withManyRules(rate, append([]string{"weight: 1", "priority: high"}, idle...)...)),
		between("at least 2%", 0, 0.0195, 0.05))
}

func lateRuleRow() row {
	const rate, hosts = 16 * mbit, 8
	rules := append(slices.Repeat([]string{"rate: 1mbit"}, 16), "share-by: src, rate: "+bits(rate))
	return row{
		name: fmt.Sprintf("%d hosts with 1 to %[1]d TCP under `share-by` in a 17th rule, local, %s", hosts, rateName(rate)), load: 0.25,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.ready()
			var meters []*lab.Meter
			for i := range hosts {
				meters = append(meters, traffic{1 + i, host(n, i)}.start(t, n, uint16(firstPort+len(rules)-1), rate))
			}
			t.sleep(settling)
			parts := t.watchNow(n.Receiver, shortened(shareWindow, time.Second)).shares(meters, rate/hosts)
			return sample{slices.Min(parts), slices.Max(parts)}
		}, withManyRules(100*mbit, rules...)),
		show:    func(s sample) string { return fmt.Sprintf("%.0f to %.0f%% of an equal part", 100*s[0], 100*s[1]) },
		targets: []target{between("at least 80%", 0, 0.8, 1.2), between("at most 120%", 1, 0.8, 1.2)},
	}
}

func cappedShareRow() row {
	rate := sharedRate()
	return row{
		name: "weights 4 and 1 beside a capped share of weight 50, 1 TCP each, local, " + rateName(rate), load: 0.25, rounds: 3,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.ready()
			var meters []*lab.Meter
			for i := range uint16(3) {
				meters = append(meters, flows(1).start(t, n, firstPort+i, rate))
			}
			t.sleep(settling)
			parts := t.watchNow(n.Receiver, shortened(shareWindow, time.Second)).shares(meters, rate)
			return sample{parts[0] / parts[1]}
		}, withRules(rate, "--weight 4", "--weight 1", "--weight 50 --rate "+bits(rate/5))),
		show:    func(s sample) string { return fmt.Sprintf("%.2f to 1", s[0]) },
		targets: []target{between("3.8 to 4.2", 0, 3.8, 4.2)},
	}
}

func newFlowsRow() row {
	const rate, perSecond = 20 * mbit, 60_000
	return row{
		name: "1 TCP beside another host's 60,000 new UDP flows a second, local, " + rateName(rate), load: 0.5,
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			t.ready()
			t.send(n.Sender, lab.Frames{Frame: frames(n, 100, 0, endless), PerSecond: perSecond})
			meter := traffic{1, host(n, 0)}.start(t, n, firstPort, rate)
			t.sleep(settling)
			return t.watchNow(n.Receiver, shortened(2*time.Second, time.Second)).shares([]*lab.Meter{meter}, rate)
		}, fairQueues(rate)...),
		show: showShare, targets: []target{between("at least 40%", 0, 0.4, 1)},
	}
}
