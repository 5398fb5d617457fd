package main

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

const (
	gamePort, videoPort, webPort, loneHostPort = 6001, 6002, 6003, 6004
	framePackets                               = 8
)

var secondHost = netip.MustParseAddr("10.0.1.3")

// inARow joins so many namespaces in a row, and returns the end by which each sends to the next.
func (t *trial) inARow(length int) (ends []*lab.End) {
	left := t.namespace()
	for i := 1; i < length; i++ {
		right := t.namespace()
		out, in, err := lab.Connect(left, "out0", right, "in0", byte(i), lab.Options{Silent: true})
		check(err)
		check(out.RouteViaPeer())
		check(right.Sysctl("net/ipv4/ip_forward", "1"))
		for subnet := 1; subnet < i; subnet++ {
			scripted("", fmt.Sprintf("route add 10.0.%d.0/24 via %s", subnet, out.IPv4), "ip", "-batch", "-").install(t, in)
		}
		ends, left = append(ends, out), right
	}
	return ends
}

// onePlan gives the receiver a plan.
func onePlan(rate float64) limiter {
	return limiter{name: "nettb", install: func(t *trial, end *lab.End) {
		file := filepath.Join(t.dir, "plans.csv")
		check(os.WriteFile(file, fmt.Appendf(nil, "name,addresses,down,up\nhome,10.0.3.2,%s,%[1]s\n", bits(rate)), 0o600))
		nettb("--subscribers", file).install(t, end)
	}}
}

// wireAt is a modem: first in, first out, one frame at a time, with about 500 ms of queue. That is
// cake with all of its cleverness turned off. A tbf would let a small packet past a frame that is
// still being sent, and would lose the time by which the limiter beside it makes its timer late.
func wireAt(rate float64) limiter { return tc("", "qdisc add dev DEV root "+wire(rate)) }

func wire(rate float64) string {
	const memoryForEachByte = 1.5
	return fmt.Sprintf("cake bandwidth %s besteffort flowblind interplanetary memlimit %.0f", bits(rate), 0.5*rate/8*memoryForEachByte)
}

// line builds sender - router - modem - receiver. A local sender is the router itself, and for a
// download the two in the middle change places.
func (s lagScenario) line(t *trial, l limiter) *lab.Network {
	length := 4
	if s.is(fromLocal) {
		length = 3
	}
	ends := t.inARow(length)
	limited, modem := ends[length-3], ends[length-2]
	n := &lab.Network{Sender: ends[0], Receiver: modem.Peer}
	if s.is(asDownload) {
		limited, modem = limited.Peer, limited
	}
	modemRate := 1.05 * s.rate()
	if s.is(withSpare) {
		modemRate = s.rate() / 0.9
	}
	wireAt(modemRate).install(t, modem)
	tc("", fmt.Sprintf("qdisc add dev DEV root netem delay %dms limit 100000", s.rttMs)).install(t, n.Receiver)
	if s.is(withECN) {
		check(n.Sender.Sysctl("net/ipv4/tcp_ecn", "1"))
	}
	if s.is(behindNAT) {
		check(n.Sender.AddAddress(netip.PrefixFrom(secondHost, 24)))
		check(n.Sender.Peer.AddNeighbour(secondHost))
		scripted("", `table ip nat { chain out { type nat hook postrouting priority 100; oifname "DEV" masquerade; }; }`, "nft", "-f", "-").install(t, limited)
	}
	l.install(t, limited)
	return n
}

// durations are long enough for several of TCP's cycles.
func (s lagScenario) durations() (settle, watch time.Duration) {
	switch {
	case s.mbit <= 2 || s.rttMs >= 200:
		return 10 * time.Second, 20 * time.Second
	case s.mbit < 20:
		return 12 * time.Second, 6 * time.Second
	case s.mbit >= 200:
		return time.Second, 2 * time.Second
	default:
		return 2 * time.Second, 5 * time.Second
	}
}

