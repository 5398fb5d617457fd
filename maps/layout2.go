package maps

import (
	"unsafe"

	"github.com/nettb/nettb/bpf"
)

// The structs of layout 2, and their conversion to today's. Layout 3 added members only at the end
// of a shared bucket and of an address.

type (
	sharedBucket2 [344]byte
	address2      [152]byte
)

type flow2 struct {
	SeenNs, Matched       uint64
	Odometer              uint64
	_                     [3]uint64 // the rest of its lease, which is given up
	PassedOnLeases        bpf.NettbCount
	Key                   flowKey1
	Clock                 bpf.NettbClock
	Counters              counters1
	LimitedNs             uint64
	Finish                [3]uint64
	DepartsNs, QuietNs    uint64
	Rates                 uint32
	Streak                int16
	_                     uint16
	Subscriber            uint64
	LimitedBy, WasDropped uint8
	_                     [6]uint8
}

type common2 struct {
	Target            sharedBucket2
	DividedAt, PaidAt uint64
	Control           bpf.NettbClock
	_                 [2]flow2
	_                 [2]address2
	FlowSeeds         [10]uint64
	Fragments         [1024]uint64
}

// grown returns the struct that starts with these bytes, and is zero after them.
func grown[T bpf.NettbAddress | bpf.NettbSharedBucket](start []byte) (value T) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)), start)
	return value
}

func (f *flow2) withKey(*uint64) (flow bpf.NettbFlow) {
	flow.Key, flow.Clock, flow.Counters, flow.Matched = f.Key.today(), f.Clock, f.Counters.today(), f.Matched
	flow.Lease.Odometer, flow.Lease.Until, flow.Lease.Passed = f.Odometer, f.Odometer, f.PassedOnLeases
	flow.SeenNs, flow.LimitedNs, flow.Subscriber = f.SeenNs, f.LimitedNs, f.Subscriber
	flow.LimitedBy, flow.WasDropped = f.LimitedBy, f.WasDropped
	backlog := &flow.Backlog
	copy(backlog.Finish[:], f.Finish[:])
	backlog.DepartsNs, backlog.QuietNs, backlog.Rates, backlog.Streak = f.DepartsNs, f.QuietNs, f.Rates, f.Streak
	return flow
}

func (a *address2) withKey(key *addressKey1) (own bpf.NettbAddressEntry) {
	own.Key, own.Address = key.today(), grown[bpf.NettbAddress](a[:])
	own.SeenNs = lastUsed(own.Address.Clock.UsedAt)
	return own
}

func (p *sharedBucket2) today() bpf.NettbSharedBucket { return grown[bpf.NettbSharedBucket](p[:]) }

func (c *common2) today() bpf.NettbCommon {
	return bpf.NettbCommon{
		Target: c.Target.today(), PaidAt: c.PaidAt, Control: c.Control,
		FlowSeeds: c.FlowSeeds, Fragments: c.Fragments,
	}
}
