package queue

import (
	"time"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/qdisc"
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

func sizeFQ(config datapath.Config) fq {
	var packets float64
	var longest time.Duration
	add := func(bucket policy.PlannedBucket, copies uint32) {
		perSecond := float64(bucket.Rate.PerSecond)
		if !bucket.Rate.Packets {
			perSecond /= 8 * smallestPacket
		}
		packets += (bucket.LongestWait() + bucket.Burst.Duration(bucket.Rate)).Seconds() * perSecond * float64(copies)
		longest = max(longest, bucket.LongestWait())
	}
	for buckets := range config.Plan.AllBuckets() {
		add(buckets.Shared, 1)
		add(buckets.Flow, config.MaxFlows)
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
	queues := transmitQueues(device)
	if queues == 1 {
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
	return lost, device.KeepingQueueLength(func() error {
		for queue := range queues {
			if err := qdisc.Put(device, qdisc.CreateOrChange, Handle+1+queue, 0, "fq", q.options()); err != nil {
				return err
			}
		}
		return nil
	})
}

func (fq) prune(netdev.Device, qdisc.Qdisc) (lost uint32, err error) { return 0, nil }

// delays is empty, as fq keeps to the buckets' clocks.
func (fq) delays(netdev.Device, qdisc.Qdisc) (map[uint32]time.Duration, error) { return nil, nil }

func (fq) fault(device netdev.Device, root qdisc.Qdisc) (string, error) {
	if isFQ, err := isAllFQ(device, root); isFQ || err != nil {
		return "", err
	}
	return "its fq qdisc is gone", nil
}

// isAllFQ reports whether every packet of the device goes through an fq.
func isAllFQ(device netdev.Device, root qdisc.Qdisc) (bool, error) {
	if root.Kind != "mq" || root.IsDefault() {
		return root.Kind == "fq", nil
	}
	for queue := range transmitQueues(device) {
		if child, err := qdisc.Get(device, root.Handle+1+queue); child.Kind != "fq" {
			return false, err
		}
	}
	return true, nil
}

// transmitQueues counts the queues that packets can take. A veth has one in reserve for each CPU,
// which would cost every container as many qdiscs.
func transmitQueues(device netdev.Device) uint32 {
	queues := uint32(max(device.Attrs().NumTxQueues, 1))
	if device.Type() != "veth" || queues == 1 {
		return queues
	}
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return queues
	}
	defer tool.Close()
	if channels, err := tool.GetChannels(device.Attrs().Name); err == nil {
		return channels.TxCount
	}
	return queues
}
