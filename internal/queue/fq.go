package queue

import (
	"slices"
	"time"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	leastPackets, mostPackets = 10_000, 1 << 20
	smallestPacket            = 42
	// One large packet's own time at the lowest rate. One may follow the longest queue, and two
	// may stretch a short one.
	horizonMargin = 10 * time.Minute
	// Forwarded flows that share one of fq's queues wait for each other.
	orphanMask = 1<<16 - 1
)

// fq holds each packet until the time that the program stamps on it. Its defaults would drop
// packets that the program has counted as passed, so it is sized for all that can wait.
type fq struct {
	packets uint32
	horizon time.Duration
}

func sizeFQ(config maps.Config) fq {
	var packets float64
	var longest time.Duration
	add := func(bucket policy.ResolvedBucket, copies uint32) {
		perSecond := float64(bucket.Rate.PerSecond)
		if !bucket.Rate.Packets {
			perSecond /= 8 * smallestPacket
		}
		packets += (bucket.LongestWait() + bucket.Burst.Duration(bucket.Rate)).Seconds() * perSecond * float64(copies)
		longest = max(longest, bucket.LongestWait())
	}
	for buckets := range config.Resolved.AllBuckets() {
		add(buckets.Shared, 1)
		add(buckets.Slowed, 1)
		add(buckets.Flow, config.MaxFlows)
	}
	if config.Resolved.Subscribers.Mode == policy.Shape || config.Resolved.Group.Mode == policy.Shape {
		packets = mostPackets // plans and a group's rate change without a word to the queue
	}
	return fq{uint32(min(packets+leastPackets, mostPackets)), max(longest, horizonMargin) + horizonMargin}
}

func (q fq) options() *nl.RtAttr {
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_FQ_PLIMIT, nl.Uint32Attr(q.packets))
	options.AddRtAttr(nl.TCA_FQ_FLOW_PLIMIT, nl.Uint32Attr(q.packets))
	options.AddRtAttr(nl.TCA_FQ_ORPHAN_MASK, nl.Uint32Attr(orphanMask))
	options.AddRtAttr(nl.TCA_FQ_HORIZON, nl.Uint32Attr(uint32(q.horizon.Microseconds())))
	return options
}

func (q fq) prepare(device netdev.Device, root qdisc.Qdisc) (lost uint32, err error) {
	if !root.IsDefault() && !isOwn(root) {
		return 0, nil // an administrator's fq is used as it is
	}
	if hasOneQueue(device) {
		if isOwn(root) && root.Kind == "fq" {
			return 0, qdisc.Put(device, 0, netlink.HANDLE_ROOT, root.Handle, "fq", q.options())
		}
		return installRoot(device, root, "fq", q.options())
	}
	if !isOwn(root) || root.Kind != "mq" {
		if lost, err = installRoot(device, root, "mq", nil); err != nil {
			return lost, err
		}
	}
	children, err := childrenOf(device, Handle)
	if err != nil {
		return lost, err
	}
	return lost, device.KeepingQueueLength(func() error {
		for _, child := range children {
			if err := qdisc.Put(device, qdisc.CreateOrChange, child.Attrs().Parent, 0, "fq", q.options()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (fq) finish(netdev.Device, qdisc.Qdisc) (lost uint32, err error) { return 0, nil }

// delays is empty, as fq keeps to the buckets' clocks.
func (fq) delays(netdev.Device, qdisc.Qdisc) (map[uint32]time.Duration, error) { return nil, nil }

func (fq) fault(device netdev.Device, root qdisc.Qdisc) (string, error) {
	if isFQ, err := isAllFQ(device, root); isFQ || err != nil {
		return "", err
	}
	if root.Kind == "mq" && !root.IsDefault() {
		return "one of its transmit queues has no fq qdisc, as happens when `ethtool -L` adds one", nil
	}
	return "its fq qdisc is gone", nil
}

// isAllFQ reports whether every packet of the device goes through an fq.
func isAllFQ(device netdev.Device, root qdisc.Qdisc) (bool, error) {
	if root.Kind != "mq" || root.IsDefault() {
		return root.Kind == "fq", nil
	}
	children, err := childrenOf(device, root.Handle)
	return err == nil && !slices.ContainsFunc(children, func(child netlink.Qdisc) bool { return child.Type() != "fq" }), err
}

// childrenOf lists the qdiscs under an mq. A device can have hundreds of queues in reserve, and only
// a dump tells them from those in use: it leaves out the default qdisc of an idle queue.
func childrenOf(device netdev.Device, mq uint32) ([]netlink.Qdisc, error) {
	all, err := netdev.Dump(func() ([]netlink.Qdisc, error) { return netlink.QdiscList(device.Link) })
	return slices.DeleteFunc(all, func(q netlink.Qdisc) bool {
		parent := q.Attrs().Parent
		return parent == netlink.HANDLE_ROOT || parent>>16 != mq>>16
	}), err
}

// hasOneQueue reports whether a single fq will do. A veth uses one queue and keeps another for each
// CPU, and an mq there would slow the start of every container.
func hasOneQueue(device netdev.Device) bool {
	if device.Attrs().NumTxQueues <= 1 || device.Type() != "veth" {
		return device.Attrs().NumTxQueues <= 1
	}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return false
	}
	defer tool.Close()
	channels, err := tool.GetChannels(device.Attrs().Name)
	return err == nil && channels.TxCount == 1
}
