package qdisc

import (
	"encoding/binary"
	"errors"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
)

// The netlink library can only dump all of a namespace's qdiscs, which is slow beside hundreds of
// containers, and it lacks bfifo and some options of fq. So qdiscs are asked for one by one here.
// These functions run inside the device's namespace.

// Qdisc is one qdisc as the kernel reports it. It is zero where there is none.
type Qdisc struct {
	Kind                         string
	Handle                       uint32
	Packets, BacklogBytes, Drops uint32
}

func newRequest(device netdev.Device, command, flags int, parent, handle uint32) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(command, flags)
	request.AddData(&nl.TcMsg{Ifindex: int32(device.Attrs().Index), Parent: parent, Handle: handle})
	return request
}

// Get returns the qdisc under a parent. It must run inside the device's namespace.
func Get(device netdev.Device, parent uint32) (Qdisc, error) {
	request := newRequest(device, unix.RTM_GETQDISC, unix.NLM_F_ECHO|unix.NLM_F_ACK, parent, 0)
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWQDISC)
	// The kernel will not describe a built-in qdisc, such as that of a link which is down.
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) || err == nil && len(messages) == 0 {
		return Qdisc{}, nil
	} else if err != nil {
		return Qdisc{}, err
	}
	header := nl.DeserializeTcMsg(messages[0])
	attributes, err := nl.ParseRouteAttrAsMap(messages[0][header.Len():])
	if err != nil {
		return Qdisc{}, err
	}
	found := Qdisc{Kind: unix.ByteSliceToString(attributes[nl.TCA_KIND].Value), Handle: header.Handle}
	return found, found.readStatistics(attributes[nl.TCA_STATS2])
}

func (q *Qdisc) readStatistics(nested syscall.NetlinkRouteAttr) error {
	statistics, err := nl.ParseRouteAttrAsMap(nested.Value)
	if err != nil {
		return err
	}
	var queue [3]uint32 // the start of struct gnet_stats_queue
	_, err = binary.Decode(statistics[nl.TCA_STATS_QUEUE].Value, binary.NativeEndian, queue[:])
	q.Packets, q.BacklogBytes, q.Drops = queue[0], queue[1], queue[2]
	return err
}

// The flags of put. Only a default qdisc gives way to one that is created.
const (
	create         = unix.NLM_F_CREATE | unix.NLM_F_EXCL
	createOrChange = unix.NLM_F_CREATE | unix.NLM_F_REPLACE
)

func put(device netdev.Device, flags int, parent, handle uint32, kind string, options *nl.RtAttr) error {
	request := newRequest(device, unix.RTM_NEWQDISC, flags|unix.NLM_F_ACK, parent, handle)
	request.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated(kind)))
	if options != nil {
		request.AddData(options)
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func remove(device netdev.Device, parent, handle uint32) error {
	_, err := newRequest(device, unix.RTM_DELQDISC, unix.NLM_F_ACK, parent, handle).Execute(unix.NETLINK_ROUTE, 0)
	return err
}
