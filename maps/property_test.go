package maps_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"pgregory.net/rapid"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	notSmall = int(bpf.NettbScaleSMALL_BYTES) + 1
	rulePort = 2
	// A delay is rounded up to a nanosecond.
	delayRoundingNs = 1
)

// The buckets of a scenario, as a set of bits.
const onTarget, onRule, onFlow, onAll = 1, 2, 4, 7

// A scenario is a limit with up to three nested buckets, and the models that follow its verdicts.
type scenario struct {
	*rig
	rapid  *rapid.T
	bits   int64 // a second, which all the rates are near
	models map[string]*model
}

type arrival struct {
	Gap          time.Duration
	Flow, Length int
}

func newScenario(t *rapid.T, mode policy.Mode, buckets int, hasPeak bool) *scenario {
	bits := int64(math.Pow(10, float64(rapid.IntRange(3, 11).Draw(t, "magnitude")))) * rapid.Int64Range(100, 1000).Draw(t, "digits") / 100
	keys := func(on int, prefix string) string {
		if buckets&on == 0 {
			return ""
		}
		return drawBucket(t, mode, prefix, bits, hasPeak && on == onTarget)
	}
	limit := fmt.Sprintf("mode: %s%s%s, rules: [{name: r, dport: %d%s}]",
		mode, keys(onTarget, ""), keys(onFlow, "flow-"), rulePort, keys(onRule, ""))
	t.Log(limit)
	return &scenario{rig: newRig(t, limit), rapid: t, bits: bits, models: map[string]*model{}}
}

func drawBucket(t *rapid.T, mode policy.Mode, prefix string, near int64, hasPeak bool) string {
	bits := min(max(near*rapid.Int64Range(30, 300).Draw(t, "percent")/100, 1e3), 1e12)
	if hasPeak {
		bits = min(bits, 1e11)
	}
	rate, rateUnit, sizeUnit, perPacket := bits, "bit", "B", int64(1000)
	if rapid.Bool().Draw(t, "packets") {
		rate, rateUnit, sizeUnit, perPacket = max(bits/8000, 1), "pps", "p", 1
	}
	var keys strings.Builder
	fmt.Fprintf(&keys, ", %srate: %d%s", prefix, rate, rateUnit)
	for _, key := range map[policy.Mode][]string{policy.Police: {"burst"}, policy.Leaky: {"queue"}, policy.Shape: {"burst", "queue"}}[mode] {
		amount, unit := rapid.Int64Range(0, 20*perPacket).Draw(t, key), sizeUnit
		if rapid.Bool().Draw(t, "as time") {
			amount, unit = amount*(1000/perPacket)*8e9/bits, "ns"
		}
		fmt.Fprintf(&keys, ", %s%s: %d%s", prefix, key, amount, unit)
	}
	if hasPeak {
		fmt.Fprintf(&keys, ", peak: %d%s", rate*rapid.Int64Range(2, 10).Draw(t, "peak"), rateUnit)
	}
	return keys.String()
}

// arrivals draws packets that come at about the rate, in clumps and with pauses.
func (s *scenario) arrivals(flows, shortest int) []arrival {
	packetNs := 8e12 / s.bits
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) arrival {
		kind, longest := rapid.IntRange(0, 31).Draw(t, "kind"), 1514
		gap := packetNs * rapid.Int64Range(0, 255).Draw(t, "gap") / 128
		switch kind {
		case 20:
			gap *= 30
		case 21, 22:
			longest = 65536
		}
		return arrival{time.Duration(gap), rapid.IntRange(0, flows-1).Draw(t, "flow"), rapid.IntRange(shortest, longest).Draw(t, "length")}
	}), 100, 200).Draw(s.rapid, "arrivals")
}

// send offers a packet, and returns the models on its path. Even flows match the rule.
func (s *scenario) send(a arrival) (verdict maps.Verdict, path []*model) {
	s.now += a.Gap
	meet := func(name string, bucket policy.ResolvedBucket) {
		if !bucket.IsOn() {
			return
		}
		if s.models[name] == nil {
			s.models[name] = newModel(bucket, s.now)
		}
		path = append(path, s.models[name])
	}
	meet(fmt.Sprint("flow ", a.Flow), s.config.Resolved.Flow)
	meet("target", s.config.Resolved.Shared)
	if a.Flow%2 == 0 {
		meet("rule", s.config.Resolved.Rules[0].Shared)
	}
	return s.offer(frameOf(withPorts(udp4, a.Flow, rulePort+a.Flow%2)), a.Length), path
}

