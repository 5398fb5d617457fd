package queue

import (
	"cmp"
	"math"
	"slices"

	"github.com/vishvananda/netlink/nl"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// leafKind is the qdisc of a tree's bulk leaves.
type leafKind string

const (
	fifoLeaf leafKind = "bfifo"
	fqLeaf   leafKind = "fq"
	// splitLeaf is an fq below a tbf that holds nothing back, but cuts offloaded packets into their
	// segments. A modem sends all that it has been given, so a game would wait there for the whole.
	splitLeaf leafKind = "tbf"
)

const (
	// Above this many bits a second, the largest packet takes about a millisecond or less.
	fastestSplit = 500e6
	// A tbf cuts up what is larger than its burst, and drops what is then still larger. So it is used
	// up to an MTU, and its burst leaves room for a tunnel's headers.
	largestSplitMTU, splitBytes = 1600, 2000

	frameBytes = 1514
)

// maySplit is false with an overhead, as a size table does not price the segments.
func maySplit(config maps.Config) bool {
	return cmp.Or(config.Resolved.Moving.Scale, config.Resolved.Shared.Rate.PerSecond) <= fastestSplit && config.Resolved.Line == policy.Line{}
}

func (t *htb) leafOn(device netdev.Device) leafKind {
	switch {
	case t.fq == nil:
		return fifoLeaf
	case t.maySplit && device.Attrs().MTU <= largestSplitMTU:
		return splitLeaf
	default:
		return fqLeaf
	}
}

// hasLeaves reports whether the device's bulk leaves, if it has any, are of a kind.
func (t *htb) hasLeaves(device netdev.Device, existing classesByID, kind leafKind) (bool, error) {
	first := slices.IndexFunc(t.classes, func(c class) bool { return c.isBulk && existing[c.Handle] != nil })
	if first < 0 {
		return true, nil
	}
	found, err := qdisc.Get(device, t.classes[first].Handle)
	return found.Kind == string(kind), err
}

func (t *htb) putLeaf(device netdev.Device, c class) error {
	kind, parent := t.leafOn(device), c.Handle
	if !c.isBulk || kind == fifoLeaf {
		return qdisc.Put(device, qdisc.CreateOrChange, parent, 0, "bfifo", nl.NewRtAttr(nl.TCA_OPTIONS, nl.Uint32Attr(c.leafBytes)))
	}
	if kind == splitLeaf {
		if err := qdisc.Put(device, qdisc.CreateOrChange, parent, 0, "tbf", splitterOptions(c.leafBytes)); err != nil {
			return err
		}
		splitter, err := qdisc.Get(device, parent)
		if err != nil {
			return err
		}
		parent = splitter.Handle + 1
	}
	return qdisc.Put(device, qdisc.CreateOrChange, parent, 0, "fq", t.fq.leafOptions())
}

func splitterOptions(limit uint32) *nl.RtAttr {
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	rate := nl.TcRateSpec{Rate: math.MaxUint32, Linklayer: nl.LINKLAYER_ETHERNET}
	options.AddRtAttr(nl.TCA_TBF_PARMS, (&nl.TcTbfQopt{Rate: rate, Limit: limit}).Serialize())
	options.AddRtAttr(nl.TCA_TBF_RATE64, nl.Uint64Attr(unlimited))
	options.AddRtAttr(nl.TCA_TBF_BURST, nl.Uint32Attr(splitBytes))
	return options
}

// leafOptions make fq a round robin of one frame a turn. It does not pace sockets, as the program
// could not see that queue. A highest rate, which is then never applied, turns off the shortcut by
// which Linux 6.7 and later keep up to eight packets first in, first out.
func (q fq) leafOptions() *nl.RtAttr {
	options := q.options()
	options.AddRtAttr(nl.TCA_FQ_QUANTUM, nl.Uint32Attr(frameBytes))
	options.AddRtAttr(nl.TCA_FQ_INITIAL_QUANTUM, nl.Uint32Attr(frameBytes))
	options.AddRtAttr(nl.TCA_FQ_RATE_ENABLE, nl.Uint32Attr(0))
	options.AddRtAttr(nl.TCA_FQ_FLOW_MAX_RATE, nl.Uint32Attr(math.MaxUint32-1))
	return options
}
