package maps

import "github.com/nettb/nettb/bpf"

// The structs of layout 1, which never change, and their conversion to today's. Clocks, counters,
// times and the matched rule carry over. The members named _ guided the queues of that program
// only, so their successors start from zero.

type clock1 struct {
	EmptyAt, Unit, Queue, UsedAt uint64
	_                            uint64
}

type counters1 struct {
	Passed, Dropped, Delayed, WouldDrop, WouldDelay count1
	Marked                                          uint64
}

type count1 struct{ Packets, Bytes uint64 }

type flowKey1 struct {
	Src, Dst                [2]uint64
	Sport, Dport            uint16
	Family, Proto, HasPorts uint8
	_                       uint8
}

type flow1 struct {
	Clock                 clock1
	SeenNs, Matched       uint64
	Counters              counters1
	LimitedNs, DepartsNs  uint64
	_                     [7]uint32
	LimitedBy, WasDropped uint8
	_                     [2]uint8
}

type addressKey1 struct {
	Address     [2]uint64
	Slot        uint32
	Family, Per uint8
	_           [2]uint8
}

type address1 struct {
	Clock clock1
	_     [12]uint64
}

type sharedBucket1 struct {
	Clock clock1
	_     [28]uint64
}

type common1 struct {
	Target  sharedBucket1
	Control clock1
	_       [2]flow1
	_       [2]address1
	_       [1024]uint64
}

func (c *clock1) today() bpf.NettbClock {
	return bpf.NettbClock{EmptyAt: c.EmptyAt, Unit: c.Unit, Queue: c.Queue, UsedAt: c.UsedAt}
}

func (c *counters1) today() bpf.NettbCounters {
	count := func(c count1) bpf.NettbCount { return bpf.NettbCount{Packets: c.Packets, Bytes: c.Bytes} }
	return bpf.NettbCounters{
		Passed: count(c.Passed), Dropped: count(c.Dropped), Delayed: count(c.Delayed),
		WouldDrop: count(c.WouldDrop), WouldDelay: count(c.WouldDelay), Marked: c.Marked,
	}
}

func (k *flowKey1) today() bpf.NettbFlowKey {
	return bpf.NettbFlowKey{Src: k.Src, Dst: k.Dst, Sport: k.Sport, Dport: k.Dport, Family: k.Family, Proto: k.Proto, HasPorts: k.HasPorts}
}

func (f *flow1) withKey(key *flowKey1) (flow bpf.NettbFlow) {
	flow.Key = key.today()
	flow.Clock, flow.Counters, flow.Matched = f.Clock.today(), f.Counters.today(), f.Matched
	flow.SeenNs, flow.LimitedNs = f.SeenNs, f.LimitedNs
	flow.LimitedBy, flow.WasDropped = f.LimitedBy, f.WasDropped
	// A packet must not overtake those that the old program has queued.
	flow.Backlog.DepartsNs = f.DepartsNs
	return flow
}

func (k *addressKey1) today() bpf.NettbAddressKey {
	return bpf.NettbAddressKey{Address: k.Address, Grouping: k.Slot, Family: k.Family, Per: k.Per}
}

func (a *address1) withKey(key *addressKey1) (own bpf.NettbAddressEntry) {
	own.Key, own.SeenNs, own.Address.Clock = key.today(), lastUsed(a.Clock.UsedAt), a.Clock.today()
	return own
}

// lastUsed turns the time at which a clock was last used into nanoseconds. Ticks wrap, so it goes by the difference.
func lastUsed(ticks uint64) uint64 {
	now := uint64(Now())
	return now - min((now<<tickBits-ticks)>>tickBits, now)
}

func (p *sharedBucket1) today() (shared bpf.NettbSharedBucket) {
	shared.Clock = p.Clock.today()
	return shared
}

func (c *common1) today() (common bpf.NettbCommon) {
	common.Target, common.Control = c.Target.today(), c.Control.today()
	return common
}
