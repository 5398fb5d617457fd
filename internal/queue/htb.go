package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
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
	leaf := t.leafOn(device)
	isSame, err := t.hasLeaves(device, existing, leaf)
	if err != nil {
		return 0, err
	}
	if existing == nil || !isSame || t.wouldStall(existing) || t.movesAClass(existing) {
		options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
		options.AddRtAttr(nl.TCA_HTB_INIT, (&nl.TcHtbGlob{Version: htbVersion, Rate2Quantum: 1}).Serialize())
		options.AddRtAttr(nl.TCA_HTB_DIRECT_QLEN, nl.Uint32Attr(directPackets))
		if lost, err = installRoot(device, root, "htb", options); err != nil {
			return lost, err
		}
		existing = nil
	}
	classes := slices.Clone(t.classes)
	for i, class := range classes {
		if old := existing[class.Handle]; old != nil {
			classes[i] = class.noFasterThan(old)
		}
	}
	if err := t.putClasses(device, classes); err != nil {
		return lost, err
	}
	return lost, putFilter(device, leaf)
}

// noFasterThan keeps those of the old rates that are lower. If HTB sped up before the program did,
// a sender on this host would overrun the old policy, lose the end of its window and stall.
func (c class) noFasterThan(old *netlink.HtbClass) class {
	if old.Rate < c.Rate {
		c.Rate, c.Buffer = old.Rate, old.Buffer
	}
	if old.Ceil < c.Ceil {
		c.Ceil, c.Cbuffer = old.Ceil, old.Cbuffer
	}
	return c
}

// speedUp gives the classes the rates that prepare held back.
func (t *htb) speedUp(device netdev.Device, root qdisc.Qdisc) error {
	existing, err := listClasses(device, root)
	if existing == nil || err != nil {
		return err
	}
	return t.putClasses(device, slices.DeleteFunc(slices.Clone(t.classes), existing.have))
}

// have reports whether the class is there with its rates.
func (c classesByID) have(class class) bool {
	found := c[class.Handle]
	return found != nil && found.Rate == class.Rate && found.Ceil == class.Ceil
}

func (t *htb) putClasses(device netdev.Device, classes []class) error {
	return device.KeepingQueueLength(func() error {
		for _, class := range classes {
			if err := t.put(device, class); err != nil {
				return fmt.Errorf("class %s: %w", netlink.HandleStr(class.Handle), err)
			}
		}
		return nil
	})
}

func (t *htb) put(device netdev.Device, c class) error {
	c.LinkIndex = device.Attrs().Index
	if t.lendsAll && c.isBulk && t.leafOn(device) == splitLeaf { // frames need no long turn
		c.Quantum = uint32(uint64(c.Quantum) * frameBytes / uint64(quantumAt(t.target)))
	}
	if err := netlink.ClassReplace(&c.HtbClass); err != nil || c.leafBytes == 0 {
		return err
	}
	return t.putLeaf(device, c)
}

// movesAClass reports whether a class gets another parent, which HTB cannot do in place.
func (t *htb) movesAClass(existing classesByID) bool {
	return slices.ContainsFunc(t.classes, func(class class) bool {
		old := existing[class.Handle]
		return old != nil && old.Parent != class.Parent
	})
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
	if class.Parent == netlink.HANDLE_ROOT {
		return class.Rate
	}
	return class.Ceil
}

// unused returns the classes that the tree does not have.
func (t *htb) unused(device netdev.Device, root qdisc.Qdisc) (classesByID, error) {
	classes, err := listClasses(device, root)
	for _, class := range t.classes {
		delete(classes, class.Handle)
	}
	return classes, err
}

// areDraining reports whether packets wait in a lane whose parent stays. They will soon have left.
func (c classesByID) areDraining() bool {
	for id, class := range c {
		if c[class.Parent] == nil && c.waiting(id, 1) > 0 {
			return true
		}
	}
	return false
}

// waiting returns the bytes in so many leaves with consecutive ids.
func (c classesByID) waiting(first, count uint32) (bytes uint64) {
	for id := first; id < first+count; id++ {
		if class := c[id]; class != nil && class.Statistics != nil {
			bytes += uint64(class.Statistics.Queue.Backlog)
		}
	}
	return bytes
}

func (t *htb) finish(device netdev.Device, root qdisc.Qdisc) (lost uint32, err error) {
	if err := t.speedUp(device, root); err != nil {
		return 0, err
	}
	unused, err := t.unused(device, root)
	for deadline := time.Now().Add(longestStall); err == nil && unused.areDraining() && time.Now().Before(deadline); {
		time.Sleep(longestStall / 25)
		unused, err = t.unused(device, root)
	}
	if err != nil {
		return 0, err
	}
	leavesFirst := func(a, b uint32) int { return cmp.Compare(unused[a].Level, unused[b].Level) }
	for _, id := range slices.SortedFunc(maps.Keys(unused), leavesFirst) {
		if err := netlink.ClassDel(unused[id]); err != nil {
			return lost, fmt.Errorf("delete class %s: %w", netlink.HandleStr(id), err)
		}
		if statistics := unused[id].Statistics; statistics != nil {
			lost += statistics.Queue.Qlen
		}
	}
	return lost, nil
}

// delays comes from what the qdisc holds, as HTB keeps its own time. What waits for a rule's rate,
// or in another share, does not delay the target's other traffic.
func (t *htb) delays(device netdev.Device, root qdisc.Qdisc) (map[uint32]time.Duration, error) {
	if t.fq != nil {
		return nil, nil // its leaves also hold what waits for a departure time
	}
	timeAt := func(rate policy.Rate, bytes uint64) time.Duration {
		return policy.Size{Amount: bytes, Unit: policy.Bytes}.Duration(rate)
	}
	delays, rest := map[uint32]time.Duration{}, uint64(root.BacklogBytes)
	if len(t.rules) > 0 && rest > 0 {
		classes, err := listClasses(device, root)
		if err != nil {
			return nil, err
		}
		for _, rule := range t.rules {
			bytes := classes.waiting(rule.Bulk, rule.Lanes)
			delays[rule.slot], rest = timeAt(rule.rate, bytes), rest-min(bytes, rest)
		}
	}
	delays[0] = timeAt(t.target.Rate, rest)
	return delays, nil
}

func (t *htb) fault(device netdev.Device, root qdisc.Qdisc) (string, error) {
	existing, err := listClasses(device, root)
	if existing == nil {
		return "its htb qdisc is gone", err
	}
	for i, class := range t.classes {
		if !existing.have(class) && (i == 0 || !t.isInherited) {
			return fmt.Sprintf("its htb class %s was changed or removed", netlink.HandleStr(class.Handle)), err
		}
	}
	if t.isInherited || err != nil {
		return "", err
	}
	return filterFault(device, t.leafOn(device))
}
