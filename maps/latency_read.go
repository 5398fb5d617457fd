package maps

import (
	"errors"
	"fmt"
	"math/bits"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
)

// Path is what a TCP flow, or several, meet on either side of nettb. The time in nettb's own queues is left out.
type Path struct {
	// Ahead is the round trip from nettb to the flow's destination, and Behind the one to its source.
	// Each is 0 for a socket of this host, and until it is measured.
	Ahead, Behind time.Duration
	// Retransmits counts the segments that came again or late. LostAhead of them had passed before,
	// and LostBehind had never reached nettb. The rest are nettb's own drops.
	Retransmits, LostAhead, LostBehind uint64
}

// RTT is the whole round trip, or 0 if none is known.
func (p Path) RTT() time.Duration { return p.Ahead + p.Behind }

// Reversed swaps the two sides.
func (p Path) Reversed() Path {
	return Path{Ahead: p.Behind, Behind: p.Ahead, Retransmits: p.Retransmits, LostAhead: p.LostBehind, LostBehind: p.LostAhead}
}

// PathSum sums up flows. Each flow's round trips weigh as much as its packets.
type PathSum struct {
	counts        Path
	ahead, behind weightedMean
}

type weightedMean struct{ sum, weight float64 }

func (m *weightedMean) add(value time.Duration, weight uint64) {
	if value != 0 {
		m.sum, m.weight = m.sum+float64(value)*float64(weight), m.weight+float64(weight)
	}
}

func (m weightedMean) mean() time.Duration { return time.Duration(m.sum / max(m.weight, 1)) }

// Add takes in the path of a flow with so many packets.
func (s *PathSum) Add(p Path, packets uint64) {
	s.counts.Retransmits += p.Retransmits
	s.counts.LostAhead += p.LostAhead
	s.counts.LostBehind += p.LostBehind
	s.ahead.add(p.Ahead, max(packets, 1))
	s.behind.add(p.Behind, max(packets, 1))
}

// Path returns the mean round trips, and the sums of the counts.
func (s *PathSum) Path() Path {
	sum := s.counts
	sum.Ahead, sum.Behind = s.ahead.mean(), s.behind.mean()
	return sum
}

