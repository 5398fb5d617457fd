package main

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

const runWindow = 30 * time.Second

// What else is on the interface while a command is measured.
const (
	runAlone       = ""
	runBesideRun   = ", beside another run"
	runBesideLimit = ", beside a limit"
)

var runSuite = suite{
	name: "run",
	method: "`nettb run` limits a shell whose child makes one TCP transfer. The rate is taken over 30 s from the first byte, so it includes the burst. " +
		"The other run is idle. Beside a limit that shapes the interface at 1 Gbit/s, the command is policed.",
	rows: func() (rows []row) {
		add := func(flag string, rate float64, beside, congestion string) {
			name := "`" + flag + "` " + rateName(rate) + beside
			if flag == "--ingress-rate" {
				name += ", from " + congestion
			}
			rows = append(rows, row{
				name: name, entries: []entry{runEntry(flag, rate, beside, congestion)}, load: 0.07, show: showShare, targets: []target{within(3, 0)},
			})
		}
		for _, beside := range []string{runAlone, runBesideRun, runBesideLimit} {
			for _, flag := range []string{"--rate", "--ingress-rate"} {
				for _, rate := range []float64{2e6, 50e6} {
					add(flag, rate, beside, "cubic")
				}
			}
		}
		add("--ingress-rate", 2e6, runAlone, "bbr")
		add("--ingress-rate", 50e6, runAlone, "bbr")
		return rows
	},
}

func runEntry(flag string, rate float64, beside, congestion string) entry {
	return entry{name: "nettb", measure: func(t *trial) sample {
		n, _ := t.network(false)
		switch beside {
		case runBesideRun:
			other := t.nettbCommand("run", flag, "1mbit", "--", "sh", "-c", "echo; exec sleep 600")
			other.Cancel = func() error { return other.Process.Signal(syscall.SIGTERM) }
			started := must(other.StdoutPipe())
			t.daemon(n.Sender.Namespace, other)
			must(started.Read(make([]byte, 1)))
		case runBesideLimit:
			t.nettb(n.Sender.Namespace, "set", "eth0", "--rate", "1gbit")
			t.nettb(n.Sender.Namespace, "set", "eth0", "--rate", "1gbit", "--ingress")
		}
		transfer, stop := context.WithCancel(t.ctx)
		defer stop()
		script := must(lab.TCP{Congestion: congestion}.NewScript(transfer, n.Receiver, flag == "--ingress-rate"))
		cmd := t.nettbCommand(append([]string{"run", flag, bits(rate), "--"}, script.Args...)...)
		cmd.Stdout = script
		t.ready()
		start := time.Now()
		check(n.Sender.Start(cmd))
		for script.Total() == 0 {
			if t.sleep(time.Millisecond); time.Since(start) > time.Minute {
				check(errors.New("the command sent nothing"))
			}
		}
		end := time.Now().Add(runWindow)
		t.sleep(time.Until(end))
		stop()
		check(cmd.Wait())
		return sample{8 * float64(script.Bytes(start, end)) / runWindow.Seconds() / rate}
	}}
}
