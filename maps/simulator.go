package maps

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
)

const (
	// The kernel refuses a test packet that is shorter than its IP header or longer than a page.
	shortestFrame, longestFrame = 60, 2048

	verdictDrop = 2
)

// Simulator runs packets through the real program at times of the caller's choosing. It is
// attached nowhere, and is for one goroutine.
type Simulator struct {
	*Set
	program *ebpf.Program
	padded  [shortestFrame]byte
	// QuotaTable is nil unless the config has a quota. Use its StartQuotas before the first packet.
	QuotaTable     *QuotaTable
	ownsQuotaTable bool
}

// Packet is what a Simulator is offered.
type Packet struct {
	Time time.Duration
	// Frame starts at the Ethernet header. It may be cut short after the transport header.
	Frame []byte
	// Length is that of the whole frame; by default, of Frame.
	Length uint32
	Mark   uint32
	// SegmentSize is the payload of each segment of an offloaded packet. Segments, their number,
	// may be left to be worked out.
	SegmentSize, Segments uint32
}

// Verdict is what became of a Packet.
type Verdict struct {
	Dropped bool
	Delay   time.Duration
}

// The kernel's struct __sk_buff as 64-bit words.
const (
	wordMark     = 1 // in the low half, as are cb[0] and gso_size
	wordCb       = 6
	wordTstamp   = 19
	wordSegments = 20 // in the high half
	wordGsoSize  = 22
	contextWords = 24
)

// NewSimulator loads the program for config. It takes over the state of previous, if not nil.
func NewSimulator(config Config, previous *Set) (_ *Simulator, err error) {
	config.simulates = true
	s := &Simulator{ownsQuotaTable: config.QuotaTable == nil && config.NeedsQuotaTable()}
	if s.ownsQuotaTable {
		if config.QuotaTable, err = NewQuotaTable(); err != nil {
			return nil, err
		}
	}
	s.QuotaTable = config.QuotaTable
	if s.Set, s.program, err = Load(config, previous); err != nil {
		return nil, errors.Join(err, s.closeQuotaTable())
	}
	return s, nil
}

// Offer runs one packet through the program.
func (s *Simulator) Offer(packet Packet) (Verdict, error) {
	frame := packet.Frame[:min(len(packet.Frame), longestFrame)]
	if len(frame) < shortestFrame {
		clear(s.padded[copy(s.padded[:], frame):])
		frame = s.padded[:]
	}
	context := [contextWords]uint64{
		wordMark:     uint64(packet.Mark),
		wordCb:       max(uint64(packet.Length), uint64(len(packet.Frame))),
		wordTstamp:   uint64(packet.Time),
		wordSegments: uint64(packet.Segments) << 32,
		wordGsoSize:  uint64(packet.SegmentSize),
	}
	result, err := testRun(s.program, frame, &context)
	if err != nil {
		return Verdict{}, fmt.Errorf("run the BPF program: %w", err)
	}
	return Verdict{Dropped: result == verdictDrop, Delay: time.Duration(context[wordTstamp])}, nil
}

// Close unloads the program and its maps.
func (s *Simulator) Close() error {
	return errors.Join(s.program.Close(), s.Set.Close(), s.closeQuotaTable())
}
