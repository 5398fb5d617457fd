package line

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	// The rate goes back to this part of the line's, and creeps up by this part of itself a second.
	cruise, creep = 0.95, 0.055
	// This far beyond the line's last rate, the line has become faster. Growth then rises with the
	// distance, to a brisk pace, and beyond a multiple of that rate to a sprint.
	beyond, steepness, brisk, farBeyond, sprint = 1.01, 4, 0.5, 3, 0.8
	// On a slow line each overshoot is felt. So after a cut the rate rests, for this multiple of a
	// frame's time. A quick frame's time is taken off that, but for a download, whose senders answer late.
	restFactor, quickFrame, longestRest = 700, 2 * time.Millisecond, 3 * time.Second
	// Traffic fills the rate from this part of it.
	full = 0.85

	// A queue is drained in about this time, at no less than this part of the line's rate.
	drainTime, deepest = 250 * time.Millisecond, 0.25
	// If traffic does not fill the rate, a queue must stand for this long to be taken for its own.
	lightPatience = 400 * time.Millisecond
	// Each cut that noise may have caused makes the next need a longer queue.
	slackStep, mostSlack = 2 * time.Millisecond, 16 * time.Millisecond
	// A queue this long may be a full buffer, which hides by how much the rate is too high.
	fullBuffer = 150 * time.Millisecond
	// A delay that outlasts so many drains only seems to answer them.
	mostDrains = 4

	// A probe takes so many bits, and those of one direction's limit this part of its traffic.
	probeBits, probeShare       = 8 * 64, 0.0045
	fastestProbes, calmProbeGap = 30 * time.Millisecond, 200 * time.Millisecond
)

// tests are the parts of the line's rate that a queue of the traffic's own making cannot outlast. All
// but the first are for a full buffer.
var tests = []float64{1.0 / 2, 1.0 / 8, 1.0 / 64}

// A Follower keeps a rate just under what one direction of a line carries. Rates are in bits a second.
type Follower struct {
	*Watch
	least, most, rate float64
	// line is what the line last delivered with a queue, or 0.
	line float64
	// doubted is the rate from before a cut that the line has not confirmed with a second one, or 0.
	doubted float64
	// wasBrief is set if the last queue was so short that the line may only have faltered.
	wasBrief bool
	cut      *cut
	restEnds time.Duration
	// haste scales the creep. Where a queue may be either direction's, each draws it by chance after a
	// cut, or the two would always reach their last rates together, and neither get beyond.
	haste  float64
	chance *rand.Rand
}

// cut is an attempt to get rid of a queue.
type cut struct {
	// rate and line are those from before the queue.
	rate, line float64
	// longest is the longest queue since.
	longest time.Duration
	// The last drain or test began at a queue that has since had a peak, and it ends at a time.
	queue, peak, ends time.Duration
	// The witness had this shortest round trip at that beginning.
	witness       *host
	base          time.Duration
	drains, tests int
}

// NewFollower returns one that starts from a rate, which is the line's if it was learnt.
func NewFollower(isDownload bool, least, most, rate float64, isLearnt bool) *Follower {
	f := &Follower{Watch: NewWatch(isDownload), least: least, most: most, rate: rate, haste: 1}
	f.chance = rand.New(rand.NewPCG(map[bool]uint64{true: 1}[isDownload], 0))
	if f.gauge.longestBase = fullBuffer; isLearnt {
		f.line = rate / cruise
	}
	return f
}

// Step takes the next reading, and returns the rate from now on.
func (f *Follower) Step(r Reading) float64 {
	elapsed := min(r.At-f.now, loadSpan)
	f.Read(r, f.rate)
	switch {
	case f.cut != nil:
		f.goOnCutting()
	case f.gauge.isStanding:
		f.startCutting()
	case f.now < f.restEnds:
	case f.hasFinding && f.now-f.found.witness.seenAt < witnessKept/2 && (f.isFull() || f.IsLoaded() && f.rate < f.doubted):
		f.rate *= math.Exp(f.growth() * elapsed.Seconds())
	}
	f.rate = min(max(f.rate, f.least), f.most)
	return f.rate
}

