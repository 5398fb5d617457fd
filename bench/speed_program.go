package main

import (
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/lab"
)

// lastRelease has the same limit as policeAboveLoad.
var lastRelease = limiter{name: "release 0.2.0", peer: true, install: func(t *trial, end *lab.End) {
	released := strings.TrimSpace(string(must(t.command("scripts/build-released").Output())))
	must(end.Output(t.command(filepath.Join(released, "3de5cf4/bin/nettb"),
		"set", end.Name, "--mode", "police", "--rate", bits(aboveLoad), "--flow-rate", bits(aboveLoad))))
}}

func packetTimeRows() []row {
	policed := policeAboveLoad.named("plain")
	ruled := applied(strings.Replace(rulesPolicy("police", 1000), "rules:", fmt.Sprintf("rate: %s, flow-rate: %[1]s, rules:", bits(aboveLoad)), 1))
	rows := []row{
		{name: "IPv4", entries: against(packetTime(false), policeAboveLoad, onlyReturns, onlyLooksUp, lastRelease),
			targets: []target{atMost(1.8, onlyReturns.name), atMost(0.75, lastRelease.name)}},
		{name: "IPv6", entries: against(packetTime(true), policeAboveLoad, onlyReturns), targets: []target{atMost(2.8, onlyReturns.name)}},
		{name: "1,000 rules", entries: against(packetTime(false), ruled, policed), targets: []target{atMost(1.25, policed.name)}},
		{name: "`shape` with nothing waiting", entries: against(packetTime(false), shapeAboveLoad, policed), targets: []target{atMost(1.25, policed.name)}},
	}
	for i := range rows {
		rows[i].name, rows[i].rounds, rows[i].summary = "time per packet, "+rows[i].name, 7, ratios
		rows[i].show = func(s sample) string { return fmt.Sprintf("%.1f ns", s[0]) }
	}
	return rows
}

// packetTime runs a limiter's attached program on one small frame over and over. It times many short
// runs, as the kernel's own figure is in whole nanoseconds and a signal starts a run again.
func packetTime(ipv6 bool) func(*trial, limiter) sample {
	const runs, repeat, passes = 41, 20_000, 1<<32 - 1
	return func(t *trial, l limiter) sample {
		n := t.limited(l, false)
		program := attachedProgram(n.Sender)
		defer program.Close()
		frame := n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.Addr(ipv6), 1000), netip.AddrPortFrom(n.Receiver.Addr(ipv6), 2000), make([]byte, smallFrame-payloadAt))
		var times []float64
		for range shortened(runs, 3) {
			start := time.Now()
			if must(program.Run(&ebpf.RunOptions{Data: frame, Repeat: repeat})) != passes {
				check(errors.New("the program did not pass the test packet"))
			}
			times = append(times, float64(time.Since(start))/repeat)
		}
		if !l.peer {
			if s := t.stats(n.Sender); s.Passed.Packets < float64(len(times)*repeat) || s.Dropped.Packets > 0 {
				check(errors.New("the program did not pass and count every test packet"))
			}
		}
		return sample{median(times)}
	}
}

func attachedProgram(end *lab.End) *ebpf.Program {
	ids := attachedPrograms(end.Namespace, end.Index, ebpf.AttachTCXEgress)
	if len(ids) != 1 {
		check(fmt.Errorf("tcx lists %d programs, not 1", len(ids)))
	}
	return must(ebpf.NewProgramFromID(ids[0]))
}
