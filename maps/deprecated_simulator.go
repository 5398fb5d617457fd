package maps

import (
	"time"

	"github.com/nettb/nettb/internal/datapath"
)

// Simulator runs packets through the real program at times of the caller's choosing. It is
// attached nowhere, and is for one goroutine.
//
// Deprecated: use `nettb replay`.
type Simulator struct {
	*Set
	loaded *datapath.Simulator
}

// Packet is what a Simulator is offered.
//
// Deprecated: use `nettb replay`.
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
//
// Deprecated: use `nettb replay`.
type Verdict struct {
	Dropped bool
	Delay   time.Duration
}

// NewSimulator loads the program for config. It takes over the state of previous, if not nil.
//
// Deprecated: use `nettb replay`.
func NewSimulator(config Config, previous *Set) (*Simulator, error) {
	converted, err := config.convert()
	if err != nil {
		return nil, err
	}
	loaded, err := datapath.NewSimulator(converted, previous.orNil())
	if err != nil {
		return nil, err
	}
	return &Simulator{&Set{loaded.Set}, loaded}, nil
}

// Offer runs one packet through the program.
func (s *Simulator) Offer(packet Packet) (Verdict, error) {
	if s == nil || s.loaded == nil {
		return Verdict{}, errNotLoaded
	}
	verdict, err := s.loaded.Offer(datapath.Packet{
		Time: packet.Time, Frame: packet.Frame, Length: packet.Length, Mark: packet.Mark,
		SegmentSize: packet.SegmentSize, Segments: packet.Segments,
	})
	return Verdict{Dropped: verdict.Dropped, Delay: verdict.Delay}, err
}

// Close unloads the program and its maps.
func (s *Simulator) Close() error {
	if s == nil || s.loaded == nil {
		return nil
	}
	return s.loaded.Close()
}
