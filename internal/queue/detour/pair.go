// Package detour gives arriving packets a place to wait. Only a packet that leaves a device meets a
// qdisc, so they are sent through a veth pair, and then arrive at their interface once more. From
// there they meet the firewall like any other. bpf/redirect.c has a packet's way.
package detour

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/internal/queue"
)

// The bounds of a veth's MTU. The peer has the largest, as it drops what is longer.
const leastMTU, largestMTU = 68, 65535

// Name returns the name of an owner's detour for the interface with this index. Nothing else need be
// stored to find its devices and its redirect again.
func Name(owner string, index int) string { return nameFrom(fmt.Sprint(owner, " ", index)) }

func nameFrom(text string) string {
	return fmt.Sprintf("%s%08x", netdev.DetourPrefix, crc32.ChecksumIEEE([]byte(text)))
}

// vethName is not the detour's own name, which an ifb may still have.
func vethName(detour string) string { return nameFrom(detour) }

// lastingName is an alternative name for a device, by which it is found even if it is renamed.
func lastingName(name string) string { return name + "-download" }

// Pair is a detour's two devices. Packets wait in the qdisc of Veth, and come out of Peer.
type Pair struct{ Veth, Peer netdev.Device }

// Find returns the device in which a detour's packets wait. It fails with netdev.ErrNoDevice if there is none.
func Find(ns *netdev.Namespace, detour string) (netdev.Device, error) {
	device, err := ns.Device(lastingName(vethName(detour)))
	if errors.Is(err, netdev.ErrNoDevice) { // a command was killed before it gave that name
		device, err = ns.Device(vethName(detour))
	}
	if err == nil && device.Type() != "veth" {
		err = netdev.ErrNoDevice
	}
	return device, err
}

var errSplit = errors.New("its peer is in another namespace")

func findPair(ns *netdev.Namespace, detour string) (pair Pair, err error) {
	if pair.Veth, err = Find(ns, detour); err != nil {
		return pair, err
	} else if pair.Veth.Attrs().NetNsID >= 0 {
		return pair, errSplit
	}
	pair.Peer, err = ns.DeviceAt(pair.Veth.Attrs().ParentIndex)
	return pair, err
}

// Make makes the pair for an interface, or puts the existing one in order. No packet goes there yet.
func Make(source netdev.Device, detour string) error {
	ns, name := source.Namespace, vethName(detour)
	peerName := name + "r"
	err := ns.Do(func() error {
		pair, err := findPair(ns, detour)
		if errors.Is(err, errSplit) {
			if err = netlink.LinkDel(pair.Veth.Link); err == nil {
				err = netdev.ErrNoDevice
			}
		}
		if errors.Is(err, netdev.ErrNoDevice) {
			if err = netlink.LinkAdd(newVeth(name, peerName)); err == nil {
				pair, err = findPair(ns, detour)
			}
		}
		if err != nil {
			return err
		}
		// HTB's table of overheads goes by the MTU of its device.
		mtu, alias := min(max(source.Attrs().MTU, leastMTU), largestMTU), aliasFor(source.Attrs().Name)
		return errors.Join(configure(pair.Veth, name, alias, mtu), configure(pair.Peer, peerName, alias, largestMTU))
	})
	if err != nil {
		return fmt.Errorf("make the veth %s for %s: %w", name, source.Attrs().Name, err)
	}
	return nil
}

func aliasFor(source string) string { return "nettb: downloads of " + source }

func newVeth(name, peerName string) *netlink.Veth {
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.NumTxQueues, veth.NumRxQueues = name, peerName, 1, 1
	return veth
}

func configure(device netdev.Device, name, alias string, mtu int) error {
	err, attrs := queue.RemoveForeign(device), device.Attrs()
	if attrs.MTU != mtu {
		err = errors.Join(err, netlink.LinkSetMTU(device.Link, mtu))
	}
	if slices.Contains(attrs.AltNames, lastingName(name)) || err != nil {
		return err
	}
	// These fail with no IPv6, or a read-only /proc/sys. The receipt drops what the device then sends.
	_ = netlink.LinkSetIP6AddrGenMode(device.Link, nl.IN6_ADDR_GEN_MODE_NONE)
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+attrs.Name+"/disable_ipv6", []byte("1"), 0)
	return errors.Join(
		netlink.LinkSetARPOff(device.Link),
		netlink.LinkSetMulticastOff(device.Link),
		netlink.LinkSetAlias(device.Link, alias),
		netlink.LinkAddAltName(device.Link, lastingName(name)))
}

// setUp starts with the peer: a device that comes up with no carrier gets its qdisc only later.
func (p Pair) setUp() error {
	return errors.Join(netlink.LinkSetUp(p.Peer.Link), netlink.LinkSetUp(p.Veth.Link))
}

func isUp(device netdev.Device) bool { return device.Attrs().RawFlags&unix.IFF_UP != 0 }

// Remove deletes a detour's pair, if there is one. It returns how many waiting packets went with it.
func Remove(ns *netdev.Namespace, detour string) (lost uint32, err error) {
	return remove(Find(ns, detour))
}

// remove deletes the device that a search has found, if any.
func remove(device netdev.Device, searchErr error) (lost uint32, err error) {
	if err = searchErr; err == nil {
		err = device.Namespace.Do(func() error {
			root, _ := qdisc.Get(device, netlink.HANDLE_ROOT) // only a count depends on it
			lost = root.Packets
			return netlink.LinkDel(device.Link)
		})
	}
	if err != nil && !errors.Is(err, netdev.ErrNoDevice) && !errors.Is(err, unix.ENODEV) {
		return 0, fmt.Errorf("delete the device in which downloads wait: %w", err)
	}
	return lost, nil
}
