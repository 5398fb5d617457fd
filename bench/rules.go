package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
)

var rulesSuite = suite{
	name: "rules",
	method: "Policies are files given to `nettb apply` or `nettb serve`. The operator's is 100 Mbit/s for the interface, a free LAN, 10 Mbit/s for backups " +
		"and 20 Mbit/s for each customer address, measured over 10 s with TCP, and with 200 Mbit/s of UDP to the LAN. " +
		"Packet rates are measured as in the speed suite, with traffic that only the last rule or filter matches.",
	rows: func() []row {
		many, one := applied(rulesPolicy("police", 1000)), applied(rulesPolicy("police", 1)).named("1 rule")
		return []row{classesRow(), fullInterfaceRow(), {
			name:    "established flows, 1,000 rules",
			entries: against(packetRate(1000), many, one, htbFilters(1000)),
			rounds:  7, show: showPacketRate, summary: ratios, targets: []target{atLeast(0.95, "1 rule")},
		}, {
			name:    "a new flow with each packet, 1,000 rules",
			entries: against(packetRate(endless), many, one),
			rounds:  3, show: showPacketRate, summary: ratios,
		}, switchRow(), applyTimeRow("police"), applyTimeRow("auto"), newInterfaceRow()}
	},
}

// config writes a file with one limit, given as the inside of a YAML flow mapping.
func (t *trial) config(name, target, limit string) string {
	path := filepath.Join(t.dir, name+".yaml")
	check(os.WriteFile(path, fmt.Appendf(nil, "version: 1\nlimits: [{target: %q, %s}]\n", target, limit), 0o600))
	return path
}

func applied(limit string) limiter {
	return limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		t.nettb(end.Namespace, "apply", "-f", t.config("policy", end.Name, limit))
	}}
}

// ruleAddress is the destination that rule i of count matches: the receiver's for the last.
func ruleAddress(i, count int) string {
	if i == count-1 {
		return "10.0.1.2"
	}
	return fmt.Sprintf("172.16.%d.%d", i/256, i%256)
}

func rulesPolicy(mode string, count int) string {
	var rules []string
	for i := range count {
		rules = append(rules, fmt.Sprintf("{name: r%d, dst: %s, rate: %s}", i, ruleAddress(i, count), bits(aboveLoad)))
	}
	return fmt.Sprintf("mode: %s, rules: [%s]", mode, strings.Join(rules, ",\n  "))
}

func htbFilters(count int) limiter {
	script := []string{htbRoot}
	for i := range count {
		script = append(script, htbClass(i+2, aboveLoad),
			fmt.Sprintf("filter add dev DEV parent 1: protocol ip prio 1 u32 match ip dst %s flowid 1:%x\n", ruleAddress(i, count), i+2))
	}
	return tc("htb with 1,000 u32 filters", strings.Join(script, ""))
}

var operatorsPolicy = applied(`rate: 100mbit, flow-rate: 20mbit, per: dst, rules: [
  {name: lan, dst: 10.0.0.0/8, exempt: true},
  {name: backup, proto: tcp, dport: 873, rate: 10mbit}]`)

// operatorsTraffic returns the rates of the LAN, of the backup and of each customer, who has two flows.
func operatorsTraffic(t *trial, l limiter, customers int) []float64 {
	n := t.limited(l, false)
	lan := t.sink(n.Receiver, 0)
	meters := []*lab.Meter{lan.Meter}
	t.ready()
	t.sendUDP(n.Sender, lab.UDP{Size: 1514, Rate: 200 * mbit}, lan.Addr)
	for i := range 1 + customers {
		tcp := lab.TCP{Destination: netip.AddrFrom4([4]byte{203, 0, 113, byte(1 + i)}), Meter: lab.NewMeter()}
		check(n.Receiver.AddAddress(netip.PrefixFrom(tcp.Destination, 32)))
		flows := 2
		if i == 0 {
			tcp.Port, flows = 873, 1
		}
		t.startTCP(n.Sender, n.Receiver, tcp, flows)
		meters = append(meters, tcp.Meter)
	}
	return t.watch(n.Receiver, 10*time.Second).shares(meters, 1)
}

func classesRow() row {
	return row{
		name: "the operator's policy, 3 customers", load: 0.5,
		entries: against(func(t *trial, l limiter) sample {
			rates := operatorsTraffic(t, l, 3)
			customers := extremes(rates[2:])
			return sample{customers[0] / (20 * mbit), customers[1] / (20 * mbit), rates[1] / (10 * mbit), rates[0] / (200 * mbit)}
		}, operatorsPolicy),
		show: func(s sample) string {
			return fmt.Sprintf("customers %s, backup %s, LAN %s", showRange(s), showShare(s[2:]), showShare(s[3:]))
		},
		targets: []target{within(3, 0, 1, 2, 3)},
	}
}

