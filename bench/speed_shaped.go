package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

const fullLink, fullLinkFlows = 100 * mbit, 8

// instructionRows are for a steady guest, where a nanosecond is one instruction.
func instructionRows() []row {
	shaped := nettb("--rate", bits(fullLink))
	// The kernel's stopwatch adds to each figure what the bare return shows.
	bare := behind(onlyReturns, htb(fullLink)).named(onlyReturns.name)
	atMostSoMany := func(most float64) []target {
		return []target{{fmt.Sprintf("at most %.0f", most), func(r results) bool { return r.own()[0] <= most }}}
	}
	cake := tc("cake", "qdisc add dev DEV root cake bandwidth "+bits(fullLink))
	codel := tc("htb with fq_codel", htbRoot+htbClass(1, fullLink)+"qdisc add dev DEV parent 1:1 fq_codel")
	rows := []row{
		{name: "the program on a full, shaped link", entries: against(programInstructions, shaped, bare), targets: atMostSoMany(750)},
		{name: "the same with `share-by`", entries: against(programInstructions, nettb("--rate", bits(fullLink), "--share-by", "src")), targets: atMostSoMany(1100)},
		{name: "the program on a full, policed link", entries: against(programInstructions, police(fullLink))},
		{
			name: "all that the machine does for a forwarded packet on a full link", rounds: 3, summary: ratios, targets: []target{atMost(1, cake.name)},
			entries: against(machineInstructions, shaped, cake, codel, tbf(fullLink), unlimited),
		},
	}
	for i := range rows {
		rows[i].name = "instructions, " + rows[i].name
		rows[i].show = func(s sample) string { return fmt.Sprintf("%.0f", s[0]) }
	}
	return rows
}

// programInstructions is the attached program's mean time under forwarded TCP, by the kernel's stopwatch.
func programInstructions(t *trial, l limiter) sample {
	n, end := t.network(true)
	l.install(t, end)
	program := attachedProgram(end)
	defer program.Close()
	t.startTCP(n.Sender, n.Receiver, lab.TCP{}, fullLinkFlows)
	t.sleep(time.Second)
	defer must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)).Close()
	t.sleep(time.Second)
	stats := must(program.Stats())
	if stats.RunCount == 0 {
		check(errors.New("no packet met the program"))
	}
	return sample{float64(stats.Runtime) / float64(stats.RunCount)}
}

// machineInstructions is the time that the machine is busy, for each packet that arrives. Full frames
// come at an even pace, a little over the rate, so that both ends do the same work for every limiter.
func machineInstructions(t *trial, l limiter) sample {
	const frameBytes, overload = 1514, 1.02
	n := t.limited(l, true)
	to := netip.AddrPortFrom(n.Receiver.IPv4, 5000)
	check(n.Receiver.Do(func() error {
		conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(to)) // and never read
		t.cleanup(func() { _ = conn.Close() })
		return err
	}))
	var flows [fullLinkFlows][]byte
	for i := range flows {
		flows[i] = n.Sender.UDPFrame(netip.AddrPortFrom(n.Sender.IPv4, uint16(1000+i)), to, make([]byte, frameBytes-payloadAt))
	}
	t.send(n.Sender, lab.Frames{Frame: func(i int) []byte { return flows[i%len(flows)] }, PerSecond: overload * fullLink / 8 / frameBytes})
	t.sleep(1500 * time.Millisecond)
	idleBefore := idleTime()
	w := t.watchNow(n.Receiver, time.Second)
	busy := time.Duration(runtime.NumCPU())*w.to.Sub(w.from) - (idleTime() - idleBefore)
	if w.rate() < 0.98*fullLink {
		check(fmt.Errorf("only %.0f%% of the rate arrived", 100*w.rate()/fullLink))
	}
	return sample{float64(busy) / w.packets}
}

// idleTime adds up all CPUs'. /proc/stat has it too, but in steps of 10 ms.
func idleTime() (idle time.Duration) {
	for _, match := range regexp.MustCompile(`\.(?:idle|iowait)_sleeptime\s*: (\d+)`).FindAllSubmatch(must(os.ReadFile("/proc/timer_list")), -1) {
		idle += time.Duration(must(strconv.ParseInt(string(match[1]), 10, 64)))
	}
	return idle
}
