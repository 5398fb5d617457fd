package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

var followSuite = suite{
	name: "follow",
	method: "A router has `--rate auto --ingress-rate auto`, and knows nothing of its line: a modem with about 500 ms of queue each way, " +
		"whose rate moves, and 20 ms of round trip. Four cubic flows load each direction that is named, and a game sends 100 bytes every 20 ms " +
		"beside them. Use is what arrives, of the line's rate. Added delay is the game's, less its median on the idle line. Where both directions " +
		"are loaded, each figure is the worse of the two. Cake has 95% of the line's first rate. For UDP, the flows go through a VXLAN tunnel.",
	rows: func() (rows []row) {
		if !hasCake() {
			return nil
		}
		for _, isUDP := range []bool{false, true} {
			for _, ways := range [][]way{{upward}, {downward}, {upward, downward}} {
				rows = append(rows, stepsRow(ways, isUDP))
			}
		}
		for _, w := range []way{upward, downward} {
			rows = append(rows, steadyRow(w, 2*mbit), steadyRow(w, 200*mbit), wanderRow(w))
		}
		for _, d := range disturbances {
			rows = append(rows, d.row())
		}
		return rows
	},
}

func waysName(ways ...way) string {
	var names []string
	for _, w := range ways {
		names = append(names, []string{"up", "down"}[w])
	}
	return strings.Join(names, " and ")
}

var following = limiter{name: "nettb", install: func(t *trial, end *lab.End) {
	t.daemon(end.Namespace, t.nettbCommand("serve", "--config", ""))
	t.sleep(time.Second)
	nettb("--rate", "auto", "--ingress-rate", "auto").install(t, end)
}}

func besideFixed(rate float64) []limiter {
	cake := "qdisc add dev DEV root cake bandwidth " + bits(0.95*rate)
	fixed := limiter{"fixed cake", true, func(t *trial, end *lab.End) {
		tc("", cake).install(t, end)
		ifbWith("", cake+" ingress").install(t, end)
	}}
	return []limiter{following, fixed, {noShaperName, true, unlimited.install}}
}

// followed is a line under load, with a game in each loaded direction.
type followed struct {
	*movingLine
	t        *trial
	ways     []way
	games    [2]timedStream
	idle     [2]float64
	rate     float64
	carried  float64
	carrying time.Time
}

type mark struct {
	at            time.Time
	bytes         [2]float64
	couldHaveSent float64
}

func (t *trial) follow(l limiter, rate float64, ways []way, prepare func(*movingLine)) *followed {
	// Idle threads that look for work would double the time that the guest takes.
	was := runtime.GOMAXPROCS(1)
	t.cleanup(func() { runtime.GOMAXPROCS(was) })
	f := &followed{movingLine: t.movingLine(rate), t: t, ways: ways, rate: rate}
	if prepare != nil {
		prepare(f.movingLine)
	}
	l.install(t, f.router)
	t.ready()
	t.sleep(time.Second)
	start := time.Now()
	for _, w := range ways {
		f.games[w] = t.startTimed(f.network(w), gamePort, 100, 1, 20*time.Millisecond)
	}
	t.sleep(500 * time.Millisecond)
	for _, w := range ways {
		f.idle[w] = f.games[w].delay(start, time.Now(), 0.5)
	}
	return f
}

func (f *followed) loadAll(hosts []netip.Addr) {
	for _, w := range f.ways {
		f.load(f.t, w, hosts)
	}
	f.carrying = time.Now()
}

// run lets the line carry a rate for a while.
func (f *followed) run(rate float64, span time.Duration) {
	if rate != f.rate {
		f.carry(rate)
	}
	f.rate = rate
	f.t.sleep(span)
	now := time.Now()
	f.carried, f.carrying = f.carried+rate*now.Sub(f.carrying).Seconds(), now
}

func (f *followed) mark() mark {
	return mark{time.Now(), [2]float64{read(f.far).bytes, read(f.home).bytes}, f.carried}
}

func (f *followed) use(from, to mark) float64 {
	use := math.Inf(1)
	for _, w := range f.ways {
		use = min(use, 8*(to.bytes[w]-from.bytes[w])/(to.couldHaveSent-from.couldHaveSent))
	}
	return use
}

func (f *followed) added(from, to time.Time, quantile float64) (worst float64) {
	for _, w := range f.ways {
		worst = max(worst, f.games[w].delay(from, to, quantile)-f.idle[w])
	}
	return worst
}

// recovery is the seconds after which the added delay has stayed under 30 ms for a second.
func (f *followed) recovery(from, to time.Time) float64 {
	at := from
	for at.Before(to.Add(-time.Second)) && f.added(at, at.Add(time.Second), 1) >= 30 {
		at = at.Add(100 * time.Millisecond)
	}
	return at.Sub(from).Seconds()
}