// Settled returns the rate to leave in force if nobody goes on, which is never that of a drain or a test.
func (f *Follower) Settled() float64 {
	if f.cut != nil {
		return cruise * f.line
	}
	return f.rate
}

// HasLearnt reports whether the line has ever been full.
func (f *Follower) HasLearnt() bool { return f.line != 0 }

// ProbeGap returns the time from one probe to the next, or 0 if none is needed.
func (f *Follower) ProbeGap() time.Duration {
	if f.unheardFrom == 0 || f.now-f.unheardFrom < calmProbeGap {
		return 0
	}
	gap := max(seconds(probeBits/(probeShare*max(f.load, min(f.line, 4*f.load)))), fastestProbes)
	if f.hasFinding && !f.isFull() && !f.gauge.isStanding && f.cut == nil {
		return max(gap, calmProbeGap)
	}
	return gap
}

func (f *Follower) isFull() bool { return f.load >= full*f.rate }

// growth is the part of itself by which the rate grows in a second.
func (f *Follower) growth() float64 {
	switch ratio := f.rate / f.line; {
	case f.line == 0 || ratio > farBeyond:
		return sprint
	case f.wasBrief && f.rate < f.doubted:
		return brisk / 2
	case ratio < cruise:
		return brisk
	case f.found.queue > f.threshold/2:
		return f.haste * creep
	default:
		return min(f.haste*creep+steepness*max(0, ratio-beyond), brisk)
	}
}

func (f *Follower) startCutting() {
	delivered, isExact := f.delivery()
	wasFull := f.traffic.bits(f.standingFrom-2*loadSpan, f.standingFrom) >= 0.7*f.rate*(2*loadSpan).Seconds()
	isSure := isExact || f.found.queue > plainQueue
	if delivered == 0 || !f.IsLoaded() || !isSure || !wasFull && !f.hasStood(lightPatience) {
		return
	}
	// The other direction gets the time to cure a short queue that is more likely its own.
	if !f.found.witness.splits(f.now) && f.rate < f.line && f.found.queue < plainQueue && f.now-f.standingFrom < lightPatience {
		return
	}
	// A short queue below the line's last rate may be noise, which would wear the rate down cut by cut.
	if f.rate < f.line && f.found.queue < f.threshold+plainQueue/2 {
		f.slack = min(f.slack+slackStep, mostSlack)
	} else {
		f.slack -= f.slack / 8
	}
	f.cut = &cut{rate: f.rate, line: f.line}
	f.drain(delivered)
}

// drain sets a rate that leaves the line room to empty its queue.
func (f *Follower) drain(delivered float64) {
	f.measured(delivered)
	backlog := f.backlog(f.line)
	spare := min(max(backlog/f.line/drainTime.Seconds(), 1-cruise), 1-deepest)
	f.cut.tests = 0
	f.lower(1-spare, seconds(backlog/(spare*f.line)))
}

// measured takes a new rate for the line's. Senders that have stalled say nothing of a slower one.
func (f *Follower) measured(delivered float64) {
	if f.IsLoaded() || delivered > f.line || f.cut.tests > 1 {
		f.line = max(min(delivered, f.cut.rate), f.least)
	}
}

func (f *Follower) lower(part float64, span time.Duration) {
	f.rate, f.cut.queue, f.cut.peak = part*f.line, f.found.queue, f.found.queue
	if f.hasFinding {
		f.cut.witness, f.cut.base = f.found.witness, f.found.witness.shortest()
	}
	f.cut.ends = f.now + min(max(span, 2*standingSpan), 2*time.Second)
}

