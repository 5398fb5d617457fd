package main

import (
	"fmt"
	"strings"

	"github.com/nettb/nettb/internal/lab"
)

// limiter is a way to limit what leaves an interface.
type limiter struct {
	name    string
	peer    bool
	install func(*trial, *lab.End)
}

var unlimited = limiter{name: "unlimited", install: func(*trial, *lab.End) {}}

func (l limiter) named(name string) limiter {
	l.name = name
	return l
}

// against makes the entries that put each limiter through the same measurement.
func against(measure func(*trial, limiter) sample, limiters ...limiter) (entries []entry) {
	for _, l := range limiters {
		entries = append(entries, entry{name: l.name, peer: l.peer, measure: func(t *trial) sample { return measure(t, l) }})
	}
	return entries
}

func nettb(flags ...string) limiter {
	return limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		t.nettb(end.Namespace, append([]string{"set", end.Name}, flags...)...)
	}}
}

func police(rate float64) limiter { return nettb("--mode", "police", "--rate", bits(rate)) }

// scripted is a peer set up by a script on a program's stdin, with DEV for the interface.
func scripted(name, script, program string, args ...string) limiter {
	return limiter{name: name, peer: true, install: func(t *trial, end *lab.End) {
		cmd := t.command(program, args...)
		cmd.Stdin = strings.NewReader(strings.ReplaceAll(script, "DEV", end.Name) + "\n")
		must(end.Output(cmd))
	}}
}

func tc(name, script string) limiter { return scripted(name, script, "tc", "-batch", "-") }

// peerBurst is 5 ms at the rate, and at least two frames, in bytes.
func peerBurst(rate float64) int { return max(int(rate/8*0.005), 2*1514) }

func tbf(rate float64) limiter {
	return tc("tbf", fmt.Sprintf("qdisc add dev DEV root tbf rate %s burst %d latency 50ms", bits(rate), peerBurst(rate)))
}

const htbRoot = "qdisc add dev DEV root handle 1: htb default 1\n"

func htbClass(minor int, rate float64) string {
	return fmt.Sprintf("class add dev DEV parent 1: classid 1:%x htb rate %s burst %[3]d cburst %[3]d quantum 65536\n",
		minor, bits(rate), peerBurst(rate))
}

func htb(rate float64) limiter { return tc("htb", htbRoot+htbClass(1, rate)) }

// borrowingHTB has a leaf that borrows all from its parent, as nettb's bulk leaf does.
func borrowingHTB(rate float64) limiter {
	return tc("htb with a borrowing leaf", htbRoot+htbClass(2, rate)+
		"class add dev DEV parent 1:2 classid 1:1 htb rate 8bit ceil 2tbit burst 1 cburst 1g quantum 65536")
}

// withShapers lists a limiter and, after it, the kernel's own shapers at a rate.
func withShapers(first limiter, rate float64) []limiter {
	limiters := []limiter{first, tbf(rate), htb(rate)}
	if hasCake() {
		limiters = append(limiters, tc("cake", "qdisc add dev DEV root cake bandwidth "+bits(rate)))
	}
	return limiters
}

// nftMeter polices each UDP flow, at the same place in the stack as nettb.
func nftMeter(rate float64) limiter {
	return scripted("nftables meter", fmt.Sprintf(`table netdev bench {
	set flows { type ipv4_addr . ipv4_addr . inet_service . inet_service; flags dynamic; size 262144; }
	chain out {
		type filter hook egress device "DEV" priority 0
		add @flows { ip saddr . ip daddr . udp sport . udp dport limit rate over %.0f bytes/second } drop
	}
}`, rate/8), "nft", "-f", "-")
}