func stepsRow(ways []way, isUDP bool) row {
	const stepTime, probeBits = 15 * time.Second, 8 * 64
	name, prepare := "steps of 20, 6 and 16 Mbit/s, "+waysName(ways...), func(*trial) func(*movingLine) { return nil }
	targets := []target{
		{"80% of each step", func(r results) bool { return slices.Min(r.own()[:3]) >= 0.8 }},
		between("at most 20 ms", 3, 0, 20), between("under 30 ms within 3 s", 4, 0, 3),
	}
	if isUDP {
		name, prepare = name+", only UDP", func(t *trial) func(*movingLine) { return func(l *movingLine) { l.tunnel(t) } }
		targets = append(targets, between("probes under 1%", 5, 0, 0.01))
	}
	return row{name: name, targets: targets,
		entries: against(func(t *trial, l limiter) (figures sample) {
			f := t.follow(l, 20*mbit, ways, prepare(t))
			f.loadAll(nil)
			f.run(20*mbit, 5*time.Second) // to find the line, which the steady rows time
			marks, probes := []mark{f.mark()}, f.probesSent(t)
			for i, rate := range []float64{20 * mbit, 6 * mbit, 16 * mbit} {
				f.run(rate, shortened(stepTime, 3*time.Second))
				marks = append(marks, f.mark())
				figures = append(figures, f.use(marks[i], marks[i+1]))
			}
			probes = f.probesSent(t) - probes
			return append(figures, f.added(marks[0].at, marks[3].at, 0.95), f.recovery(marks[1].at, marks[2].at),
				probes*probeBits/(marks[3].couldHaveSent-marks[0].couldHaveSent))
		}, besideFixed(20*mbit)...),
		show: func(s sample) string {
			return fmt.Sprintf("use %.0f, %.0f and %.0f%%, %+.1f ms at the 95th percentile, under 30 ms after %.1f s, probes %.2f%%",
				100*s[0], 100*s[1], 100*s[2], s[3], s[4], 100*s[5])
		},
	}
}

func showUseAndDelay(s sample) string {
	return fmt.Sprintf("use %.0f%%, %+.1f ms at the median and %+.1f at the 95th percentile", 100*s[0], s[1], s[2])
}

func (f *followed) useAndDelay(from mark) sample {
	to := f.mark()
	return sample{f.use(from, to), f.added(from.at, to.at, 0.5), f.added(from.at, to.at, 0.95)}
}

func steadyRow(w way, rate float64) row {
	const settle = 10 * time.Second
	watch := 20 * time.Second
	if rate > 100*mbit { // which is slow to emulate
		watch = 4 * time.Second
	}
	return row{name: fmt.Sprintf("steady at %s, %s, from %s on", rateName(rate), waysName(w), settle), show: showUseAndDelay,
		entries: against(func(t *trial, l limiter) sample {
			f := t.follow(l, rate, []way{w}, nil)
			f.loadAll(nil)
			f.run(rate, shortened(settle, time.Second))
			from := f.mark()
			f.run(rate, shortened(watch, time.Second))
			return f.useAndDelay(from)
		}, besideFixed(rate)...),
		targets: []target{between("90% used", 0, 0.9, 2), between("under 10 ms at the 95th percentile", 2, 0, 10)},
	}
}

func wanderRow(w way) row {
	return row{name: "a new rate from 10 to 20 Mbit/s every 3 s, reached in 1 s, " + waysName(w), show: showUseAndDelay,
		entries: against(func(t *trial, l limiter) sample {
			f, random := t.follow(l, 20*mbit, []way{w}, nil), rand.New(rand.NewPCG(uint64(t.round), 1))
			f.loadAll(nil)
			f.run(20*mbit, 5*time.Second)
			from := f.mark()
			for range shortened(14, 1) {
				was, next := f.rate, (10+10*random.Float64())*mbit
				for tenth := 1.0; tenth <= 10; tenth++ {
					f.run(was+(next-was)*tenth/10, 100*time.Millisecond)
				}
				f.run(f.rate, 2*time.Second)
			}
			return f.useAndDelay(from)
		}, besideFixed(20*mbit)...),
		targets: []target{between("70% used", 0, 0.7, 2), between("at most 50 ms at the 95th percentile", 2, 0, 50)},
	}
}

// disturbance is something that says nothing of the line's rate. It lasts while play runs, and may stay.
type disturbance struct {
	name string
	play func(*followed)
}

func inTheInternet(rtt time.Duration, netem string) func(*followed) {
	return func(f *followed) {
		f.delay(rtt, netem)
		f.run(f.rate, shortened(15*time.Second, time.Second))
	}
}

var disturbances = []disturbance{
	{"one far server of two is congested", func(f *followed) {
		set := f.setApart()
		for i := range shortened(150, 10) {
			set(time.Duration(30+5*(i%20)) * time.Millisecond)
			f.run(f.rate, 100*time.Millisecond)
		}
	}},
	{"the route gets 40 ms longer", inTheInternet(followRTT+40*time.Millisecond, "")},
	// With a rate, netem keeps packets in order.
	{"10 ms of jitter", inTheInternet(followRTT, "10ms rate 10gbit")},
	{"1% loss", func(f *followed) {
		scripted("", "table ip lossy { chain in { type filter hook input priority 0; numgen random mod 100 0 drop; }; }", "nft", "-f", "-").install(f.t, f.far)
		inTheInternet(followRTT, "loss 1%")(f)
	}},
	{"the line is gone for 30 s", func(f *followed) {
		f.delay(followRTT, "loss 100%")
		f.run(f.rate, shortened(30*time.Second, time.Second))
		f.delay(followRTT, "")
	}},
}

func (d disturbance) row() row {
	const rate = 4 * mbit
	return row{name: d.name + ", both ways at " + rateName(rate),
		entries: against(func(t *trial, l limiter) sample {
			f := t.follow(l, rate, []way{upward, downward}, nil)
			f.loadAll(farHosts)
			f.run(rate, shortened(10*time.Second, time.Second))
			d.play(f)
			var seen [2][]float64
			for range 3 {
				for w, now := range f.ratesNow(t) {
					seen[w] = append(seen[w], now/rate)
				}
			}
			return sample{median(seen[upward]), median(seen[downward])}
		}, following),
		show: func(s sample) string {
			return fmt.Sprintf("then a rate of %.0f%% up and %.0f%% down", 100*s[0], 100*s[1])
		},
		targets: []target{{"85 to 125% of the line", func(r results) bool { return slices.Min(r.own()) >= 0.85 && slices.Max(r.own()) <= 1.25 }}},
	}
}
