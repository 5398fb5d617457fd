package policy

import "time"

// Stored limits are planned anew when they are read, so a new default needs a new layout of the record.
const (
	// After a drop with nothing in flight, TCP waits this long. A policer whose burst is shorter
	// cannot make up for the pause.
	tcpPause = 200 * time.Millisecond

	// A local socket whose packet is refused once more after tcpPause then waits this long.
	localPause = 500 * time.Millisecond

	policeBurst = 250 * time.Millisecond
	shapeBurst  = 10 * time.Millisecond

	shortestQueue = 250 * time.Millisecond
	longestQueue  = 2 * time.Second
	queueBytes    = 256 << 10
	queuePackets  = 256

	flowShare        = 20 * time.Millisecond
	flowSharePackets = 10

	frameBytes     = 1514
	offloadedBytes = 68 << 10 // 64 KB, and each segment's headers
)

func sizeOfTime(d time.Duration) Size { return Size{Amount: uint64(d), Unit: Nanoseconds} }

// sizeOfFrames is the room that so many full-size packets take.
func sizeOfFrames(count uint64, rate Rate) Size {
	if rate.Packets {
		return Size{Amount: count, Unit: Packets}
	}
	return Size{Amount: count * frameBytes, Unit: Bytes}
}

func larger(a, b Size, rate Rate) Size {
	if a.Duration(rate) >= b.Duration(rate) {
		return a
	}
	return b
}

func defaultBurst(mode Mode, rate Rate) Size {
	switch mode {
	case Police:
		return larger(sizeOfTime(policeBurst), sizeOfFrames(1, rate), rate)
	case Shape:
		return larger(sizeOfTime(shapeBurst), sizeOfFrames(1, rate), rate)
	default:
		return Size{}
	}
}

// suitLocalSockets lengthens a policer's default burst at a rate so low that one offloaded packet's
// debt outlasts tcpPause. A cgroup's rate and an over-quota rate get it.
func suitLocalSockets(bucket ResolvedBucket) ResolvedBucket {
	if bucket.Mode == Police && !bucket.Rate.Packets && (Size{Amount: offloadedBytes, Unit: Bytes}).Duration(bucket.Rate) > tcpPause {
		bucket.Burst = larger(bucket.Burst, sizeOfTime(localPause), bucket.Rate)
	}
	return bucket
}

func defaultQueue(mode Mode, rate Rate) Size {
	if mode == Police {
		return Size{}
	}
	room := Size{Amount: queueBytes, Unit: Bytes}
	if rate.Packets {
		room = Size{Amount: queuePackets, Unit: Packets}
	}
	return sizeOfTime(min(max(room.Duration(rate), shortestQueue), longestQueue))
}

func defaultShare(rate Rate) Size {
	return larger(sizeOfTime(flowShare), sizeOfFrames(flowSharePackets, rate), rate)
}
