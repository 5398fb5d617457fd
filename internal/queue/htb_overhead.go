package queue

import (
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const (
	// The kernel prices a longer packet as so many of the longest in the table, and the rest.
	tabledLengths = 16 << 10

	ethernetHeader = 14
	leastHeaders   = 40 // IPv4 and TCP
)

// teachOverhead makes HTB charge packets what the program does. fq needs no such thing, as it goes
// by the program's stamps.
func teachOverhead(device netdev.Device, root qdisc.Qdisc, config maps.Config) error {
	line := config.Resolved.Line
	// A detour's veth gives every packet an Ethernet header, which the program has not charged.
	differs := line != (policy.Line{}) || config.NoEthernet && device.IsEthernet()
	if !config.Resolved.UsesHTB() || !differs && !root.HasSizes {
		return nil
	}
	var sizes []uint16
	if differs {
		link := 0
		if device.IsEthernet() {
			link = ethernetHeader
		}
		sizes = make([]uint16, tabledLengths)
		for length := range sizes {
			sizes[length] = uint16(min(costOfLength(line, length-link, device.Attrs().MTU), 1<<16-1))
		}
	}
	return qdisc.SetSizes(device, netlink.HANDLE_ROOT, Handle, sizes)
}

// costOfLength is exact for a single packet. Of an offloaded one HTB knows only the length, so it
// gets the least that full TCP segments could cost. An HTB that is a little fast is held back by
// the program's clock, but one that is slow would build a queue that the program cannot see.
func costOfLength(line policy.Line, ipLength, mtu int) int {
	const vlanTags = 8
	if ipLength <= mtu+vlanTags || mtu <= leastHeaders {
		return line.Cost(ipLength)
	}
	more := (ipLength - leastHeaders - 1) / (mtu - leastHeaders)
	return line.Cost(ipLength + more*(leastHeaders+line.Bytes))
}
