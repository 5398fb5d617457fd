package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

var subscribersSuite = suite{
	name: "subscribers",
	method: "The file has 100,000 subscribers, each with an IPv4 address, an IPv6 prefix, minimums and a quota; an emulated guest has 1,000, and runs only " +
		"the rows with traffic. A time is that of the whole command. Memory is the growth of the kernel's unreclaimable slabs, vmalloc and per-CPU areas " +
		"with a limit in each direction, their flow tables included. The packet rate is measured as in `speed`, and parts as in `share`.",
	rows: func() []row {
		traffic := slices.Concat(planRows(), boostRows(), siteRows())
		if emulated {
			return traffic
		}
		return slices.Concat([]row{loadRow(), rebootRow()}, changeRows(), []row{undisturbedRow(), subscriberPacketRateRow()}, traffic)
	},
}

const usualPlan = "100mbit,20mbit,1mbit,1mbit,elsewhere,1TB/month"

func manySubscribers() int {
	if emulated {
		return 1000
	}
	return 100_000
}

func subscriberAddress(number int) netip.Addr {
	return netip.AddrFrom4([4]byte{100, byte(64 + number>>16), byte(number >> 8), byte(number)})
}

// subscriberFile writes so many subscribers with one plan, and then some rows of the caller's.
func (t *trial) subscriberFile(count int, plan string, rows ...string) string {
	text := []byte("name,addresses,down,up,min-down,min-up,site,quota\n")
	for i := range count - len(rows) {
		text = fmt.Appendf(text, "customer-%d,\"%s, fd64:%x:%x::/56\",%s\n", i, subscriberAddress(i), i>>16, i&0xffff, plan)
	}
	for _, row := range rows {
		text = append(text, row+"\n"...)
	}
	path := filepath.Join(t.dir, "subscribers.csv")
	check(os.WriteFile(path, text, 0o600))
	return path
}

// applySubscribers gives both directions of an interface the trial's file, and returns the time taken.
func (t *trial) applySubscribers(end *lab.End) float64 {
	path := filepath.Join(t.dir, "subscribers.yaml")
	check(os.WriteFile(path, fmt.Appendf(nil,
		"version: 1\nlimits: [{target: %s, subscribers: subscribers.csv}, {target: %[1]s, ingress: true, subscribers: subscribers.csv}]\n", end.Name), 0o600))
	return timed(func() { t.nettb(end.Namespace, "apply", "-f", path) })
}

// settledKernelMemory waits until what earlier trials held has been freed.
func (t *trial) settledKernelMemory() float64 {
	for last := kernelMemory(); ; {
		t.sleep(700 * time.Millisecond)
		now := kernelMemory()
		if now > last-1e6 {
			return now
		}
		last = now
	}
}

func loadRow() row {
	load := func(count int) func(*trial) sample {
		return func(t *trial) sample {
			_, end := t.network(false)
			t.subscriberFile(count, usualPlan)
			before := t.settledKernelMemory()
			return sample{t.applySubscribers(end), kernelMemory() - before, float64(count)}
		}
	}
	const fewer = "10,000"
	return row{
		name: "load 100,000 subscribers", rounds: 3,
		entries: []entry{{name: "nettb", measure: load(100_000)}, {name: fewer, measure: load(10_000)}, {name: "none", measure: load(0)}},
		show: func(s sample) string {
			if s[2] == 0 {
				return fmt.Sprintf("%.0f ms, %.1f MB", s[0], s[1]/1e6)
			}
			return fmt.Sprintf("%.0f ms, %.1f MB (%.0f B each)", s[0], s[1]/1e6, s[1]/s[2])
		},
		targets: []target{
			between("under 3 s", 0, 0, 3000), between("under 1 kB each", 1, 0, 1000*100_000), atMost(10, fewer),
			{"and so in memory", func(r results) bool { return r.own()[1] <= 10*r.of(fewer)[1] }},
		},
	}
}

// rebootRow takes the state folder away, as a reboot does, and leaves the data folder.
func rebootRow() row {
	measure := func(t *trial) sample {
		_, end := t.network(false)
		t.subscriberFile(100_000, usualPlan)
		t.applySubscribers(end)
		saving := timed(func() { t.nettb(end.Namespace, "clear", end.Name) })
		check(unix.Unmount(filepath.Join(t.stateDir(), "bpf"), unix.MNT_DETACH))
		check(os.RemoveAll(t.stateDir()))
		return sample{t.applySubscribers(end), saving}
	}
	return row{
		name: "load them with their saved counts", entries: []entry{{name: "nettb", measure: measure}},
		show:    func(s sample) string { return fmt.Sprintf("%.0f ms (clearing and saving: %.0f ms)", s[0], s[1]) },
		targets: []target{between("under 3 s", 0, 0, 3000)},
	}
}

// medianTime runs a command that differs each time.
func (t *trial) medianTime(end *lab.End, times int, args func(i int) []string) float64 {
	var all []float64
	for i := range shortened(times, 1) {
		command := args(i)
		all = append(all, timed(func() { t.nettb(end.Namespace, command...) }))
	}
	return median(all)
}

func changeRows() []row {
	loaded := func(measure func(*trial, *lab.End) sample) []entry {
		return []entry{{name: "nettb", measure: func(t *trial) sample {
			_, end := t.network(false)
			t.subscriberFile(100_000, usualPlan, "changing,192.0.2.1,1mbit")
			t.applySubscribers(end)
			return measure(t, end)
		}}}
	}
	return []row{{
		name: "reload with one row changed", show: showMilliseconds, targets: []target{between("under 1 s", 0, 0, 1000)},
		entries: loaded(func(t *trial, end *lab.End) sample {
			var times []float64
			for i := range 3 {
				t.subscriberFile(100_000, usualPlan, fmt.Sprintf("changing,192.0.2.%d,%[1]dmbit", 2+i))
				times = append(times, t.applySubscribers(end))
			}
			return sample{median(times)}
		}),
	}, {
		name: "one command beside 100,000 subscribers",
		entries: loaded(func(t *trial, end *lab.End) sample {
			return sample{
				t.medianTime(end, 9, func(i int) []string {
					return []string{"subscribers", "set", end.Name, fmt.Sprint("new-", i), "--addresses", fmt.Sprint("198.51.100.", i), "--down", "5mbit", "--quota", "1GB/day"}
				}),
				t.medianTime(end, 9, func(i int) []string { return []string{"subscribers", "remove", end.Name, fmt.Sprint("customer-", i)} }),
				t.medianTime(end, 3, func(int) []string { return []string{"status", "--json"} }),
				t.medianTime(end, 3, func(i int) []string { return []string{"set", end.Name, "--flow-rate", fmt.Sprint(i+1, "mbit")} }),
				t.medianTime(end, 1, func(int) []string { return []string{"subscribers", "list", end.Name, "--csv"} }),
			}
		}),
		show: func(s sample) string {
			return fmt.Sprintf("`subscribers set` %.0f ms, `remove` %.0f ms; `status` %.0f ms, `set --flow-rate` %.0f ms, `list --csv` %.0f ms", s[0], s[1], s[2], s[3], s[4])
		},
		targets: []target{between("`subscribers set` under 100 ms", 0, 0, 100), between("`remove` too", 1, 0, 100)},
	}}
}
