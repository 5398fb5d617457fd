package main

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var shareSuite = suite{
	name: "share",
	method: "Two kinds of traffic compete, told apart by port or by source address. Parts are of the target's rate, in wire bytes at the receiver, " +
		"over 5 s after the first 2. TCP is cubic, and a flood is UDP at twice the rate. htb has a class for each share, with fq_codel where the " +
		"kernel has it. A call is 50 packets a second of 1,000 bytes, and its delay is the 95th percentile, less the median on the idle link.",
	rows: func() (rows []row) {
		for _, forwarded := range []bool{true, false} {
			rows = append(rows,
				equalSharesRow(forwarded), equalHostsRow(sharedRate(), forwarded), equalHostsRow(10*mbit, forwarded),
				weightsRow(flows(16), forwarded), weightsRow(udpFlood, forwarded), leftoverRow(forwarded),
				guaranteeRow(flows(16), forwarded), guaranteeRow(udpFlood, forwarded),
				loneShareRow(forwarded), priorityRow(forwarded),
				slowRuleRow(flows(1), forwarded), slowRuleRow(udpFlood, forwarded),
				manyFlowsRow(40, forwarded), manyFlowsRow(100, forwarded), orderRow(forwarded))
		}
		rows = append(rows, reportedDelayRow(false), reportedDelayRow(true), policedPingRow())
		return append(rows, crowdRows()...)
	},
}

// The two kinds of traffic go to these ports.
const firstPort, secondPort = 5001, 5002

const settling, shareWindow = 2 * time.Second, 5 * time.Second

func sharedRate() float64 {
	if emulated {
		return 20 * mbit
	}
	return 100 * mbit
}

// traffic is so many TCP flows, or with none a flood.
type traffic struct {
	flows  int
	source netip.Addr
}

var udpFlood traffic

func flows(count int) traffic { return traffic{flows: count} }

func (k traffic) String() string {
	if k.flows == 0 {
		return "a flood"
	}
	return fmt.Sprintf("%d TCP", k.flows)
}

func (k traffic) start(t *trial, n *lab.Network, port uint16, rate float64) *lab.Meter {
	if k.flows == 0 {
		sink := t.sink(n.Receiver, port)
		t.sendUDP(n.Sender, lab.UDP{Size: 1442, Rate: 2 * rate}, sink.Addr)
		return sink.Meter
	}
	meter := lab.NewMeter()
	t.startTCP(n.Sender, n.Receiver, lab.TCP{Port: port, Source: k.source, Meter: meter}, k.flows)
	return meter
}

// withRules is nettb with a rate, and a rule for each port that has flags.
func withRules(rate float64, flagsByPort ...string) limiter {
	return limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		nettb("--rate", bits(rate)).install(t, end)
		for i, flags := range flagsByPort {
			if flags != "" {
				nettb(strings.Fields(fmt.Sprintf("--rule r%d --dport %d %s", i, firstPort+i, flags))...).install(t, end)
			}
		}
	}}
}

// htbShare is one of htb's two classes. Its rates are parts of the whole.
type htbShare struct {
	rate, ceil   float64
	prio, weight int
}

func htbShares(rate float64, shares ...htbShare) limiter {
	name, script := "htb", "qdisc add dev DEV root handle 1: htb default 11\n"+htbClass(1, rate)
	for i, share := range shares {
		script += fmt.Sprintf("class add dev DEV parent 1:1 classid 1:1%d htb rate %s ceil %s burst %[4]d cburst %[4]d prio %d quantum %d\n",
			i, bits(share.rate*rate), bits(share.ceil*rate), peerBurst(rate), share.prio, 72000*share.weight)
		if hasCodel() {
			name = "htb with fq_codel"
			script += fmt.Sprintf("qdisc add dev DEV parent 1:1%d fq_codel\n", i)
		}
	}
	return tc(name, script+fmt.Sprintf("filter add dev DEV parent 1: protocol ip u32 match ip dport %d 0xffff flowid 1:10", firstPort))
}

// withCake adds cake, if the kernel has it.
func withCake(rate float64, options string, limiters ...limiter) []limiter {
	if hasCake() {
		return append(limiters, tc("cake", "qdisc add dev DEV root cake bandwidth "+bits(rate)+" "+options))
	}
	return limiters
}

// contest measures each kind of traffic's part of the rate, and their total.
func contest(rate float64, first, second traffic, forwarded bool) func(*trial, limiter) sample {
	return func(t *trial, l limiter) sample {
		n := t.limited(l, forwarded)
		if first.source.IsValid() {
			check(n.Sender.AddAddress(netip.PrefixFrom(first.source, 24)))
			check(n.Sender.Peer.AddNeighbour(first.source))
		}
		t.ready()
		meters := []*lab.Meter{first.start(t, n, firstPort, rate), second.start(t, n, secondPort, rate)}
		t.sleep(settling)
		w := t.watchNow(n.Receiver, shortened(shareWindow, time.Second))
		return append(w.shares(meters, rate), w.tcpRate()/rate)
	}
}

func shareRow(name string, rate float64, forwarded bool, entries []entry, targets ...target) row {
	return row{
		name: fmt.Sprintf("%s, %s, %s", name, pathName(forwarded), rateName(rate)), load: max(loadAt(rate), 1.0/8),
		entries: entries, targets: append(targets, between("total at most 101%", 2, 0, 1.01)),
		show: func(s sample) string {
			return fmt.Sprintf("%.1f and %.1f%%, total %.1f%%", 100*s[0], 100*s[1], 100*s[2])
		},
	}
}

