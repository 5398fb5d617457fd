package line_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/line"
)

// feed loads a follower with 20 Mbit/s for five seconds, and has each host answer at an interval.
func feed(trusted []netip.Addr, hosts int, every time.Duration, sample func(at time.Duration) line.Sample) (f *line.Follower, lowest float64) {
	f, lowest = line.NewFollower(false, least, 20*mbit, 20*mbit, true), 20*mbit
	for at := tick; at <= 5*s; at += tick {
		bytes := 20 * mbit / 8 * at.Seconds()
		r := line.Reading{Count: line.Count{At: at, Bytes: bytes, Packets: bytes / 1514}, Trusted: trusted}
		for host := 0; host < hosts && at%every == 0; host++ {
			one := sample(at)
			one.At, one.Host = at, address(host)
			r.Samples = append(r.Samples, one)
		}
		lowest = min(lowest, f.Step(r))
	}
	return f, lowest
}

func rising(at time.Duration) line.Sample { return line.Sample{RTT: 20*ms + max(0, at-2*s)/10} }

func TestOneHostIsHeardOnlyIfItIsTrusted(t *testing.T) {
	f, lowest := feed(nil, 1, tick, rising)
	assert.Equal(t, 20*mbit, lowest)
	assert.Positive(t, f.ProbeGap())

	_, lowest = feed([]netip.Addr{address(0)}, 1, tick, rising)
	assert.Less(t, lowest, 19*mbit)
	_, lowest = feed(nil, 2, tick, rising)
	assert.Less(t, lowest, 19*mbit)
}

func TestARoundTripNowAndThenDoesNotStopProbes(t *testing.T) {
	calm := func(time.Duration) line.Sample { return line.Sample{RTT: 20 * ms} }
	f, _ := feed(nil, 2, 800*ms, calm)
	assert.Positive(t, f.ProbeGap())
	f, _ = feed(nil, 2, 100*ms, calm)
	assert.Zero(t, f.ProbeGap())
}

func TestSendersThatStallDuringACutDoNotLowerTheRateFurther(t *testing.T) {
	f, count := line.NewFollower(false, least, most, 4*mbit, true), line.Count{}
	for at := tick; at <= 5*s; at += tick {
		bytes, size, rtt := 4*mbit/8*tick.Seconds(), 1514.0, 20*ms
		if at > 2*s && at < 4*s { // the other direction's queue, beside which only ACKs leave
			rtt += (at - 2*s) / 5
		}
		if at > 2300*ms {
			bytes, size = bytes/8, 66
		}
		count = line.Count{At: at, Bytes: count.Bytes + bytes, Packets: count.Packets + bytes/size}
		f.Step(line.Reading{Count: count, Samples: []line.Sample{{At: at, RTT: rtt, Host: address(0)}}, Trusted: []netip.Addr{address(0)}})
	}
	assert.Greater(t, f.Settled(), 2*mbit)
}

func TestADelayThatOutlastsEveryCutIsNoLongerAQueue(t *testing.T) {
	f, count, wasCrowded := line.NewFollower(false, mbit/10, 100*mbit, 10*mbit, true), line.Count{}, false
	for at, rate := s, 10*mbit; at < 20*s; at += 20 * ms {
		rtt, bytes := 20*ms, rate/8/50
		if at > 3*s {
			rtt += 300 * ms
		}
		count = line.Count{At: at, Bytes: count.Bytes + bytes, Packets: count.Packets + bytes/1514}
		rate = f.Step(line.Reading{Count: count, Samples: []line.Sample{{At: at, RTT: rtt, Host: address(0)}}, Trusted: []netip.Addr{address(0)}})
		wasCrowded = f.Crowded() > 0 || wasCrowded
	}
	assert.True(t, wasCrowded)
	assert.Zero(t, f.Crowded())
}

func TestADelayedACKIsNoQueue(t *testing.T) {
	for mayBeLate, isCut := range map[bool]bool{true: false, false: true} {
		_, lowest := feed(nil, 2, tick, func(at time.Duration) line.Sample {
			if at < 2*s {
				return line.Sample{RTT: 20 * ms}
			}
			return line.Sample{RTT: 63 * ms, MayBeLate: mayBeLate}
		})
		assert.Equal(t, isCut, lowest < 20*mbit)
	}
}
