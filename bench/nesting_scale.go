package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
)

// A large ISP has 20 subscribers on each access point, 25 of those under a tower, and 20 towers under a backhaul.
const accessPoints, towers, backhauls = 4800, 192, 8

func (t *trial) file(name, text string) string {
	path := filepath.Join(t.dir, name)
	check(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// largeISP writes 100,000 subscribers, and then some rows of the caller's.
func (t *trial) largeISP(rows ...string) string {
	var text strings.Builder
	text.WriteString("name,addresses,down,up,min-down,min-up,site\n")
	for i := range 100_000 - len(rows) {
		fmt.Fprintf(&text, "customer-%d,%s,100mbit,20mbit,1mbit,1mbit,ap-%d\n", i, subscriberAddress(i), i/10%accessPoints)
	}
	return t.file("subscribers.csv", text.String()+strings.Join(rows, "\n"))
}

// manySites writes 5,000 sites. The first access point has a rate of its own.
func (t *trial) manySites(firstRate string) string {
	var text strings.Builder
	text.WriteString("name,parent,down,up\nap-0,tower-0," + firstRate + ",1gbit\n")
	for i := range accessPoints {
		if i < backhauls {
			fmt.Fprintf(&text, "backhaul-%d,,100gbit,100gbit\n", i)
		}
		if i < towers {
			fmt.Fprintf(&text, "tower-%d,backhaul-%d,10gbit,10gbit\n", i, i%backhauls)
		}
		if i > 0 {
			fmt.Fprintf(&text, "ap-%d,tower-%d,1gbit,1gbit\n", i, i%towers)
		}
	}
	return t.file("sites.csv", text.String())
}

// manySitesRow changes one site while a subscriber of the next, below the same tower, is sending.
func manySitesRow() row {
	measure := func(t *trial) sample {
		n, end := t.network(false)
		subscribers, sites := t.largeISP(fmt.Sprintf("own,%s,1gbit,,,,ap-%d", n.Receiver.IPv4, towers)), t.manySites("1gbit")
		loading := timed(func() { t.nettb(end.Namespace, "set", end.Name, "--subscribers", subscribers, "--sites", sites) })
		ctx, stop := context.WithCancel(t.ctx)
		defer stop()
		var sending errgroup.Group
		var sent int
		before, sink := read(n.Receiver), t.sink(n.Receiver, 0)
		sending.Go(func() (err error) {
			sent, err = lab.UDP{Rate: 50 * mbit}.Send(ctx, n.Sender, sink.Addr)
			return err
		})
		changing := t.medianTime(end, 5, func(i int) []string {
			return []string{"set", end.Name, "--sites", t.manySites(fmt.Sprint(500+i, "mbit"))}
		})
		stop()
		check(sending.Wait())
		lost := float64(sent) - (read(n.Receiver).packets - before.packets)
		return sample{loading, changing, lost, float64(sent), timed(func() { t.nettb(end.Namespace, "status", "--json") })}
	}
	return row{
		name: "100,000 subscribers under 5,000 sites", rounds: 3, entries: []entry{{name: "nettb", measure: measure}},
		show: func(s sample) string {
			return fmt.Sprintf("load %.0f ms; change a site %.0f ms, while its neighbour lost %.0f of %.0f packets; `status --json` %.0f ms", s[0], s[1], s[2], s[3], s[4])
		},
		targets: []target{between("load under 5 s", 0, 0, 5000), between("change under 1 s", 1, 0, 1000), between("none lost", 2, 0, 0)},
	}
}

// sitesPacketRateRow sends to every tenth subscriber, and so through every site.
func sitesPacketRateRow() row {
	const flat = "no sites"
	plans := func(name string, hasSites bool) limiter {
		return limiter{name: name, install: func(t *trial, end *lab.End) {
			flags := []string{"--subscribers", t.largeISP(), "--mode", "police", "--max-flows", "32768"}
			if hasSites {
				flags = append(flags, "--sites", t.manySites("1gbit"))
			}
			nettb(flags...).install(t, end)
		}}
	}
	return takingTurns(row{
		name: "packet rate, 10,000 of them busy", rounds: 7, show: showPacketRate, summary: ratios, targets: []target{atLeast(0.85, flat)},
		entries: against(packetRateToSubscribers, plans("nettb", true), plans(flat, false)),
	})
}
