package main

import (
	"fmt"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

const (
	quotaBytes = 20e6
	// offloadedPacket is the largest on the wire, with the headers of its segments.
	offloadedPacket = 69e3
)

var quotasSuite = suite{
	name: "quotas",
	method: "A quota of 20 MB on a veth pair, spent from two CPUs. What passes is wire bytes by nettb's counters. " +
		"The rate beyond it is wire bytes at the receiver, as a share of `--over-quota`.",
	rows: func() []row {
		flood := func(t *trial, n *lab.Network) { t.flood(n, 1514, 2, 2) }
		tcp := func(t *trial, n *lab.Network) { t.startTCP(n.Sender, n.Receiver, lab.TCP{}, 2) }
		return []row{
			amountRow("UDP flood", "fixed", flood), amountRow("2 TCP flows", "fixed", tcp), amountRow("2 TCP flows", "sliding", tcp),
			slowedRow("UDP flood", "police", flood, window.rate), slowedRow("UDP flood", "shape", flood, window.rate),
			slowedRow("2 TCP flows", "shape", tcp, window.tcpRate),
		}
	},
}

func amountRow(traffic, kind string, start func(*trial, *lab.Network)) row {
	return row{
		name: fmt.Sprintf("%s, %s window: passed beyond the amount", traffic, kind),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			start(t, n)
			t.awaitQuota(n.Sender)
			t.sleep(300 * time.Millisecond)
			return sample{t.stats(n.Sender).Passed.Bytes - quotaBytes}
		}, nettb("--quota", "20MB/1h", "--window", kind)),
		show: func(s sample) string { return fmt.Sprintf("%.1f kB", s[0]/1000) },
		targets: []target{{"0 to one offloaded packet for each CPU", func(r results) bool {
			return r.own()[0] >= 0 && r.own()[0] <= 2*offloadedPacket
		}}},
	}
}

func slowedRow(traffic, mode string, start func(*trial, *lab.Network), rateOf func(window) float64) row {
	const rate = 20 * mbit
	return row{
		name: fmt.Sprintf("%s, %s: beyond the quota at %s", traffic, mode, rateName(rate)),
		entries: against(func(t *trial, l limiter) sample {
			n := t.limited(l, false)
			start(t, n)
			t.awaitQuota(n.Sender)
			return sample{rateOf(t.watch(n.Receiver, 2*time.Second)) / rate}
		}, nettb("--mode", mode, "--quota", "20MB/1h", "--over-quota", bits(rate))),
		show: showShare, targets: []target{within(3, 0)},
	}
}

func (t *trial) awaitQuota(end *lab.End) {
	for t.stats(end).Passed.Bytes < quotaBytes {
		t.sleep(100 * time.Millisecond)
	}
}

// nextWindow returns a time soon to come at which a fixed window starts, or now if there is none.
func (t *trial) nextWindow(end *lab.End) time.Time {
	usage := decode[struct {
		Usage []struct {
			Window, Period string
			Resets         int64 `json:"resets_unix_ms"`
		}
	}](t.nettb(end.Namespace, "usage", "--json")).Usage
	if len(usage) == 0 || usage[0].Window != "fixed" {
		return time.Now()
	}
	start, period := time.UnixMilli(usage[0].Resets), must(time.ParseDuration(usage[0].Period))
	return start.Add(time.Since(start).Truncate(period) + period)
}
