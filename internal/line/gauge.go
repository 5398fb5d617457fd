// Package line finds the rate that a line carries from the round trips of its traffic. It knows
// neither the kernel nor the time: both come in as readings.
//
// As in LEDBAT (RFC 6817), the line's queue is what a delay exceeds its recent minimum by. As in
// BBR, the line's rate is what it delivers while that queue stands, and a queue is drained at once.
// As in CUBIC, the rate lingers near the last one that was too much, and speeds up beyond it.
package line

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

const (
	// A host's shortest round trip is that of the last one or two such spans.
	baseSpan = 10 * time.Second
	// A host speaks for the line for this long after its last sample, and is forgotten after much longer.
	witnessKept, hostKept = time.Second, 5 * time.Minute
	// Witnesses are compared if their last samples are this close.
	sameMoment = 150 * time.Millisecond
	// A queue stands if it is in all the samples of this span, and in so many at least.
	standingSpan, standingSamples = 50 * time.Millisecond, 3
	// A queue this long is no noise, and two samples prove it.
	plainQueue = 25 * time.Millisecond
	// Linux and Windows hold an ACK back for this long, and up to a tick or two more.
	ackDelay, ackDelayError = 40 * time.Millisecond, 8 * time.Millisecond
	// A far clock ticks each millisecond, and drifts.
	clockError, clockKept = 3 * time.Millisecond, 30 * time.Second

	mostHosts, mostClocks, mostPoints = 1024, 4096, 256
)

// A Sample is one round trip over the line, without the time in nettb's own queues.
type Sample struct {
	// At is when the answer arrived.
	At, RTT time.Duration
	Host    netip.Addr
	// FarTime is what the host's Clock read as it answered, in milliseconds. Clock is 0 if it did not say.
	FarTime, Clock uint32
	IsProbe        bool
	// MayBeLate is set if the host may have held its ACK back.
	MayBeLate bool
}

// point is what a sample says of the queue in one direction, and when it met that queue.
type point struct{ entered, queue time.Duration }

func (p point) left() time.Duration { return p.entered + p.queue }

type host struct {
	// base is the shortest round trip of this span, and of the one before.
	base                 [2]time.Duration
	spanEnds, speaksFrom time.Duration
	seenAt, splitAt      time.Duration
	// passiveAt has the times of its last samples that were not probes, the latest first.
	passiveAt [standingSamples]time.Duration
	// jitter is the size that a good part of the zigzags between samples reach. Rare spikes leave it alone.
	jitter time.Duration
	points []point
}

// farClock splits a round trip's excess between the two directions.
type farClock struct {
	// offset is the time of arrival less the far time, as it was with no queue.
	offset, takenAt, rtt time.Duration
	isUseless            bool
}

// gauge measures the queue in one direction of the line.
type gauge struct {
	isDownload bool
	hosts      map[netip.Addr]*host
	clocks     map[uint32]*farClock
	// longestBase, if set, is the most that a new host's first round trip is taken to be free of queue.
	longestBase time.Duration
	isStanding  bool
	tidiedAt    time.Duration
}

// finding is what the witnesses agree on.
type finding struct {
	// queue has stood since entered.
	point
	// noise is how much of a queue means nothing.
	noise   time.Duration
	witness *host
}

func (g *gauge) add(s Sample) {
	h := g.hosts[s.Host]
	if s.MayBeLate && h != nil && s.RTT-h.shortest() > ackDelay-clockError {
		s.RTT = max(s.RTT-ackDelay-ackDelayError, h.shortest())
	}
	if h == nil {
		if len(g.hosts) >= mostHosts {
			return
		}
		h = &host{base: [2]time.Duration{s.RTT, s.RTT}, spanEnds: s.At + baseSpan}
		if g.longestBase != 0 {
			h.base[1] = min(s.RTT, g.longestBase)
		}
		if g.isStanding { // it cannot know of a queue that it has never been without
			h.speaksFrom = s.At + witnessKept
		}
		g.hosts[s.Host] = h
	}
	if s.At > h.spanEnds {
		h.base, h.spanEnds = [2]time.Duration{s.RTT, h.base[0]}, s.At+baseSpan
	}
	h.base[0] = min(h.base[0], s.RTT)
	if !s.IsProbe {
		copy(h.passiveAt[1:], h.passiveAt[:])
		h.passiveAt[0] = s.At
	}
	excess := s.RTT - h.shortest()
	down, isSplit := g.split(s, excess)
	found := point{s.At - s.RTT, excess - down}
	switch {
	case isSplit:
		h.splitAt = s.At
	case h.splits(s.At):
		return // the host has better samples
	default:
		down = excess
	}
	if g.isDownload {
		found = point{s.At - down, down}
	}
	h.seenAt = s.At
	h.note(found)
}

func (h *host) shortest() time.Duration { return min(h.base[0], h.base[1]) }

// splits reports whether the host's samples say in which direction a queue is.
func (h *host) splits(now time.Duration) bool { return h.splitAt != 0 && now-h.splitAt < witnessKept }