func (s lagScenario) measure(t *trial, l limiter) sample {
	// Idle threads that look for work would double the time that the guest takes.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	n, figures := s.line(t, l), make(sample, lagFigures)
	t.ready()
	start, game := time.Now(), t.startTimed(n, gamePort, 100, 1, 20*time.Millisecond)
	t.sleep(300 * time.Millisecond)
	idle := game.delay(start, time.Now(), 0.5)

	tcp := lab.TCP{Port: firstPort}
	if s.is(withBBR) {
		tcp.Congestion = "bbr"
	}
	loneHost := lab.NewMeter()
	t.startTCP(n.Sender, n.Receiver, tcp, s.flows)
	if s.is(behindNAT) {
		t.startTCP(n.Sender, n.Receiver, lab.TCP{Port: loneHostPort, Source: secondHost, Meter: loneHost}, 1)
	}
	settle, watch := s.durations()
	t.sleep(shortened(settle, time.Second))

	var video timedStream
	if s.is(withVideo) {
		video = t.startTimed(n, videoPort, 1200, framePackets, time.Second/30)
	}
	transfers := func() []float64 { return []float64{0} }
	if s.is(withWeb) {
		transfers = t.startTransfers(n)
	}
	first, before := read(n.Receiver), readBulk(n.Sender)
	after, roundTrips := before, []float64{}
	for range 10 {
		t.sleep(shortened(watch, time.Second) / 10)
		after = readBulk(n.Sender)
		roundTrips = append(roundTrips, after.roundTrips...)
	}
	last, times, sent := read(n.Receiver), transfers(), game.stop()
	t.sleep(time.Second) // for what is on its way

	figures[gameDelay], figures[gameLost] = game.delay(first.at, last.at, 0.99)-idle, float64(sent-game.sink.Count())
	figures[gameMedian] = game.delay(first.at, last.at, 0.5) - idle
	figures[linkUse] = 8 * (last.bytes - first.bytes) / last.at.Sub(first.at).Seconds() / s.rate()
	figures[bulkDelay] = median(roundTrips) - milliseconds(s.rtt())
	figures[resent] = (after.resent - before.resent) / (after.sent - before.sent)
	figures[webMedian], figures[webWorst] = median(times), slices.Max(times)
	figures[loneHostPart] = loneHost.Rate(first.at, last.at) / s.rate()
	if s.is(withVideo) {
		figures[frameDelay] = medianFrameDelay(video.sink.Arrivals())
	}
	return figures
}

// bulkReading is what the bulk flows' senders know.
type bulkReading struct {
	sent, resent float64 // segments
	roundTrips   []float64
}

func readBulk(sender *lab.End) (bulk bulkReading) {
	check(sender.Do(func() error {
		sockets, err := netlink.SocketDiagTCPInfo(unix.AF_INET)
		for _, socket := range sockets {
			if info := socket.TCPInfo; info != nil && socket.InetDiagMsg.ID.DestinationPort == firstPort {
				bulk.sent, bulk.resent = bulk.sent+float64(info.Segs_out), bulk.resent+float64(info.Total_retrans)
				bulk.roundTrips = append(bulk.roundTrips, float64(info.Rtt)/1000)
			}
		}
		return err
	}))
	return bulk
}

// medianFrameDelay takes packets that were sent within a few milliseconds for one frame.
func medianFrameDelay(arrivals []lab.Arrival) float64 {
	var delays []float64
	var frameSent time.Time
	for _, arrival := range arrivals {
		if sent := time.Unix(0, int64(arrival.Sequence)); sent.Sub(frameSent) > 15*time.Millisecond {
			frameSent, delays = sent, append(delays, 0)
		}
		delays[len(delays)-1] = milliseconds(arrival.At.Sub(frameSent))
	}
	return median(delays)
}

// startTransfers sends 100 kB again and again. stop awaits the last, and gives their milliseconds.
func (t *trial) startTransfers(n *lab.Network) (stop func() []float64) {
	stopping, done := make(chan struct{}), make(chan struct{})
	var times []float64
	t.background.Go(func() error {
		defer close(done)
		return attempt(func() {
			for {
				times = append(times, timed(func() {
					check(must(lab.TCP{Port: webPort, Bytes: 100_000}.Start(t.ctx, n.Sender, n.Receiver)).Wait())
				}))
				select {
				case <-stopping:
					return
				case <-time.After(100 * time.Millisecond):
				}
			}
		})
	})
	return func() []float64 {
		close(stopping)
		<-done
		check(t.ctx.Err())
		return times
	}
}