// A forecast is what the models expect of a packet. Within their rounding, either verdict is right.
type forecast struct {
	mayPass, mayDrop, hasCredit bool
	waitNs, roundingNs          float64
}

func (s *scenario) forecast(path []*model) forecast {
	f := forecast{mayPass: true, hasCredit: true, roundingNs: delayRoundingNs}
	for _, m := range path {
		wait := m.waitNs(s.now)
		f.mayPass = f.mayPass && wait-m.roundingNs <= m.queueNs()
		f.mayDrop = f.mayDrop || wait+m.roundingNs > min(m.queueNs(), m.targetNs())
		f.hasCredit = f.hasCredit && wait+m.roundingNs <= 0
		f.waitNs, f.roundingNs = max(f.waitNs, wait), f.roundingNs+m.roundingNs
	}
	return f
}

// verify fails on a wrong verdict, and otherwise charges the models as the program has.
func (s *scenario) verify(n int, isRight bool, a arrival, verdict maps.Verdict, f forecast, path []*model) {
	if !isRight {
		s.rapid.Fatalf("packet %d, %+v: got %+v, and the model says %+v", n, a, verdict, f)
	}
	for _, m := range path {
		if !verdict.Dropped {
			m.charge(a.Length, s.now+verdict.Delay)
		}
	}
}

func (f forecast) allows(verdict maps.Verdict) bool {
	if verdict.Dropped {
		return f.mayDrop
	}
	return f.mayPass && math.Abs(float64(verdict.Delay)-f.waitNs) <= f.roundingNs
}

func (s *scenario) requireExact(arrivals []arrival) {
	for n, a := range arrivals {
		verdict, path := s.send(a)
		f := s.forecast(path)
		s.verify(n, f.allows(verdict), a, verdict, f, path)
	}
}

func (s *scenario) requireNoOverrun() {
	for name, m := range s.models {
		if overrun := m.overrunNs(); overrun > m.roundingNs+delayRoundingNs {
			s.rapid.Fatalf("the bucket of the %s let %g ns of its rate too much leave in a window", name, overrun)
		}
	}
}

// skipDeferredRule leaves out a rule that pays the target later, which has tests of its own.
func (s *scenario) skipDeferredRule() {
	rule, target := s.config.Resolved.Rules[0].Shared, s.config.Resolved.Shared
	if rule.IsOn() && rule.Rate.Packets == target.Rate.Packets && 2*rule.Rate.PerSecond <= target.Rate.PerSecond {
		s.rapid.Skip()
	}
}

func drawNested(t *rapid.T) int { return rapid.IntRange(1, onAll).Draw(t, "buckets") }

func drawSingle(t *rapid.T) int {
	return rapid.SampledFrom([]int{onTarget, onRule, onFlow}).Draw(t, "bucket")
}

func check(t *testing.T, property func(*rapid.T)) {
	t.Parallel()
	rapid.Check(t, property)
}

func TestNestedPolicersFollowTheModel(t *testing.T) {
	check(t, func(t *rapid.T) {
		s := newScenario(t, policy.Police, drawNested(t), false)
		// Only a mix of small and large packets brings in the allowance, which has its own test.
		arrivals := s.arrivals(4, notSmall)
		if rapid.Bool().Draw(t, "small") {
			for i := range arrivals {
				arrivals[i].Length = 60 + arrivals[i].Length%(notSmall-60)
			}
		}
		s.requireExact(arrivals)
		s.requireNoOverrun()
	})
}

func TestLeakyBucketFollowsTheModel(t *testing.T) {
	check(t, func(t *rapid.T) {
		s := newScenario(t, policy.Leaky, drawSingle(t), false)
		s.requireExact(s.arrivals(4, 60))
		s.requireNoOverrun()
	})
}

