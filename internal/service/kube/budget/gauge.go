package budget

import (
	"math"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	// useSpan is the time over which a node's use is measured.
	useSpan = time.Second
	// heldSpan outlasts the pause of a TCP sender that has lost packets.
	heldSpan = 2 * time.Second
	// sendingSpan is how long a node counts as sending after its last packet.
	sendingSpan = 30 * time.Second
	// A node is held from this much of its part on. One that is not wants headroom times its use.
	heldFrom, headroom = 0.9, 1.3
	// A pod starts to count from one part of the fastest pod's rate on, and stops below a lower one.
	countsFrom, countsDownTo = 0.5, 0.25
)

// gauge turns a node's counters into a demand that stays the same while its load is steady.
type gauge struct {
	Demand
	samples                 []sample
	heldUntil, sendingUntil time.Time

	pods     map[string]podGauge
	podsRead time.Time
	// rest is the part of the node's use that comes from pods that do not count.
	rest float64
}

type sample struct {
	at              time.Time
	passed, dropped maps.Count
	// allowed is the millionths that were in force until then.
	allowed uint64
}

type podGauge struct {
	passed uint64
	rate   float64
	counts bool
}

// update takes a reading, the total rate that applies, and the millionths of it that were in force.
func (g *gauge) update(now time.Time, reading Reading, total policy.Rate, allowed uint64, readPods func() map[string]uint64) {
	latest := sample{now, reading.Passed, reading.Dropped, allowed}
	if len(g.samples) == 0 {
		g.samples = []sample{latest}
		return
	}
	before := g.samples[len(g.samples)-1]
	for g.samples = append(g.samples, latest); now.Sub(g.samples[1].at) >= useSpan; {
		g.samples = g.samples[1:]
	}
	if latest.passed != before.passed || latest.dropped != before.dropped {
		g.sendingUntil = now.Add(sendingSpan)
	}
	if total.IsZero() {
		g.Demand = Demand{}
		return
	}
	use, room := g.use(total)
	// A pod's own limit drops packets too, so drops say nothing unless the group is full.
	if use >= heldFrom*room || reading.IsFull && latest.dropped != before.dropped {
		g.heldUntil = now.Add(heldSpan)
	}
	if g.IsHeld = now.Before(g.heldUntil); !g.IsHeld && use < idlePot/100 {
		g.Demand, g.pods = Demand{}, nil
		return
	}
	if now.Sub(g.podsRead) >= useSpan {
		g.weighPods(now, readPods())
	}
	if g.IsHeld {
		use *= g.rest
	}
	if wants := float64(g.Wants); use > (heldFrom-0.02)*wants+idlePot/100 || use < wants/2 {
		g.Wants = uint64(min(use*headroom, whole))
	}
}

// use returns what has passed and what could have, in millionths of a rate.
func (g *gauge) use(total policy.Rate) (use, room float64) {
	first, last := g.samples[0], g.samples[len(g.samples)-1]
	passed, span := last.passed.Minus(first.passed), last.at.Sub(first.at).Seconds()
	amount := 8 * passed.Bytes
	if total.Packets {
		amount = passed.Packets
	}
	for i, s := range g.samples[1:] {
		room += float64(s.allowed) * s.at.Sub(g.samples[i].at).Seconds() / span
	}
	return float64(amount) / span / float64(total.PerSecond) * whole, room
}

// weighPods takes the bytes that each pod has passed in all.
func (g *gauge) weighPods(now time.Time, passed map[string]uint64) {
	span := now.Sub(g.podsRead).Seconds()
	pods, newness := make(map[string]podGauge, len(passed)), 1-math.Exp(-span/useSpan.Seconds()/1.5)
	var fastest, all, rest float64
	for name, bytes := range passed {
		pod, isKnown := g.pods[name]
		if isKnown {
			pod.rate += newness * (float64(minus(bytes, pod.passed))/span - pod.rate)
		}
		pod.passed = bytes
		pods[name], fastest, all = pod, max(fastest, pod.rate), all+pod.rate
	}
	g.Pods = 0
	for name, pod := range pods {
		if pod.counts = pod.rate > countsFrom*fastest || pod.counts && pod.rate > countsDownTo*fastest; pod.counts {
			g.Pods++
		} else {
			rest += pod.rate
		}
		pods[name] = pod
	}
	g.pods, g.podsRead, g.Pods, g.rest = pods, now, max(g.Pods, 1), rest/max(all, 1)
}
