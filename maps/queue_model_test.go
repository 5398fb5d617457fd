package maps_test

import (
	"fmt"
	"math"
	"net/netip"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/nettb/nettb/bpf"
)

// A fairQueue is the rule of docs/algorithms.md, in nanoseconds at the bucket's rate. Where the
// program keeps marks that only grow, it keeps how much service each member still has to come,
// which is negative once that is past.
type fairQueue struct {
	ahead map[int]float64
	owed  float64
}

func (q *fairQueue) longest() (tail float64) {
	for _, ahead := range q.ahead {
		tail = max(tail, ahead)
	}
	return tail
}

// place serves every member alike for what has left the queue, and returns the wait of a member's
// next packet with the backlog that the member has.
func (q *fairQueue) place(member int, owed, wait, cost float64) (ownWait, backlog float64) {
	if owed < q.owed {
		served := q.longest() * (1 - owed/q.owed)
		for each := range q.ahead {
			q.ahead[each] -= served
		}
	}
	q.owed, backlog = owed, max(q.ahead[member], 0)
	return wait * (backlog + cost) / max(q.longest(), backlog+cost), backlog
}

func (q *fairQueue) join(member int, cost float64) {
	q.ahead[member] = max(q.ahead[member], 0) + cost
	q.owed += cost
}

// A fairScenario is a shaper of six flows from three hosts, and the models that follow its verdicts.
type fairScenario struct {
	*scenario
	bucket  *model
	byHost  bool
	queues  map[int]*fairQueue // of each host's flows, and at -1 the bucket's
	leaveAt map[int]float64
	start   time.Duration
}

func (s *fairScenario) queue(host int) *fairQueue {
	if s.queues[host] == nil {
		s.queues[host] = &fairQueue{ahead: map[int]float64{}}
	}
	return s.queues[host]
}

func hostOf(flow int) int { return flow/3 + flow/5 }

func fairFrame(flow int) []byte {
	key := withPorts(udp4, flow, 9)
	key.Src = netip.AddrFrom4([4]byte{10, 0, 1, byte(hostOf(flow))})
	return frameOf(key)
}

// follow offers a packet, and returns whether it overtook others.
func (s *fairScenario) follow(n int, a arrival) bool {
	s.now += a.Gap
	host := hostOf(a.Flow)
	verdict, m, nowNs := s.offer(fairFrame(a.Flow), a.Length), s.bucket, float64(s.now-s.start)

	debt, cost := max(m.waitNs(s.now), 0), m.nsToEarn(product(m.tokensOf(a.Length), m.token()))
	wait, backlog, flows := debt, debt, s.queue(-1)
	if s.byHost {
		wait, backlog = flows.place(host, backlog, wait, cost)
		flows = s.queue(host)
	}
	hostBacklog := backlog
	wait, backlog = flows.place(a.Flow, backlog, wait, cost)

	// The program's proportions keep 24 bits, and their errors add up over a busy period.
	slack := delayRoundingNs + 4*m.roundingNs + 1e-4*m.queueNs()
	free := m.queueNs() - debt
	mustDrop := free < -slack
	isLong := wait > m.nsToEarn(m.creditOf(m.Share))/float64(bpf.NettbScaleTARGET_DIVISOR)-slack && backlog > 0
	mayDrop := isLong || backlog > 2*(free-slack) || s.byHost && hostBacklog > 4*(free-slack)
	delay := max(wait, s.leaveAt[a.Flow]-nowNs)
	if verdict.Dropped && !mayDrop || !verdict.Dropped && (mustDrop || math.Abs(float64(verdict.Delay)-delay) > slack) {
		s.rapid.Fatalf("packet %d, %+v: got %+v; the model has a delay of %.0f ns in a queue of %.0f, may drop %t, must drop %t",
			n, a, verdict, delay, debt, mayDrop, mustDrop)
	}
	if verdict.Dropped {
		return false
	}
	m.charge(a.Length, s.now+verdict.Delay)
	if flows.join(a.Flow, cost); s.byHost {
		s.queue(-1).join(host, cost)
	}
	s.leaveAt[a.Flow] = nowNs + delay
	return delay < debt-slack
}

// The packets are too large to be sparse, so that the rule alone decides.
func TestFairQueueFollowsTheModel(t *testing.T) {
	t.Parallel()
	for _, shareBy := range []string{"flow", "src"} {
		overtaken := 0
		rapid.Check(t, func(t *rapid.T) {
			bits := rapid.SampledFrom([]int64{1e5, 1e6, 1e7, 1e8, 1e10}).Draw(t, "magnitude") * rapid.Int64Range(100, 999).Draw(t, "digits") / 100
			r := newRig(t, fmt.Sprintf("mode: shape, rate: %dbit, burst: %d, queue: %d, share-by: %s",
				bits, rapid.IntRange(0, 20_000).Draw(t, "burst"), rapid.IntRange(10_000, 500_000).Draw(t, "queue"), shareBy))
			for flow := range 6 { // a flow's first packet queues with other newcomers
				r.offer(fairFrame(flow), 60)
				r.now += time.Minute
			}
			s := fairScenario{
				scenario: &scenario{rig: r, rapid: t, bits: bits}, byHost: shareBy == "src",
				queues: map[int]*fairQueue{}, leaveAt: map[int]float64{}, start: r.now,
			}
			s.bucket = newModel(r.config.Resolved.Shared, r.now)
			for n, a := range s.arrivals(6, 1) {
				if a.Length += int(bpf.NettbScaleSPARSE_BYTES); s.follow(n, a) {
					overtaken++
				}
			}
		})
		if overtaken == 0 {
			t.Errorf("by %s, no packet overtook another, so the rule was not tested", shareBy)
		}
	}
}