func between(text string, figure int, least, most float64) target {
	return target{text, func(r results) bool { return r.own()[figure] >= least && r.own()[figure] <= most }}
}

var halves = []target{between("45 to 55%", 0, 0.45, 0.55), between("the other too", 1, 0.45, 0.55)}

func equalSharesRow(forwarded bool) row {
	rate, half := sharedRate(), htbShare{0.5, 1, 0, 1}
	return shareRow("equal shares, 30 TCP and 1", rate, forwarded,
		against(contest(rate, flows(30), flows(1), forwarded), withRules(rate, "--weight 1"), htbShares(rate, half, half)), halves...)
}

func equalHostsRow(rate float64, forwarded bool) row {
	half, busy := htbShare{0.5, 1, 0, 1}, traffic{30, netip.MustParseAddr("10.0.1.3")}
	limiters := withCake(rate, "dual-srchost", nettb("--rate", bits(rate), "--share-by", "src"), htbShares(rate, half, half))
	return shareRow("two hosts under `share-by`, 30 TCP and 1", rate, forwarded, against(contest(rate, busy, flows(1), forwarded), limiters...), halves...)
}

func weightsRow(lighter traffic, forwarded bool) row {
	rate := sharedRate()
	return shareRow(fmt.Sprintf("weights 1 and 3, %s and 1 TCP", lighter), rate, forwarded,
		against(contest(rate, lighter, flows(1), forwarded), withRules(rate, "", "--weight 3"), htbShares(rate, htbShare{0.25, 1, 0, 1}, htbShare{0.75, 1, 0, 3})),
		between("22 to 28%", 0, 0.22, 0.28), between("72 to 78%", 1, 0.72, 0.78))
}

// leftoverRow has weights divide a rate that an idle share could claim, so that HTB lends all of it.
func leftoverRow(forwarded bool) row {
	const rate = 20 * mbit
	return shareRow("weights 1 and 3 beside an idle `high` share, 16 TCP and 1", rate, forwarded,
		against(contest(rate, flows(16), flows(1), forwarded), withRules(rate, "", "--weight 3", "--priority high")),
		between("22 to 28%", 0, 0.22, 0.28), between("72 to 78%", 1, 0.72, 0.78))
}

func priorityRow(forwarded bool) row {
	rate := sharedRate()
	return shareRow("`low` and `high`, 16 TCP and 1", rate, forwarded,
		against(contest(rate, flows(16), flows(1), forwarded), withRules(rate, "--priority low", "--priority high"),
			htbShares(rate, htbShare{0.01, 1, 1, 1}, htbShare{0.01, 1, 0, 1})),
		between("`low` alive", 0, 1e-4, 1), between("`high` at least 90%", 1, 0.9, 2))
}

func slowRuleRow(slow traffic, forwarded bool) row {
	const rate = 10 * mbit
	return shareRow(fmt.Sprintf("%s in a rule of 1 Mbit/s with a queue of 5 s, and 1 TCP", slow), rate, forwarded,
		against(contest(rate, slow, flows(1), forwarded), withRules(rate, "--rate 1mbit --queue 5s")),
		between("the other at least 85%", 1, 0.85, 2))
}

// guaranteeRow gives the guaranteed share a low priority, so that the guarantee is all that it has.
func guaranteeRow(rival traffic, forwarded bool) row {
	const part, grace = 0.6, 200 * time.Millisecond
	rate := sharedRate()
	r := shareRow(fmt.Sprintf("1 TCP with a guarantee of 60%% starts beside %s", rival), rate, forwarded,
		against(func(t *trial, l limiter) sample {
			n := t.limited(l, forwarded)
			t.ready()
			rival.start(t, n, firstPort, rate)
			t.sleep(settling)
			meter := flows(1).start(t, n, secondPort, rate)
			t.sleep(grace)
			w := t.watchNow(n.Receiver, shortened(shareWindow, time.Second))
			return sample{meter.Rate(w.from, w.from.Add(time.Second)) / (part * rate), meter.Rate(w.from, w.to) / (part * rate), w.tcpRate() / rate}
		}, withRules(rate, "", "--priority low --min-rate "+bits(part*rate)), htbShares(rate, htbShare{0.01, 1, 0, 1}, htbShare{part, 1, 1, 1})),
		between("95% of it in the second from 200 ms", 0, 0.95, 2), between("and after", 1, 0.95, 2))
	r.show = func(s sample) string {
		return fmt.Sprintf("%.1f%% of it at first, %.1f%% in all, total %.1f%%", 100*s[0], 100*s[1], 100*s[2])
	}
	return r
}

func loneShareRow(forwarded bool) row {
	rate := sharedRate()
	return row{
		name: fmt.Sprintf("1 TCP in a `low` share that is alone, %s, %s", pathName(forwarded), rateName(rate)), load: max(loadAt(rate), 1.0/8),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, forwarded)
			t.ready()
			flows(1).start(t, n, firstPort, rate)
			return sample{t.watch(n.Receiver, shareWindow).tcpRate() / rate}
		}, withRules(rate, "--priority low", "--min-rate "+bits(rate/2))),
		show: showShare, targets: []target{between("97 to 101%", 0, 0.97, 1.01)},
	}
}