func (f *Follower) goOnCutting() {
	c, answered := f.cut, f.cut.ends
	if f.gauge.isDownload && f.hasFinding {
		answered += f.found.witness.shortest() // the senders have to hear of it
	}
	if f.gauge.isStanding {
		f.correct()
	}
	if f.now < c.ends {
		return
	}
	if c.tests == 0 {
		f.rate = cruise * f.line
	}
	isLate := f.now > answered+2*witnessKept
	switch {
	case !isLate && (!f.hasFinding || f.found.entered < answered):
	case !f.hasFinding && c.tests > 0:
		f.giveUp()
	case !f.gauge.isStanding:
		f.succeed()
	default:
		f.tryAgain(isLate)
	}
}

// correct mends a first measure of the line's rate, which may have begun before the line changed.
func (f *Follower) correct() {
	f.cut.peak, f.cut.longest = max(f.cut.peak, f.found.queue), max(f.cut.longest, f.found.queue)
	switch delivered, isExact := f.delivery(); {
	case !isExact || f.found.queue < f.threshold+plainQueue:
	case delivered < full*f.line && f.found.queue > f.cut.queue+f.threshold+plainQueue && f.found.queue == f.cut.peak:
		f.drain(delivered)
	case delivered > f.line && f.cut.tests == 0:
		f.measured(delivered)
	}
}

func (f *Follower) succeed() {
	if f.cut.tests > 1 {
		f.measured(2 * f.rate) // the test before was still too much
	}
	// A path that has only been seen with a queue seems longer than it is, and so may still have one.
	if c := f.cut; (f.gauge.longestBase != 0 || c.witness.shortest() < c.base-f.threshold) && c.drains < mostDrains {
		c.drains, c.tests, f.gauge.longestBase = c.drains+1, 0, 0
		f.lower(tests[0], drainTime)
		return
	}
	if f.doubted, f.wasBrief = 0, f.cut.longest < 2*plainQueue; f.line < cruise*cruise*f.cut.line {
		f.doubted = min(f.cut.rate, cruise*f.cut.line)
	} else if f.cut.line != 0 {
		f.rest()
	}
	if f.haste = 1; !f.cut.witness.splits(f.now) {
		f.haste = 0.5 + float64(f.chance.IntN(2))
	}
	f.rate, f.cut, f.gauge.longestBase = cruise*f.line, nil, 0
}

// rest is the same in both directions where a queue may be either's, or one would never get its turn.
func (f *Follower) rest() {
	frame := seconds(frameBits / f.line)
	if !f.gauge.isDownload || !f.cut.witness.splits(f.now) {
		frame -= quickFrame
	}
	f.restEnds = f.now + min(restFactor*frame, longestRest)
}

// tryAgain follows a cut after which a queue still stands.
func (f *Follower) tryAgain(isLate bool) {
	c := f.cut
	delivered, _ := f.delivery()
	hasShrunk := f.found.queue < c.peak*3/4 && c.peak-f.found.queue > f.threshold
	switch {
	case delivered == 0 && !isLate:
	case delivered != 0 && (hasShrunk && c.drains < mostDrains || c.drains == 0 && c.peak < plainQueue):
		c.drains++
		f.drain(delivered)
	case c.tests == 0 || c.tests < len(tests) && f.found.queue > fullBuffer:
		if c.tests == 0 && delivered != 0 {
			f.measured(delivered)
		}
		f.lower(tests[c.tests], drainTime)
		c.tests++
	default:
		f.giveUp()
	}
}

// giveUp takes the cuts back, as the delay is not a queue that the traffic has made.
func (f *Follower) giveUp() {
	f.rate, f.line, f.cut, f.gauge.longestBase = f.cut.rate, f.cut.line, nil, 0
	f.rebase()
}

// IsWorthSetting reports whether a rate differs enough from the one in force.
func IsWorthSetting(inForce, rate float64) bool { return math.Abs(rate-inForce) > 0.01*inForce }
