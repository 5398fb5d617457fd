package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

var lagSuite = suite{
	name: "lag",
	method: "Bulk TCP crosses the limiter and a modem, which is 5% faster and has about 500 ms of queue. An upload meets the limiter first, " +
		"and a download the modem. netem on the way back gives the round trip. The game sends 100 bytes every 20 ms: its figure is the 99th " +
		"percentile of its delay, less the median on the idle line. Use is what arrives, of the limit. Bulk is the median of the senders' smoothed " +
		"round trips, less the path's, and resent their share of retransmitted segments. A video frame is 8 packets of 1,200 bytes, 30 times a " +
		"second, timed to its last packet; web is one transfer of 100 kB after another, each on a new connection. Each figure is the median of the runs, by default three.",
	rows: func() (rows []row) {
		if !hasCake() {
			return nil
		}
		for _, s := range lagScenarios {
			rows = append(rows, s.row())
		}
		return rows
	},
	draw: drawLag,
}

// lagScenario is a line and its traffic. By default that is a forwarded upload with cubic and no ECN.
type lagScenario struct {
	mbit, rttMs, flows int
	has                lagOption
}

type lagOption int

const (
	withBBR lagOption = 1 << iota
	withECN
	fromLocal
	asDownload
	withVideo
	withWeb
	// behindNAT adds a second host with one flow, and divides the rate by host.
	behindNAT
	// asPlan makes the rate a subscriber's, whose modem it then is.
	asPlan
	// withSpare makes the limit 90% of the modem's rate.
	withSpare
)

var lagOptionNames = []string{"BBR", "ECN", "local", "download", "video", "web", "two hosts behind NAT", "a subscriber's plan", "90% of the line"}

var lagScenarios = []lagScenario{
	{2, 40, 1, 0}, {2, 40, 4, withWeb}, {2, 40, 4, fromLocal}, {2, 100, 4, withBBR}, {2, 20, 16, withECN}, {2, 40, 4, asDownload},
	{20, 20, 4, 0}, {20, 20, 1, fromLocal}, {20, 200, 1, 0}, {20, 20, 4, withBBR}, {20, 20, 4, withECN}, {20, 20, 4, withVideo},
	{20, 40, 4, withWeb}, {20, 10, 8, fromLocal | withBBR}, {20, 20, 32, 0}, {20, 40, 300, 0},
	{20, 20, 4, asDownload}, {20, 80, 8, asDownload | withECN}, {6, 20, 32, asDownload}, {6, 20, 32, asDownload | withSpare},
	{6, 20, 30, behindNAT}, {20, 20, 4, asPlan},
	{200, 10, 8, 0}, {200, 10, 4, fromLocal}, {200, 20, 8, asDownload | withBBR},
}

func (s lagScenario) is(option lagOption) bool { return s.has&option != 0 }
func (s lagScenario) rate() float64            { return float64(s.mbit) * mbit }
func (s lagScenario) rtt() time.Duration       { return time.Duration(s.rttMs) * time.Millisecond }

func (s lagScenario) String() string {
	parts := []string{rateName(s.rate()), fmt.Sprintf("%d ms", s.rttMs), fmt.Sprintf("%d TCP", s.flows)}
	for i, name := range lagOptionNames {
		if s.is(1 << i) {
			parts = append(parts, name)
		}
	}
	return strings.Join(parts, ", ")
}

// The figures of a sample. Times are in milliseconds.
const (
	gameDelay = iota
	gameLost
	linkUse
	bulkDelay
	resent
	frameDelay
	webMedian
	webWorst
	loneHostPart
	gameMedian
	lagFigures
)

const cakeName, noShaperName = "cake", "no shaper"

func (s lagScenario) limiters() []limiter {
	flags, peer, cake := []string{"--rate", bits(s.rate())}, tc, "qdisc add dev DEV root cake bandwidth "+bits(s.rate())
	if s.is(asDownload) {
		flags, peer, cake = append(flags, "--ingress"), ifbWith, cake+" ingress"
	}
	if s.is(behindNAT) {
		flags, cake = append(flags, "--share-by", "src"), cake+" nat dual-srchost"
	} else if s.flows > 8 || s.mbit >= 200 {
		// With one host this isolates the same, and its default would take all of the guest's CPU.
		cake += " flows"
	}
	own := nettb(flags...)
	if s.is(asPlan) {
		own = onePlan(s.rate())
	}
	limiters := []limiter{own, peer(cakeName, cake), peer("htb with fq_codel", htbRoot+htbClass(1, s.rate())+"qdisc add dev DEV parent 1:1 fq_codel")}
	if slices.Contains(plottedScenarios, s) {
		limiters = append(limiters, limiter{noShaperName, true, unlimited.install})
	}
	return limiters
}

func (s lagScenario) row() row {
	return row{name: s.String(), entries: against(s.measure, s.limiters()...), rounds: 3, show: s.show, targets: s.targets()}
}

func (s lagScenario) show(f sample) string {
	text := fmt.Sprintf("game %+.1f ms and %.0f lost, use %.1f%%, bulk %+.1f ms, resent %.1f%%",
		f[gameDelay], f[gameLost], 100*f[linkUse], f[bulkDelay], 100*f[resent])
	if s.is(asDownload) {
		text += fmt.Sprintf(", the game's median %+.1f ms", f[gameMedian])
	}
	if s.is(withVideo) {
		text += fmt.Sprintf(", frame %.1f ms", f[frameDelay])
	}
	if s.is(withWeb) {
		text += fmt.Sprintf(", web %.0f and at worst %.0f ms", f[webMedian], f[webWorst])
	}
	if s.is(behindNAT) {
		text += fmt.Sprintf(", the host with one flow %.1f%%", 100*f[loneHostPart])
	}
	return text
}

func (s lagScenario) targets() []target {
	// atMost is the target that a figure is no more than a function of cake's.
	atMost := func(text string, figure int, most func(cake float64) float64) target {
		return target{text, func(r results) bool { return r.own()[figure] <= most(r.of(cakeName)[figure]) }}
	}
	times := func(factor float64) func(float64) float64 { return func(cake float64) float64 { return factor * cake } }
	noneLost := between("none lost", gameLost, 0, 0)
	if s.is(asPlan) {
		return []target{between("game at most 5 ms", gameDelay, -5, 5), noneLost}
	}
	targets := []target{
		atMost("game at most cake's + 1 ms", gameDelay, func(cake float64) float64 { return cake + 1 }), noneLost,
		{"use at least cake's less 1 point", func(r results) bool { return r.own()[linkUse] >= r.of(cakeName)[linkUse]-0.01 }},
		atMost("resent at most cake's or 1%", resent, func(cake float64) float64 { return max(cake, 0.01) }),
	}
	if s.rate()/float64(s.flows) >= 2*mbit {
		targets = append(targets, atMost("bulk at most 1.5 x cake's", bulkDelay, times(1.5)))
	}
	if s.is(withVideo) {
		targets = append(targets, atMost("frame at most 1.1 x cake's", frameDelay, times(1.1)))
	}
	if s.is(withWeb) {
		targets = append(targets, atMost("web at most 1.1 x cake's", webMedian, times(1.1)), atMost("its worst too", webWorst, times(1.1)))
	}
	if s.is(behindNAT) {
		targets = append(targets, between("hosts 45 to 55%", loneHostPart, 0.45, 0.55))
	}
	return targets
}
