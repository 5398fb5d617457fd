package main

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	_ "github.com/nettb/nettb/loader/sqlite" // it fills a store
	"github.com/nettb/nettb/maps"
)

var historySuite = suite{
	name: "history",
	method: "Each subscriber has a quota, and is made busy by adding a day's traffic to its counters in the kernel: 5 GB down and 0.5 GB up. " +
		"A time is that of the whole command. The year is the saved day and month, copied 365 and 12 times.",
	rows: func() []row {
		if emulated {
			return nil
		}
		return []row{savingRow(), billRow()}
	},
}

const fewerSubscribers = "10,000"

func byCount(measure func(t *trial, end *lab.End) sample) []entry {
	of := func(count int) func(*trial) sample {
		return func(t *trial) sample {
			_, end := t.network(false)
			t.subscriberFile(count, usualPlan)
			t.applySubscribers(end)
			t.busySave(end)
			return measure(t, end)
		}
	}
	return []entry{{name: "nettb", measure: of(100_000)}, {name: fewerSubscribers, measure: of(10_000)}}
}

func (t *trial) makeBusy() {
	kept := record.NewStore(state.Dir(t.stateDir())).Subscribers().Of(filepath.Join(t.dir, "subscribers.csv"))
	check(kept.Count(func(c *table.Counting) error {
		for number := range table.Shards {
			for _, counts := range must(c.Shard(number)) {
				counts.Down.Passed = counts.Down.Passed.Plus(maps.Count{Packets: 4e6, Bytes: 5e9})
				counts.Up.Passed = counts.Up.Passed.Plus(maps.Count{Packets: 2e6, Bytes: 5e8})
				check(c.Raise(&counts))
			}
		}
		return nil
	}))
}

// busySave times a save, while the service is between two of its own.
func (t *trial) busySave(end *lab.End) float64 {
	const every = 50 * time.Second
	if since := time.Since(time.Now().Truncate(every)); since > every-5*time.Second || since < 2*time.Second {
		t.sleep((every + 2*time.Second - since) % every)
	}
	t.makeBusy()
	return timed(func() { t.nettb(end.Namespace, "save-usage") })
}

func savingRow() row {
	measure := func(t *trial, end *lab.End) sample {
		saving := median([]float64{t.busySave(end), t.busySave(end), t.busySave(end)})
		t.makeBusy()
		service := t.nettbCommand("serve", "--listen", "127.0.0.1:9847")
		t.daemon(end.Namespace, service)
		t.sleep(2 * time.Second) // it saves as it starts
		memory := float64(must(must(procfs.NewProc(service.Process.Pid)).NewStatus()).VmHWM)

		t.makeBusy()
		var saver sync.WaitGroup
		save := t.nettbCommand("save-usage")
		saver.Go(func() { _, _ = end.Output(save) })
		defer saver.Wait()
		t.sleep(50 * time.Millisecond)
		hook := t.medianTime(end, 5, func(i int) []string {
			return []string{"subscribers", "set", end.Name, "customer-7", "--down", fmt.Sprint(50+i, "mbit")}
		})
		saver.Wait()
		return sample{saving, memory, hook, (save.ProcessState.UserTime() + save.ProcessState.SystemTime()).Seconds() * 1000}
	}
	return row{
		name: "save 100,000 busy subscribers", rounds: 1, entries: byCount(measure),
		show: func(s sample) string {
			return fmt.Sprintf("%.0f ms (%.0f ms of CPU); the service has %.0f MB; `subscribers set` meanwhile takes %.0f ms", s[0], s[3], s[1]/1e6, s[2])
		},
		targets: []target{
			between("under 1 s", 0, 0, 1000), between("under 150 MB", 1, 0, 150e6), between("`set` under 100 ms", 2, 0, 100), atMost(10, fewerSubscribers),
			{"and so in memory", func(r results) bool { return r.own()[1] <= 10*r.of(fewerSubscribers)[1] }},
		},
	}
}

func billRow() row {
	measure := func(t *trial, end *lab.End) sample {
		dir := store.Dir(filepath.Join(t.dir, "data"))
		check(dir.Use(func(s *store.Store) error {
			copyBack(s, "day", 365, func(at time.Time) time.Time { return at.AddDate(0, 0, -1) })
			copyBack(s, "month", 12, func(at time.Time) time.Time { return at.AddDate(0, -1, 0) })
			return nil
		}))
		t.makeBusy()
		bill := timed(func() {
			t.nettb(end.Namespace, "usage", end.Name, "--by", "month", "--subscribers", "--from", "last-month", "--to", "last-month", "--csv")
		})
		return sample{bill, float64(must(os.Stat(dir.File())).Size())}
	}
	return row{
		name: "last month's bill, after a year", rounds: 1, entries: byCount(measure),
		show:    func(s sample) string { return fmt.Sprintf("%.0f ms; the store has %.0f MB", s[0], s[1]/1e6) },
		targets: []target{between("under 3 s", 0, 0, 3000), atMost(10, fewerSubscribers)},
	}
}

func copyBack(s *store.Store, span string, times int, earlier func(time.Time) time.Time) {
	rows := must(store.SubscriberHistory.Select(s, "span = ?", span))
	check(s.Write(func() error {
		for range times {
			for i := range rows {
				rows[i].Starts = earlier(time.Unix(rows[i].Starts, 0).UTC()).Unix()
				check(store.SubscriberHistory.Put(s, rows[i]))
			}
		}
		return nil
	}))
}
