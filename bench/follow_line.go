package main

import (
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

const followRTT = 20 * time.Millisecond

// movingLine is home - router - modem - internet. The modem has a wire in each direction.
type movingLine struct {
	home, router, far *lab.End
	// modem and internet are each a running tc, which takes commands without a pause to load.
	modem, internet io.Writer
	// ends are those of the bulk traffic: home and far, or the two ends of a tunnel between them.
	ends [2]*lab.End
}

// farHosts are in networks of their own.
var farHosts = []netip.Addr{netip.MustParseAddr("10.9.1.1"), netip.MustParseAddr("10.9.2.1")}

func (t *trial) movingLine(rate float64) *movingLine {
	ends := t.inARow(4)
	l := &movingLine{home: ends[0], router: ends[1], far: ends[2].Peer}
	l.modem, l.internet, l.ends = t.runningTC(ends[2].Namespace), t.runningTC(l.far.Namespace), [2]*lab.End{l.home, l.far}
	for _, host := range farHosts {
		check(l.far.AddAddress(netip.PrefixFrom(host, 32)))
	}
	l.carry(rate)
	l.delay(followRTT, "")
	return l
}

func (t *trial) runningTC(ns *lab.Namespace) io.Writer {
	cmd := t.command("tc", "-batch", "-")
	commands := must(cmd.StdinPipe())
	t.daemon(ns, cmd)
	return commands
}

// carry sets the rate of both wires.
func (l *movingLine) carry(rate float64) {
	for _, device := range []string{"out0", "in0"} {
		must(fmt.Fprintf(l.modem, "qdisc replace dev %s root handle 1: %s\n", device, wire(rate)))
	}
}

// delay sets the internet's round trip, and more of netem's words.
func (l *movingLine) delay(rtt time.Duration, more string) {
	must(fmt.Fprintf(l.internet, "qdisc replace dev in0 root handle 1: netem limit 100000 delay %dus %s\n", rtt.Microseconds(), more))
}

// setApart gives the first far host a path of its own, and returns what sets its further delay.
func (l *movingLine) setApart() func(time.Duration) {
	must(fmt.Fprintf(l.internet, `qdisc del dev in0 root
qdisc add dev in0 root handle 2: prio bands 2 priomap 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1
qdisc add dev in0 parent 2:2 netem limit 100000 delay %dus
filter add dev in0 parent 2: protocol ip u32 match ip src %s flowid 2:1
`, followRTT.Microseconds(), farHosts[0]))
	set := func(more time.Duration) {
		must(fmt.Fprintf(l.internet, "qdisc replace dev in0 parent 2:1 handle 3: netem limit 100000 delay %dus\n", (followRTT + more).Microseconds()))
	}
	set(0)
	return set
}

// tunnel has the bulk traffic cross the line as UDP. It still backs off as QUIC does.
func (l *movingLine) tunnel(t *trial) {
	for i, end := range l.ends {
		inner := netip.AddrFrom4([4]byte{10, 8, 0, byte(1 + i)})
		scripted("", fmt.Sprintf(`link add quic type vxlan id 1 dstport 443 local %s remote %s
link set quic mtu 1450 gso_max_segs 1 up
address add %s/24 dev quic`, end.IPv4, []*lab.End{l.far, l.home}[i].IPv4, inner), "ip", "-batch", "-").install(t, end)
		l.ends[i] = &lab.End{Namespace: end.Namespace, IPv4: inner}
	}
}

// way is a direction of the line.
type way int

const (
	upward way = iota
	downward
)

// network is the way as the game takes it.
func (l *movingLine) network(w way) *lab.Network {
	if w == upward {
		return &lab.Network{Sender: l.home, Receiver: l.far}
	}
	return &lab.Network{Sender: l.far, Receiver: l.home}
}

// load starts four bulk flows, spread over some far hosts, or with none to the line's end.
func (l *movingLine) load(t *trial, w way, hosts []netip.Addr) {
	if hosts == nil {
		hosts = []netip.Addr{{}}
	}
	for _, host := range hosts {
		tcp := lab.TCP{Destination: host}
		if w == downward {
			tcp = lab.TCP{Source: host}
		}
		t.startTCP(l.ends[w], l.ends[1-w], tcp, 4/len(hosts))
	}
}

// ratesNow reads the rate in force of each direction, or 0 where nettb has none.
func (l *movingLine) ratesNow(t *trial) (rates [2]float64) {
	type status struct {
		Targets []struct {
			Direction string
			Rate      float64 `json:"rate_now_bits_per_second"`
		}
	}
	for _, limit := range decode[status](t.nettb(l.router.Namespace, "status", "--json")).Targets {
		rates[map[string]way{"ingress": downward}[limit.Direction]] = limit.Rate
	}
	return rates
}

// probesSent counts the ICMP messages that the router has sent.
func (l *movingLine) probesSent(t *trial) float64 {
	type counters struct{ Kernel struct{ IcmpOutMsgs float64 } }
	return decode[counters](must(l.router.Output(t.command("nstat", "-asjz", "IcmpOutMsgs")))).Kernel.IcmpOutMsgs
}