// AddPaths gives each TCP flow its Path. They are flows that arrive at the interface, or that leave it.
func (l *Latency) AddPaths(flows []Flow, arrive bool) error {
	type ends struct{ near, far netip.AddrPort }
	byEnds := make(map[ends]*Flow, len(flows))
	for i := range flows {
		flow := &flows[i]
		key := ends{netip.AddrPortFrom(flow.Src, flow.Sport), netip.AddrPortFrom(flow.Dst, flow.Dport)}
		if arrive {
			key.near, key.far = key.far, key.near
		}
		if flow.Proto == unix.IPPROTO_TCP {
			byEnds[key] = flow
		}
	}
	err := eachBatch(l.set.maps[bpf.LatencyMapConnections], func(_ []uint32, connections []bpf.LatencyConnection) error {
		for i := range connections {
			c, key := &connections[i], &connections[i].Key
			end := func(words [2]uint64, port uint16) netip.AddrPort {
				return netip.AddrPortFrom(addressOf(key.IsIpv6, words), bits.ReverseBytes16(port))
			}
			if c.Id == 0 || key.IsPing != 0 {
				continue
			}
			if flow := byEnds[ends{end(key.Near, key.NearPort), end(key.Far, key.FarPort)}]; flow != nil && arrive {
				flow.Path = pathOf(&c.Arriving, &c.Leaving, flow.Lost())
			} else if flow != nil {
				flow.Path = pathOf(&c.Leaving, &c.Arriving, flow.Lost())
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("read round trips: %w", err)
	}
	return nil
}

// pathOf takes the limiter's drops off the gaps, as the measuring comes after it.
func pathOf(own, answers *bpf.LatencyStream, dropped Count) Path {
	filled := uint64(own.Filled)
	return Path{
		Ahead: microseconds(own.SmoothedRttUs), Behind: microseconds(answers.SmoothedRttUs),
		Retransmits: filled + uint64(own.Repeated), LostAhead: uint64(own.Repeated), LostBehind: filled - min(filled, dropped.Packets),
	}
}

func microseconds(count uint32) time.Duration { return time.Duration(count) * time.Microsecond }

func addressOf(isIPv6 uint8, words [2]uint64) netip.Addr {
	if isIPv6 != 0 {
		return decodeAddress(bpf.NettbFamilyFAMILY_IPV6, words)
	}
	return decodeAddress(bpf.NettbFamilyFAMILY_IPV4, words)
}

// LatencyTotals are the counts of all that has crossed the interface.
type LatencyTotals struct {
	// Left is what has left the interface's queue while a tap was open.
	Left                          Count
	LeavingResent, ArrivingResent uint64
}

// Totals sums up all CPUs' counts.
func (l *Latency) Totals() (totals LatencyTotals, err error) {
	var perCPU []bpf.LatencyLatencyTotals
	if err := l.set.maps[bpf.LatencyMapTotals].Lookup(uint32(0), &perCPU); err != nil {
		return totals, fmt.Errorf("read counters: %w", err)
	}
	for _, own := range perCPU {
		totals.Left = totals.Left.Plus(Count{own.LeftPackets, own.LeftBytes})
		totals.LeavingResent += own.LeavingResent
		totals.ArrivingResent += own.ArrivingResent
	}
	return totals, nil
}

// RoundTrip is one from the interface to a far host. At is on the clock that Now reads.
type RoundTrip struct {
	At, RTT time.Duration
	Host    netip.Addr
	// FarTime is what the host's Clock read as it answered. Clock is 0 if it did not say.
	FarTime, Clock uint32
	IsProbe        bool
	// MayBeLate is set if the host may have held its ACK back.
	MayBeLate bool
}

// TakeRoundTrips returns those since the last call, or the latest few hundred.
func (l *Latency) TakeRoundTrips() (all []RoundTrip, err error) {
	queue := l.set.maps[bpf.LatencyMapRoundTrips]
	for range queue.MaxEntries() {
		var raw bpf.LatencyRoundTrip
		if err := queue.LookupAndDelete(nil, &raw); errors.Is(err, ebpf.ErrKeyNotExist) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("read round trips: %w", err)
		}
		all = append(all, RoundTrip{
			At: time.Duration(raw.AtNs), RTT: microseconds(raw.RttUs), Host: addressOf(raw.IsIpv6, raw.Far),
			FarTime: raw.FarTime, Clock: raw.Clock, IsProbe: raw.IsPing != 0, MayBeLate: raw.AckMayBeLate != 0,
		})
	}
	return all, nil
}

// LineReport is what the service makes of a limit's round trips. Its times are on the clock that Now reads.
type LineReport struct {
	At time.Duration
	// Delay is the queue beyond the interface, in the limit's direction.
	Delay                 time.Duration
	KnowsDelay, IsProbing bool
	// Crowded is the last time that a long queue stood there under load.
	Crowded Crowding
	// Fault is what the service has failed to do.
	Fault string
}

// Crowding is a queue that has stood in the line, and what the line delivered meanwhile.
type Crowding struct {
	At, Delay     time.Duration
	BitsPerSecond uint64
}

// Report returns the last one that was written.
func (l *Latency) Report() (LineReport, error) {
	var raw bpf.LatencyLineReport
	if err := l.set.maps[bpf.LatencyMapReport].Lookup(uint32(0), &raw); err != nil {
		return LineReport{}, fmt.Errorf("read the line's delay: %w", err)
	}
	return LineReport{
		At: time.Duration(raw.AtNs), Delay: time.Duration(raw.DelayNs), KnowsDelay: raw.KnowsDelay != 0, IsProbing: raw.IsProbing != 0,
		Crowded: Crowding{time.Duration(raw.CrowdedNs), time.Duration(raw.CrowdedDelayNs), raw.CrowdedBitsPerSecond},
		Fault:   unix.ByteSliceToString(raw.Fault[:]),
	}, nil
}

// WriteReport leaves one for other processes to read. It cuts a long fault short.
func (l *Latency) WriteReport(r LineReport) error {
	raw := bpf.LatencyLineReport{
		AtNs: uint64(r.At), DelayNs: uint64(r.Delay), KnowsDelay: bit(r.KnowsDelay), IsProbing: bit(r.IsProbing),
		CrowdedNs: uint64(r.Crowded.At), CrowdedDelayNs: uint64(r.Crowded.Delay), CrowdedBitsPerSecond: r.Crowded.BitsPerSecond,
	}
	copy(raw.Fault[:], r.Fault)
	return l.set.maps[bpf.LatencyMapReport].Put(uint32(0), &raw)
}
