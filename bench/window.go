package main

import (
	"math"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/lab"
)

// reading is what an interface had received at one time.
type reading struct {
	at             time.Time
	packets, bytes float64
}

// read takes the quickest of three readings, whose time is the most certain.
func read(end *lab.End) (best reading) {
	quickest := time.Duration(math.MaxInt64)
	for range 3 {
		start := time.Now()
		counters := must(end.Netlink.LinkByIndex(end.Index)).Attrs().Statistics
		if took := time.Since(start); took < quickest {
			quickest, best = took, reading{start.Add(took / 2), float64(counters.RxPackets), float64(counters.RxBytes)}
		}
	}
	return best
}

// window is what an interface received between two times.
type window struct {
	from, to       time.Time
	packets, bytes float64
}

// watch lets the first second pass, and then watches an interface for a while.
func (t *trial) watch(end *lab.End, length time.Duration) window {
	t.sleep(time.Second)
	return t.watchNow(end, shortened(length, time.Second))
}

func (t *trial) watchNow(end *lab.End, length time.Duration) window {
	first := read(end)
	t.sleep(length)
	last := read(end)
	return window{first.at, last.at, last.packets - first.packets, last.bytes - first.bytes}
}

// tcpWindow is long enough at a rate for one of TCP's 64 KB packets to matter little.
func tcpWindow(rate float64) time.Duration {
	hundredPackets := time.Duration(100 * 65536 * 8 / rate * float64(time.Second))
	return min(max(hundredPackets, 3*time.Second), 30*time.Second)
}

func (w window) seconds() float64 { return w.to.Sub(w.from).Seconds() }

func (w window) packetRate() float64 { return w.packets / w.seconds() }

// rate is the wire rate of traffic without GSO.
func (w window) rate() float64 { return 8 * w.bytes / w.seconds() }

// tcpRate is the wire rate of bulk TCP over IPv4. The interface counts a GSO
// packet's headers once, so they are taken off and added again for each segment.
func (w window) tcpRate() float64 {
	const headers, mss = 66, 1448
	return 8 * (w.bytes - headers*w.packets) * (mss + headers) / mss / w.seconds()
}

// shares is each meter's rate as a share of a rate.
func (w window) shares(meters []*lab.Meter, rate float64) (shares []float64) {
	for _, meter := range meters {
		shares = append(shares, meter.Rate(w.from, w.to)/rate)
	}
	return shares
}

// idleSlots counts the 100 ms slots in which none of the meters saw anything.
func (w window) idleSlots(meters []*lab.Meter) (idle float64) {
	const slot = 100 * time.Millisecond
	for at := w.from; !at.Add(slot).After(w.to); at = at.Add(slot) {
		if !slices.ContainsFunc(meters, func(m *lab.Meter) bool { return m.Bytes(at, at.Add(slot)) > 0 }) {
			idle++
		}
	}
	return idle
}

func extremes(values []float64) sample { return sample{slices.Min(values), slices.Max(values)} }

// jain is Jain's fairness index: 1 for equal values, and 1/n when one of n has everything.
func jain(values []float64) float64 {
	var sum, squares float64
	for _, value := range values {
		sum += value
		squares += value * value
	}
	return sum * sum / (float64(len(values)) * squares)
}
