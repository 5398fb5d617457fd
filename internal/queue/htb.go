package queue

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/qdisc"
	"github.com/nettb/nettb/policy"
)

const (
	htbVersion = 3
	// Packets that go by no class leave at once, unless the device itself is full.
	directPackets = 1000

	largestPacket = 64 << 10
)

type classesByID map[uint32]*netlink.HtbClass

func listClasses(device netdev.Device, root qdisc.Qdisc) (classesByID, error) {
	if !isOwn(root) || root.Kind != "htb" {
		return nil, nil
	}
	list, err := netdev.Dump(func() ([]netlink.Class, error) { return netlink.ClassList(device.Link, 0) })
	classes := classesByID{}
	for _, item := range list {
		if class, ok := item.(*netlink.HtbClass); ok {
			classes[class.Handle] = class
		}
	}
	return classes, err
}

func (t *htb) prepare(device netdev.Device, root qdisc.Qdisc) (lost uint32, err error) {
	existing, err := listClasses(device, root)
	if err != nil {
		return 0, err
	}
	if existing == nil || t.wouldStall(existing) {
		options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
		options.AddRtAttr(nl.TCA_HTB_INIT, (&nl.TcHtbGlob{Version: htbVersion, Rate2Quantum: 1}).Serialize())
		options.AddRtAttr(nl.TCA_HTB_DIRECT_QLEN, nl.Uint32Attr(directPackets))
		if lost, err = installRoot(device, root, "htb", options); err != nil {
			return lost, err
		}
	}
	return lost, device.KeepingQueueLength(func() error {
		for _, class := range t.classes {
			if err := class.put(device); err != nil {
				return fmt.Errorf("class %s: %w", netlink.HandleStr(class.Handle), err)
			}
		}
		return nil
	})
}

func (c class) put(device netdev.Device) error {
	c.LinkIndex = device.Attrs().Index
	if err := netlink.ClassReplace(&c.HtbClass); err != nil || c.leafBytes == 0 {
		return err
	}
	return qdisc.Put(device, qdisc.CreateOrChange, c.Handle, 0, "bfifo", nl.NewRtAttr(nl.TCA_OPTIONS, nl.Uint32Attr(c.leafBytes)))
}

// wouldStall reports whether a class speeds up from a rate at which one packet leaves a long debt,
// or slows down to one at which its queue would take long to leave.
func (t *htb) wouldStall(existing classesByID) bool {
	queued := map[uint32]uint64{}
	for _, old := range existing {
		for class := old; class != nil && old.Statistics != nil; class = existing[class.Parent] {
			queued[class.Handle] += uint64(old.Statistics.Queue.Backlog)
		}
	}
	takesLong := func(bytes, rate uint64) bool { return float64(bytes)/float64(rate) > longestStall.Seconds() }
	return slices.ContainsFunc(t.classes, func(class class) bool {
		old := existing[class.Handle]
		if old == nil || class.leafBytes != 0 {
			return false
		}
		from, to := limitOf(old), limitOf(&class.HtbClass)
		return to > largeChange*from && takesLong(largestPacket, from) ||
			from > largeChange*to && takesLong(queued[class.Handle], to)
	})
}

func limitOf(class *netlink.HtbClass) uint64 {
	if class.Rate == noRate {
		return class.Ceil
	}
	return class.Rate
}

func (t *htb) prune(device netdev.Device, root qdisc.Qdisc) (lost uint32, err error) {
	unused, err := listClasses(device, root)
	if err != nil {
		return 0, err
	}
	for _, class := range t.classes {
		delete(unused, class.Handle)
	}
	// A class's leaves have higher ids, and must go first.
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(unused))) {
		if err := netlink.ClassDel(unused[id]); err != nil {
			return lost, fmt.Errorf("delete class %s: %w", netlink.HandleStr(id), err)
		}
		if statistics := unused[id].Statistics; statistics != nil {
			lost += statistics.Queue.Qlen
		}
	}
	return lost, nil
}

// delays comes from what the qdisc holds, as HTB keeps its own time.
func (t *htb) delays(_ netdev.Device, root qdisc.Qdisc) (map[uint32]time.Duration, error) {
	waiting := policy.Size{Amount: uint64(root.BacklogBytes), Unit: policy.Bytes}
	return map[uint32]time.Duration{0: waiting.Duration(t.target.Rate)}, nil
}

func (t *htb) fault(device netdev.Device, root qdisc.Qdisc) (string, error) {
	existing, err := listClasses(device, root)
	if existing == nil {
		return "its htb qdisc is gone", err
	}
	for _, class := range t.classes {
		if found := existing[class.Handle]; found == nil || found.Rate != class.Rate || found.Ceil != class.Ceil {
			return fmt.Sprintf("its htb class %s was changed or removed", netlink.HandleStr(class.Handle)), err
		}
	}
	return "", err
}
