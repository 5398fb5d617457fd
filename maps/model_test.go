package maps_test

import (
	"math"
	"math/big"
	"time"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// The program rounds a packet's cost down to a tick, and a token's to a fraction of one.
const (
	packetRoundingNs = 1.0 / (1 << bpf.NettbScaleTICK_BITS)
	tokenRoundingNs  = packetRoundingNs / (1 << bpf.NettbScaleUNIT_BITS)
)

// A model is a textbook token bucket in exact integers. It counts credit in billionths of a bit
// or of a packet, so each nanosecond earns the rate.
type model struct {
	policy.ResolvedBucket
	credit, burst *big.Int
	at            time.Duration
	// roundingNs bounds how far the program's clock may be from the model's by now.
	roundingNs float64
	departures []departure
}

type departure struct {
	at     time.Duration
	tokens int64
}

func product(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }

func newModel(bucket policy.ResolvedBucket, now time.Duration) *model {
	m := &model{ResolvedBucket: bucket, at: now}
	if m.burst = m.creditOf(bucket.Burst); m.burst.Cmp(big.NewInt(m.token())) < 0 {
		m.burst.SetInt64(m.token())
	}
	m.credit = new(big.Int).Set(m.burst)
	m.roundingNs = 3*packetRoundingNs + tokenRoundingNs*float64(bucket.Burst.Tokens(bucket.Rate)+bucket.Queue.Tokens(bucket.Rate))
	return m
}

func (m *model) token() int64 {
	if m.Rate.Packets {
		return 1e9
	}
	return 8e9
}

func (m *model) tokensOf(length int) int64 {
	if m.Rate.Packets {
		return 1
	}
	return int64(length)
}

func (m *model) creditOf(size policy.Size) *big.Int {
	if size.Unit == policy.Nanoseconds {
		return product(int64(size.Amount), int64(m.Rate.PerSecond))
	}
	return product(int64(size.Amount), m.token())
}

func (m *model) nsToEarn(credit *big.Int) float64 {
	amount, _ := credit.Float64()
	return amount / float64(m.Rate.PerSecond)
}

func (m *model) queueNs() float64 { return m.nsToEarn(m.creditOf(m.Queue)) }

// targetNs is the wait above which CoDel may drop a packet of a flow that is alone.
func (m *model) targetNs() float64 {
	if m.Mode != policy.Shape {
		return math.Inf(1)
	}
	fair, lone := m.nsToEarn(m.creditOf(m.Share)), m.nsToEarn(m.creditOf(m.LoneShare))
	return max(lone-fair, 0) + fair/float64(bpf.NettbScaleTARGET_DIVISOR)
}

// waitNs is the time from now until there is one token; it is negative while there are more.
func (m *model) waitNs(now time.Duration) float64 {
	if m.credit.Add(m.credit, product(int64(now-m.at), int64(m.Rate.PerSecond))).Cmp(m.burst) > 0 {
		m.credit.Set(m.burst)
	}
	m.at = now
	return m.nsToEarn(new(big.Int).Sub(big.NewInt(m.token()), m.credit))
}

func (m *model) charge(length int, leaves time.Duration) {
	tokens := m.tokensOf(length)
	m.credit.Sub(m.credit, product(tokens, m.token()))
	m.roundingNs += packetRoundingNs + float64(tokens)*tokenRoundingNs
	m.departures = append(m.departures, departure{leaves, tokens})
}

// overrunNs tries every window T of the departures, and returns the most by which one holds more
// than rate x T + burst + its last packet, as time at the rate.
func (m *model) overrunNs() float64 {
	overrun, tokenNs, burstNs := math.Inf(-1), m.nsToEarn(big.NewInt(m.token())), m.nsToEarn(m.burst)
	for i, first := range m.departures {
		var tokens int64
		for _, last := range m.departures[i:] {
			overrun = max(overrun, float64(tokens)*tokenNs-float64(last.at-first.at)-burstNs)
			tokens += last.tokens
		}
	}
	return overrun
}