// With one flow and no sparse packets, a shaper is first in, first out.
func TestNestedShapersFollowTheModel(t *testing.T) {
	check(t, func(t *rapid.T) {
		s := newScenario(t, policy.Shape, drawNested(t), false)
		s.skipDeferredRule()
		s.requireExact(s.arrivals(1, notSmall))
		if len(s.models) == 1 {
			s.requireNoOverrun()
		}
	})
}

func TestPeakOnlyDelays(t *testing.T) {
	check(t, func(t *rapid.T) {
		s := newScenario(t, policy.Shape, onTarget, true)
		start, freeAtNs := s.now, 0.0
		for n, a := range s.arrivals(1, notSmall) {
			verdict, path := s.send(a)
			f, m, nowNs := s.forecast(path), path[0], float64(s.now-start)
			f.waitNs, f.roundingNs = max(f.waitNs, freeAtNs-nowNs), f.roundingNs+m.roundingNs
			s.verify(n, f.allows(verdict), a, verdict, f, path)
			if !verdict.Dropped {
				freeAtNs = nowNs + f.waitNs + float64(m.tokensOf(a.Length)*m.token())/float64(m.Peak.PerSecond)
			}
		}
		s.requireNoOverrun()
	})
}

// Among several flows a shaper chooses who waits and who is dropped, within these bounds.
func TestShaperOfManyFlows(t *testing.T) {
	check(t, func(t *rapid.T) {
		hasPeak, shortest := rapid.Bool().Draw(t, "peak"), rapid.SampledFrom([]int{60, notSmall}).Draw(t, "shortest")
		s := newScenario(t, policy.Shape, drawNested(t), hasPeak)
		s.skipDeferredRule()
		lastLeaves := map[int]time.Duration{}
		for n, a := range s.arrivals(6, shortest) {
			verdict, path := s.send(a)
			f, leaves := s.forecast(path), s.now+verdict.Delay
			if verdict.Dropped {
				s.verify(n, !f.hasCredit, a, verdict, f, path)
				continue
			}
			mayHaveSkipped := a.Length <= int(bpf.NettbScaleSPARSE_BYTES)
			isTimely := hasPeak || float64(verdict.Delay) <= f.waitNs+f.roundingNs || leaves == lastLeaves[a.Flow]
			s.verify(n, isTimely && (f.mayPass || mayHaveSkipped), a, verdict, f, path)
			if leaves < lastLeaves[a.Flow] {
				t.Fatalf("packet %d, %+v, leaves %s before the one ahead of it", n, a, lastLeaves[a.Flow]-leaves)
			}
			lastLeaves[a.Flow] = leaves
		}
	})
}

// Leases hold back under a hundredth of the burst, and never add to it. The one packet that a
// window may hold beyond the bound need not be its last, as a lease outlives the shared credit.
func TestLeasesKeepTheBound(t *testing.T) {
	check(t, func(t *rapid.T) {
		bits := rapid.Int64Range(1e6, 1e11).Draw(t, "bits")
		burst := int64(ebpf.MustPossibleCPU()) * rapid.Int64Range(3<<20, 6<<20).Draw(t, "burst")
		r := newRig(t, fmt.Sprintf("mode: police, rate: %dbit, burst: %d", bits, burst), withLeases)
		m, frame := newModel(r.config.Resolved.Shared, r.now), frameOf(udp4)
		burstNs, longest := m.nsToEarn(m.burst), 0
		for range 8 {
			length := rapid.SampledFrom([]int{1514, 4000, 9000, 65536, int(burst / 100)}).Draw(t, "length")
			r.now += time.Duration(burstNs * rapid.Float64Range(0, 0.5).Draw(t, "pause"))
			longest = max(longest, length)
			mayOweNs := m.nsToEarn(product(int64(longest-length), m.token()))
			for range 150 {
				wait, passes := m.waitNs(r.now), r.passes(frame, length)
				if passes && wait > mayOweNs+m.roundingNs || !passes && wait < -burstNs/100 {
					t.Fatalf("passed is %t, and the model's wait %g ns of a burst of %g", passes, wait, burstNs)
				}
				if passes {
					m.charge(length, r.now)
				}
			}
		}
	})
}
