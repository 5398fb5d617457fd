package line

import (
	"net/netip"
	"time"
)

const (
	frameBits = 8 * 1514
	// A queue counts from this much more than the noise, and a part of a frame's time.
	leastQueue = 2500 * time.Microsecond
	// The load is measured over this span, or over so many frames at the rate if that is longer.
	loadSpan, loadFrames = 200 * time.Millisecond, 16
	// Less traffic than this, in bits a second, leaves any line idle.
	leastLoad = 150e3
	// The line's rate is measured over this span at most, and so many frames make it exact enough.
	deliverySpan, deliveryFrames = 250 * time.Millisecond, 16
)

// A Reading is what has happened since the last one.
type Reading struct {
	Count
	Samples []Sample
	// Trusted are the hosts whose word counts even if no other's backs it.
	Trusted []netip.Addr
}

// A Watch measures one direction of a line, and changes nothing.
type Watch struct {
	gauge   gauge
	traffic traffic

	now        time.Duration
	load       float64
	found      finding
	hasFinding bool
	// The line has been loaded without round trips from its traffic since unheardFrom, or that is 0.
	unheardFrom time.Duration
	// slack is noise that the samples do not show as such.
	slack time.Duration
	// threshold is the longest queue that does not count. One has stood since standingFrom, or that is 0.
	threshold, standingFrom time.Duration
}

// NewWatch returns one that knows nothing yet.
func NewWatch(isDownload bool) *Watch {
	return &Watch{gauge: gauge{isDownload: isDownload, hosts: map[netip.Addr]*host{}, clocks: map[uint32]*farClock{}}}
}

// Read takes the next reading, and the bits a second that the limit has allowed, if it has a rate.
func (w *Watch) Read(r Reading, rate float64) {
	w.now = r.At
	w.traffic.add(r.Count)
	w.gauge.tidy(w.now)
	for _, sample := range r.Samples {
		w.gauge.add(sample)
	}
	frame := time.Duration(0)
	if rate > 0 {
		frame = seconds(frameBits / rate)
	}
	w.load = w.traffic.load(max(loadSpan, loadFrames*frame))
	w.found, w.hasFinding = w.gauge.find(w.now, r.Trusted)
	if !w.IsLoaded() || w.gauge.hasPassiveWitness(w.now, r.Trusted) {
		w.unheardFrom = 0
	} else if w.unheardFrom == 0 {
		w.unheardFrom = w.now
	}
	w.threshold = leastQueue + frame/4 + w.found.noise + w.slack
	if w.gauge.isStanding = w.hasFinding && w.found.queue > w.threshold; !w.gauge.isStanding {
		w.standingFrom = 0
	} else if w.standingFrom == 0 {
		w.standingFrom = w.now
	}
}

// rebase takes the delay that there is now for no queue, and so drops the finding.
func (w *Watch) rebase() {
	w.gauge.rebase(w.now)
	w.found, w.hasFinding, w.gauge.isStanding, w.standingFrom = finding{}, false, false, 0
}

// Delay returns how long the line's own queue is, if the round trips say.
func (w *Watch) Delay() (delay time.Duration, isKnown bool) { return w.found.queue, w.hasFinding }

// IsLoaded reports whether there is enough traffic to fill some line.
func (w *Watch) IsLoaded() bool { return w.load >= leastLoad }

// NeedsTrust reports whether the line is loaded, and too few hosts speak for it to go by a majority.
func (w *Watch) NeedsTrust() bool { return w.IsLoaded() && !w.gauge.hasPassiveWitness(w.now, nil) }

// Crowded returns the bits a second that the line delivers, if a long queue has stood in it for a while. Otherwise it is 0.
func (w *Watch) Crowded() float64 {
	if !w.IsLoaded() || !w.hasStood(time.Second) {
		return 0
	}
	delivered, _ := w.delivery()
	return delivered
}

func (w *Watch) hasStood(span time.Duration) bool {
	return w.gauge.isStanding && w.found.queue > w.threshold+plainQueue && w.now-w.standingFrom >= span
}

// delivery returns the bits a second that the line has lately delivered with a queue to draw on, or
// 0. An upload is counted as it enters the line, and a download as it leaves.
func (w *Watch) delivery() (rate float64, isExact bool) {
	points := w.found.witness.points
	last, first := points[len(points)-1], len(points)-1
	counted := func(p point) time.Duration {
		if w.gauge.isDownload {
			return p.left()
		}
		return p.entered
	}
	var bits float64
	for first > 0 && points[first-1].queue > max(w.threshold/2, last.queue/4) && (bits < deliveryFrames*frameBits || last.left()-points[first].left() < deliverySpan) {
		first--
		bits = w.traffic.bits(counted(points[first]), counted(last))
	}
	span := last.left() - points[first].left()
	if span < standingSpan/2 || bits <= 0 {
		return 0, false
	}
	isExact = bits >= deliveryFrames*frameBits && span >= standingSpan
	// A short queue is near the noise, and a rate that is a little too high shows sooner than one too low.
	if last.queue < w.threshold+plainQueue {
		bits, span = bits+frameBits/2, max(span-w.found.noise/2, span/2)
	}
	return bits / span.Seconds(), isExact
}

// backlog returns the bits that are in the line's queue now, if it delivers so many a second.
func (w *Watch) backlog(delivered float64) float64 {
	points := w.found.witness.points
	last := points[len(points)-1]
	from, sent := last.entered, w.traffic.bits(last.entered, w.now)
	if w.gauge.isDownload { // what is on its way is not known, but the queue's trend is
		earlier := points[max(0, len(points)-standingSamples-1)]
		growth := float64(last.queue-earlier.queue) / float64(max(last.entered-earlier.entered, standingSpan))
		sent = delivered * (1 + min(max(growth, 0), 1)) * (w.now - from).Seconds()
	}
	return min(max(0, delivered*(last.queue-(w.now-from)).Seconds()+sent), delivered*(3*last.queue).Seconds())
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
