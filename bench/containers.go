package main

import (
	"fmt"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var containersSuite = suite{
	name: "containers",
	method: "`nettb-cni` or the standard `bandwidth` plugin is chained after `ptp` and caps both directions of a pod, which talks cubic TCP to a machine beyond its host. " +
		"nettb always gets containerd's burst; the standard plugin gets 5 ms or 64 KB except in the first-second row, as it would otherwise limit nothing for seconds. " +
		"Kernel memory is the growth of SUnreclaim, VmallocUsed and Percpu in /proc/meminfo over the ADDs.",
	rows: func() (rows []row) {
		for _, rate := range []float64{10 * mbit, 100 * mbit, gbit} {
			rows = append(rows, podRateRow("upload", rate), podRateRow("download", rate))
		}
		return append(rows, firstSecondRow(), podPingRow(10*mbit), podPingRow(100*mbit), manyPodsRow())
	},
}

// workableBurst suits the standard plugin at a rate, in bits.
func workableBurst(rate float64) int { return 8 * max(peerBurst(rate), 1<<16) }

func podRateRow(direction string, rate float64) row {
	return row{
		name: direction + ", " + rateName(rate), load: loadAt(rate),
		entries: againstStandard(workableBurst(rate), func(t *trial, p plugin) sample {
			from, to := t.cappedPod(p, rate)
			if direction == "download" {
				from, to = to, from
			}
			t.startTCP(from, to, lab.TCP{}, 1)
			return sample{t.watch(to, tcpWindow(rate)).tcpRate() / rate}
		}),
		show: showShare, targets: []target{within(2, 0)},
	}
}

func firstSecondRow() row {
	return row{
		name: "first second of a 10 Mbit/s pod",
		entries: againstStandard(containerdBurst, func(t *trial, p plugin) sample {
			inside, outside := t.cappedPod(p, 10*mbit)
			start := time.Now()
			meter := t.startTCP(inside, outside, lab.TCP{}, 1)[0]
			t.sleep(time.Second)
			return sample{meter.Rate(start, start.Add(time.Second)) / mbit}
		}),
		show:    func(s sample) string { return fmt.Sprintf("%.1f Mbit", s[0]) },
		targets: []target{{"at most 13 Mbit", func(r results) bool { return r.own()[0] <= 13 }}},
	}
}

func podPingRow(rate float64) row {
	return row{
		name: "median ping beside the pod's own upload, " + rateName(rate), load: 0.25,
		entries: againstStandard(workableBurst(rate), func(t *trial, p plugin) sample {
			inside, outside := t.cappedPod(p, rate)
			return t.pingBeside(inside, outside, "cubic", 1)
		}),
		show: showPing, targets: []target{quickPing},
	}
}