func fullInterfaceRow() row {
	return row{
		name: "the operator's policy, 8 customers fill the interface", load: 0.5,
		entries: against(func(t *trial, l limiter) sample {
			rates := operatorsTraffic(t, l, 8)
			total := 0.0
			for _, rate := range rates[1:] {
				total += rate
			}
			return sample{total / (100 * mbit), rates[0] / (200 * mbit)}
		}, operatorsPolicy),
		show:    func(s sample) string { return fmt.Sprintf("interface %s, LAN %s", showShare(s), showShare(s[1:])) },
		targets: []target{within(3, 0, 1)},
	}
}

// switchRow holds one stream to so low a rate that a moment without the limit
// would show. The other stream is dropped if it ever misses its rule.
func switchRow() row {
	const (
		size, heldRate, heldBurst = 1000, 1000, 1500
		free, held                = "{name: free, proto: udp, dport: 5001, exempt: true}", "{name: held, proto: udp, dport: 5002, rate: 1kbit, burst: 1500}"
		limit                     = "mode: police, rate: 1mbit, rules: "
	)
	measure := func(t *trial) sample {
		n, end := t.network(false)
		files := []string{
			t.config("a", end.Name, limit+"["+free+", "+held+"]"),
			t.config("b", end.Name, limit+"[{name: other, dst: 172.16.0.0/12, rate: 500kbit}, "+held+", "+free+"]"),
		}
		t.nettb(end.Namespace, "apply", "-f", files[1])
		sinks := []*lab.Sink{t.sink(n.Receiver, 5001), t.sink(n.Receiver, 5002)}
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		var sending errgroup.Group
		var sent [2]int
		start := time.Now()
		for i, sink := range sinks {
			sending.Go(func() (err error) {
				sent[i], err = lab.UDP{Size: size, Rate: 200 * mbit}.Send(ctx, n.Sender, sink.Addr)
				return err
			})
		}
		for i := range shortened(200, 10) {
			t.nettb(end.Namespace, "apply", "-f", files[i%2])
		}
		stop()
		check(sending.Wait())
		allowed := (heldRate/8*time.Since(start).Seconds() + heldBurst + size) / size
		t.sleep(300 * time.Millisecond)
		return sample{float64(sent[0] - sinks[0].Count()), float64(sent[0]), float64(sinks[1].Count()), float64(sent[1]), math.Floor(allowed)}
	}
	return row{
		name: "200 applies, alternating two policies, under load", entries: []entry{{name: "nettb", measure: measure}},
		show: func(s sample) string {
			return fmt.Sprintf("%.0f of %.0f allowed packets lost; %.0f of %.0f limited ones passed, with credit for %.0f", s[0], s[1], s[2], s[3], s[4])
		},
		targets: []target{
			{"none unlimited", func(r results) bool { return r.own()[2] <= r.own()[4] }},
			{"none lost", func(r results) bool { return r.own()[0] == 0 }},
		},
	}
}

func applyTimeRow(mode string) row {
	return row{
		name: "first `apply` of 1,000 rules, mode " + mode,
		entries: against(func(t *trial, l limiter) sample {
			_, end := t.network(false)
			return sample{timed(func() { l.install(t, end) })}
		}, applied(rulesPolicy(mode, 1000)), applied(rulesPolicy(mode, 100)).named("100 rules")),
		rounds: 3, show: showMilliseconds, summary: ratios, targets: []target{atMost(10, "100 rules")},
	}
}

// newInterfaceRow limits to so low a rate that the last packet to arrive marks the moment the limit took hold.
func newInterfaceRow() row {
	measure := func(t *trial) sample {
		host, outside := t.namespace(), t.namespace()
		connect := func(name string, subnet byte) (*lab.End, *lab.End) {
			near, far, err := lab.Connect(host, name, outside, name, subnet, lab.Options{Silent: true})
			check(err)
			return near, far
		}
		connect("wg0", 1)
		t.daemon(host, t.nettbCommand("serve", "--config", t.config("policy", "wg*", "rate: 1kbit, burst: 1500")))
		for attempt(func() { t.nettb(host, "status", "wg0") }) != nil {
			t.sleep(100 * time.Millisecond)
		}
		t.sleep(300 * time.Millisecond)
		start := time.Now()
		near, far := connect("wg1", 2)
		sink := t.sink(far, 0)
		t.sendUDP(near, lab.UDP{Size: 1514, Rate: 2000 * 1514 * 8}, sink.Addr)
		t.sleep(time.Second)
		arrivals := sink.Arrivals()
		if len(arrivals) == 0 {
			check(errors.New("no packet arrived"))
		}
		return sample{milliseconds(arrivals[len(arrivals)-1].At.Sub(start))}
	}
	return row{
		name: "a new interface, until its limit holds", entries: []entry{{name: "nettb", measure: measure}},
		rounds: 3, show: showMilliseconds,
		targets: []target{{"at most 100 ms", func(r results) bool { return r.own()[0] <= 100 }}},
	}
}
