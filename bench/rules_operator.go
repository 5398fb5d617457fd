package main

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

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
