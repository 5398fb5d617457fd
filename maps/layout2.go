package maps

import (
	"unsafe"

	"github.com/nettb/nettb/bpf"
)

// The structs of layout 2, and their conversion to today's. Layout 3 added members only at the end
// of a flow and of a shared bucket, and in a flow's padding, which was zero.

type (
	flow2         [304]byte
	sharedBucket2 [344]byte
)

type common2 struct {
	Target            sharedBucket2
	DividedAt, PaidAt uint64
	Control           bpf.NettbClock
	_                 [2]flow2
	_                 [2][152]byte // addresses
	FlowSeeds         [10]uint64
	Fragments         [1024]uint64
}

// grown returns the struct that starts with these bytes, and is zero after them.
func grown[T bpf.NettbFlow | bpf.NettbSharedBucket](start []byte) (value T) {
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)), start)
	return value
}

func (f *flow2) today() bpf.NettbFlow                 { return grown[bpf.NettbFlow](f[:]) }
func (p *sharedBucket2) today() bpf.NettbSharedBucket { return grown[bpf.NettbSharedBucket](p[:]) }

func (c *common2) today() bpf.NettbCommon {
	return bpf.NettbCommon{
		Target: c.Target.today(), DividedAt: c.DividedAt, PaidAt: c.PaidAt, Control: c.Control,
		FlowSeeds: c.FlowSeeds, Fragments: c.Fragments,
	}
}