func (h *host) note(p point) {
	if n := len(h.points); n >= 2 {
		before, now := h.points[n-1].queue-h.points[n-2].queue, p.queue-h.points[n-1].queue
		step := 20*time.Microsecond + h.jitter/32
		if (before < 0) != (now < 0) && min(before.Abs(), now.Abs()) > h.jitter {
			h.jitter = min(h.jitter+2*step, plainQueue)
		} else {
			h.jitter = max(h.jitter-step, 0)
		}
	}
	if len(h.points) == mostPoints {
		h.points = slices.Delete(h.points, 0, mostPoints/2)
	}
	h.points = append(h.points, p)
}

// split returns the part of the excess that the answer has met on its way here, or 0 and false.
func (g *gauge) split(s Sample, excess time.Duration) (down time.Duration, ok bool) {
	offset, clock := s.At-time.Duration(s.FarTime)*time.Millisecond, g.clocks[s.Clock]
	if clock == nil || s.At-clock.takenAt > clockKept {
		if s.Clock != 0 && excess <= clockError && len(g.clocks) < mostClocks {
			g.clocks[s.Clock] = &farClock{offset: offset, takenAt: s.At, rtt: s.RTT}
		}
		return 0, false
	}
	down = offset - clock.offset
	if down < min(0, s.RTT-clock.rtt)-plainQueue || down > excess+plainQueue {
		clock.isUseless = true // it does not count milliseconds
	}
	if clock.isUseless {
		return 0, false
	}
	if s.RTT < clock.rtt || excess <= clockError && s.At-clock.takenAt > baseSpan/2 {
		*clock = farClock{offset: offset, takenAt: s.At, rtt: s.RTT}
		down = 0
	}
	return min(max(down, 0), excess), true
}

// standing returns the queue that all the host's latest samples have met.
func (h *host) standing() finding {
	last := len(h.points) - 1
	found := finding{point: h.points[last], noise: 5 * h.jitter / 2, witness: h}
	for i := last - 1; i >= 0; i-- {
		p := h.points[i]
		isEnough := last-i >= standingSamples && h.points[last].left()-p.left() > standingSpan
		if isEnough || last-i >= 2 && found.queue > plainQueue+2*found.noise {
			break
		}
		found.point = point{min(found.entered, p.entered), min(found.queue, p.queue)}
	}
	return found
}

// networkOf stands for whoever runs a host, who may have many addresses.
func networkOf(address netip.Addr) netip.Prefix {
	bits := 24
	if address.Is6() {
		bits = 48
	}
	network, _ := address.Prefix(bits)
	return network
}

// witnesses returns a finding for each network that has spoken lately, the latest first. One alone
// is heard only if it is trusted.
func (g *gauge) witnesses(now time.Duration, trusted []netip.Addr, speaks func(h *host, isTrusted bool) bool) []finding {
	latest, hasTrusted := map[netip.Prefix]*host{}, false
	for address, h := range g.hosts {
		isTrusted := slices.Contains(trusted, address)
		if len(h.points) < 2 || now < h.speaksFrom || now-h.seenAt > witnessKept || !speaks(h, isTrusted) {
			continue
		}
		hasTrusted = hasTrusted || isTrusted
		if network := networkOf(address); latest[network] == nil || latest[network].seenAt < h.seenAt {
			latest[network] = h
		}
	}
	if len(latest) < 2 && !hasTrusted {
		return nil
	}
	var all []finding
	for _, h := range latest {
		all = append(all, h.standing())
	}
	slices.SortFunc(all, func(a, b finding) int { return int(b.witness.seenAt - a.witness.seenAt) })
	return all
}

// find returns the queue that most witnesses have met, and that two have if there are two. All paths
// share the line, so a delay that only some have is elsewhere.
func (g *gauge) find(now time.Duration, trusted []netip.Addr) (found finding, ok bool) {
	all := g.witnesses(now, trusted, func(*host, bool) bool { return true })
	if len(all) == 0 {
		return finding{}, false
	}
	count := min(2, len(all))
	for count < len(all) && all[0].witness.seenAt-all[count].witness.seenAt < sameMoment {
		count++
	}
	slices.SortStableFunc(all[:count], func(a, b finding) int { return int(a.queue - a.noise - b.queue + b.noise) })
	return all[(count-1)/2], true
}

// hasPassiveWitness reports whether the traffic itself gives enough round trips. One now and then,
// from hosts that have little of it, would show a queue too late.
func (g *gauge) hasPassiveWitness(now time.Duration, trusted []netip.Addr) bool {
	return len(g.witnesses(now, trusted, func(h *host, isTrusted bool) bool {
		at := h.passiveAt[len(h.passiveAt)-1]
		if isTrusted {
			at = h.passiveAt[0]
		}
		return at != 0 && now-at <= witnessKept
	})) > 0
}

// rebase takes the delay that there is now for the length of each path.
func (g *gauge) rebase(now time.Duration) {
	for _, h := range g.hosts {
		h.base, h.spanEnds, h.points = [2]time.Duration{time.Hour, time.Hour}, now+baseSpan, nil
	}
	clear(g.clocks)
}

func (g *gauge) tidy(now time.Duration) {
	if now-g.tidiedAt < witnessKept {
		return
	}
	kept := hostKept
	if g.tidiedAt = now; len(g.hosts) > mostHosts/2 {
		kept = witnessKept
	}
	maps.DeleteFunc(g.hosts, func(_ netip.Addr, h *host) bool { return now-h.seenAt > kept })
	maps.DeleteFunc(g.clocks, func(_ uint32, c *farClock) bool { return now-c.takenAt > clockKept })
}
