// Package qdisc reads, makes and removes single qdiscs. The netlink library can only dump all of a
// namespace's, which is slow beside hundreds of containers, and lacks bfifo and some options of fq.
//
// Its functions must run inside the device's namespace.
package qdisc

import (
	"encoding/binary"
	"errors"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

const ingressBlock = 13 // TCA_INGRESS_BLOCK

// Qdisc is one qdisc as the kernel reports it. It is zero where there is none.
type Qdisc struct {
	Kind                         string
	Handle                       uint32
	Packets, BacklogBytes, Drops uint32
	HasSizes                     bool // see SetSizes
	// SharesIngress is set if its ingress filters are a block that other devices may have too.
	SharesIngress bool
}

// IsDefault reports whether the kernel, and no user, put the qdisc there.
func (q Qdisc) IsDefault() bool { return q.Handle == 0 }

func newRequest(device netdev.Device, command, flags int, parent, handle uint32) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(command, flags)
	request.AddData(&nl.TcMsg{Ifindex: int32(device.Attrs().Index), Parent: parent, Handle: handle})
	return request
}

// Get returns the qdisc under a parent.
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
	_, found.HasSizes = attributes[nl.TCA_STAB]
	_, found.SharesIngress = attributes[ingressBlock]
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

// The flags of Put. Only a default qdisc gives way to one that is created.
const (
	Create         = unix.NLM_F_CREATE | unix.NLM_F_EXCL
	CreateOrChange = unix.NLM_F_CREATE | unix.NLM_F_REPLACE
)

// Put makes or changes a qdisc. With a handle of 0, the kernel chooses one.
func Put(device netdev.Device, flags int, parent, handle uint32, kind string, options *nl.RtAttr) error {
	request := newRequest(device, unix.RTM_NEWQDISC, flags|unix.NLM_F_ACK, parent, handle)
	request.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated(kind)))
	if options != nil {
		request.AddData(options)
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

// Remove deletes a qdisc, and all below it.
func Remove(device netdev.Device, parent, handle uint32) error {
	_, err := newRequest(device, unix.RTM_DELQDISC, unix.NLM_F_ACK, parent, handle).Execute(unix.NETLINK_ROUTE, 0)
	return err
}
