package qdisc

import (
	"encoding/binary"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// The attributes inside TCA_STAB.
const (
	stabBase = 1
	stabData = 2
)

// sizeSpec is the kernel's struct tc_sizespec. With the rest zero, the table has an entry for each byte.
type sizeSpec struct {
	_       [5]uint32
	Entries uint32
}

// SetSizes makes a qdisc count a packet of n bytes as sizes[n]. No sizes undo that.
func SetSizes(device netdev.Device, parent, handle uint32, sizes []uint16) error {
	request := newRequest(device, unix.RTM_NEWQDISC, unix.NLM_F_ACK, parent, handle)
	if len(sizes) > 0 {
		// Append fails only for a type of no fixed size.
		spec, _ := binary.Append(nil, binary.NativeEndian, sizeSpec{Entries: uint32(len(sizes))})
		data, _ := binary.Append(nil, binary.NativeEndian, sizes)
		table := nl.NewRtAttr(nl.TCA_STAB, nil)
		table.AddRtAttr(stabBase, spec)
		table.AddRtAttr(stabData, data)
		request.AddData(table)
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}
