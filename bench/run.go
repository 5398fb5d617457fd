package main

import (
	"context"
	"errors"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var runSuite = suite{
	name: "run",
	method: "`nettb run` limits a shell whose child makes one TCP transfer. The rate is taken over 10 s from the first byte, so it includes the burst. " +
		"Beside a limit that shapes the interface at 1 Gbit/s, the command is policed.",
	rows: func() (rows []row) {
		for _, isBeside := range []bool{false, true} {
			for _, flag := range []string{"--rate", "--ingress-rate"} {
				for _, rate := range []float64{2e6, 50e6} {
					name := "`" + flag + "` " + rateName(rate) + map[bool]string{true: ", beside a limit"}[isBeside]
					rows = append(rows, row{
						name: name, entries: []entry{runEntry(flag, rate, isBeside)}, load: 0.25, show: showShare, targets: []target{within(3, 0)},
					})
				}
			}
		}
		return rows
	},
}

func runEntry(flag string, rate float64, isBeside bool) entry {
	return entry{name: "nettb", measure: func(t *trial) sample {
		n, _ := t.network(false)
		if isBeside {
			t.nettb(n.Sender.Namespace, "set", "eth0", "--rate", "1gbit")
			t.nettb(n.Sender.Namespace, "set", "eth0", "--rate", "1gbit", "--ingress")
		}
		transfer, stop := context.WithCancel(t.ctx)
		defer stop()
		script := must(lab.NewScript(transfer, n.Receiver, flag == "--ingress-rate"))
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
		end := time.Now().Add(10 * time.Second)
		t.sleep(time.Until(end))
		stop()
		check(cmd.Wait())
		return sample{8 * float64(script.Bytes(start, end)) / 10 / rate}
	}}
}
