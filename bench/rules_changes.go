package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
)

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
// The burst is no multiple of a frame, so the first packet that has to wait does so for longer than the trial.
func newInterfaceRow() row {
	measure := func(t *trial) sample {
		host, outside := t.namespace(), t.namespace()
		connect := func(name string, subnet byte) (*lab.End, *lab.End) {
			near, far, err := lab.Connect(host, name, outside, name, subnet, lab.Options{Silent: true})
			check(err)
			return near, far
		}
		connect("wg0", 1)
		t.daemon(host, t.nettbCommand("serve", "--config", t.config("policy", "wg*", "rate: 1kbit, burst: 2000")))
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
