// Package replay runs a capture through the real kernel program at the capture's own times, and
// reports what a limit would have done. It attaches nothing, and keeps no packet in memory.
package replay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	// The program's clock at the first packet. It takes zero for "never".
	origin = time.Hour
	// Keeps a damaged time from overflowing the clock.
	longestCapture = 100 * 365 * 24 * time.Hour
)

// Options say what to replay, and through which limit.
type Options struct {
	// Resolved is replayed as if enforced, even if it only observes.
	Resolved policy.Resolved
	MaxFlows uint32
	// Direction decides which address is a subscriber's, unless the Plan does.
	Direction policy.Direction
	// MTU is the longest IP packet on the wire. A longer one of TCP or UDP is charged as segments.
	MTU int
	// OnlySrc and OnlyDst, if set, skip the packets whose address is in none of the prefixes.
	OnlySrc, OnlyDst []netip.Prefix
	// Each, if set, is told of every packet in turn. Its error ends the replay.
	Each func(Packet) error
}

// Packet is what became of one record of the capture.
type Packet struct {
	maps.Verdict
	// Number counts from 1, and includes the records that were skipped.
	Number int
	// At is the time since the first packet that was replayed.
	At   time.Duration
	Wire maps.Count
}

// Report is what became of the whole capture.
type Report struct {
	maps.Counters
	// Duration runs from the first packet's arrival to the last one's.
	Duration     time.Duration `json:"duration_ns"`
	LongestDelay time.Duration `json:"longest_delay_ns"`
	Rules        []RuleReport  `json:"rules"`
	// Subscribers has those that had any traffic.
	Subscribers []SubscriberReport `json:"subscribers,omitempty"`
	Flows       []maps.Flow        `json:"-"`
	// Warnings say where the result may differ from what a live limit would do.
	Warnings []string `json:"-"`
}

// RuleReport is what became of one rule's packets.
type RuleReport struct {
	Name string `json:"name"`
	maps.Counters
}

type replayer struct {
	Options
	oddities
	kernel *kernel
	report Report
	start  time.Time
	buffer []byte
}

// Run replays a pcap or pcapng file, which may be compressed with gzip. If the file is cut off or
// damaged, or ctx ends, it reports on the packets so far, with a warning.
func Run(ctx context.Context, file io.Reader, options Options) (report Report, err error) {
	source, err := openCapture(file)
	if err != nil {
		return report, cmp.Or(ctx.Err(), err)
	}
	r := replayer{Options: options, buffer: make([]byte, 0, ethernetHeader+longestHeaders)}
	if r.kernel, err = loadKernel(options); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, r.kernel.close()) }()
	if err := r.playAll(ctx, source); err != nil {
		return report, err
	}
	if r.unknown > 0 && r.unknown == r.records {
		return report, unknownLinkError(r.unknownLinks[0])
	}
	r.tableUse, err = r.kernel.read(&r.report)
	r.report.Warnings = append(ruleWarnings(options.Resolved), r.warnings(options)...)
	return r.report, err
}

func (r *replayer) playAll(ctx context.Context, source capture) error {
	for r.end = ctx.Err(); r.end == nil; r.end = ctx.Err() {
		next, err := source.next()
		if err != nil {
			if r.end = err; isFatal(err) {
				return err
			}
			return nil
		}
		r.records++
		if err := r.play(next); err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) play(next record) error {
	f, isKnown := unwrap(next, r.buffer)
	if !isKnown {
		r.noteUnknown(next.link)
		return nil
	} else if f.isBelowDevice {
		return nil
	}
	f = withoutTrailer(f)
	h := parseHeaders(f)
	if !chooses(r.OnlySrc, h.src) || !chooses(r.OnlyDst, h.dst) {
		r.unchosen++
		return nil
	}
	if r.played == 0 {
		if err := r.kernel.start(next.at); err != nil {
			return err
		}
	}
	at := r.advance(next.at)
	segmentSize, segments, wireBytes := h.segment(f.length, r.MTU)
	r.note(f, h, segments)
	verdict, err := r.kernel.offer(maps.Packet{
		Time: origin + at, Frame: f.data, Length: uint32(f.length), SegmentSize: uint32(segmentSize),
	}, f.hasEthernet)
	r.report.LongestDelay = max(r.report.LongestDelay, verdict.Delay)
	if err != nil || r.Each == nil {
		return err
	}
	return r.Each(Packet{verdict, r.records, at, maps.Count{Packets: uint64(segments), Bytes: uint64(wireBytes)}})
}

func chooses(prefixes []netip.Prefix, address netip.Addr) bool {
	return len(prefixes) == 0 || slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
}

// advance never turns the clock back: a packet that is out of order arrives with the one before it.
func (r *replayer) advance(to time.Time) time.Duration {
	if r.played == 0 {
		r.start = to
	}
	at := min(max(to.Sub(r.start), -longestCapture), longestCapture)
	r.disorder = max(r.disorder, r.report.Duration-at)
	r.report.Duration = max(r.report.Duration, at)
	return r.report.Duration
}
