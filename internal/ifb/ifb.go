// Package ifb gives arriving packets a place to wait. Only a packet that leaves a device meets a
// qdisc, so they are redirected to an ifb device, which hands them back once its qdisc lets them out.
package ifb

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/qdisc"
	"github.com/nettb/nettb/internal/queue"
)

// An ifb's default of 32 packets would make the qdisc stop and start at high rates.
const queueLength = 1000

// Name returns the name of an owner's ifb for the interface with this index. Nothing else need be
// stored to find the device again.
func Name(owner string, index int) string {
	return fmt.Sprintf("%s%08x", netdev.IFBPrefix, crc32.ChecksumIEEE(fmt.Append(nil, owner, " ", index)))
}

// Find returns the ifb of this name. It fails with netdev.ErrNoDevice if there is none.
func Find(ns *netdev.Namespace, name string) (netdev.Device, error) {
	device, err := ns.Device(name)
	if err == nil && !device.IsOwnIFB() {
		err = netdev.ErrNoDevice
	}
	return device, err
}

// Make makes the ifb for an interface, or puts the existing one in order. No packet goes there yet.
func Make(source netdev.Device, name string) (device netdev.Device, err error) {
	err = source.Namespace.Do(func() error {
		if device, err = Find(source.Namespace, name); errors.Is(err, netdev.ErrNoDevice) {
			if err := netlink.LinkAdd(&netlink.Ifb{LinkAttrs: netlink.LinkAttrs{Name: name, TxQLen: queueLength}}); err != nil {
				return err
			}
			device, err = Find(source.Namespace, name)
		}
		if err != nil {
			return err
		}
		return configure(device, source)
	})
	if err != nil {
		return device, fmt.Errorf("make the ifb %s for %s: %w", name, source.Attrs().Name, err)
	}
	return Find(source.Namespace, name)
}

func configure(device, source netdev.Device) error {
	if err := queue.RemoveForeign(device); err != nil {
		return err
	}
	if mtu := source.Attrs().MTU; device.Attrs().MTU != mtu {
		if err := netlink.LinkSetMTU(device.Link, mtu); err != nil {
			return err
		}
	}
	if isUp(device) {
		return nil
	}
	// With no IPv6 address, the ifb sends nothing of its own. This fails where there is no IPv6.
	_ = netlink.LinkSetIP6AddrGenMode(device.Link, nl.IN6_ADDR_GEN_MODE_NONE)
	return errors.Join(
		netlink.LinkSetAlias(device.Link, "nettb: downloads of "+source.Attrs().Name),
		netlink.LinkSetUp(device.Link))
}

func isUp(device netdev.Device) bool { return device.Attrs().RawFlags&unix.IFF_UP != 0 }

// Remove deletes the ifb of this name, if there is one. It returns how many waiting packets went with it.
func Remove(ns *netdev.Namespace, name string) (lost uint32, err error) {
	device, err := Find(ns, name)
	if err == nil {
		err = ns.Do(func() error {
			root, _ := qdisc.Get(device, netlink.HANDLE_ROOT) // only a count depends on it
			lost = root.Packets
			return netlink.LinkDel(device.Link)
		})
	}
	if err != nil && !errors.Is(err, netdev.ErrNoDevice) && !errors.Is(err, unix.ENODEV) {
		return 0, fmt.Errorf("delete the ifb %s: %w", name, err)
	}
	return lost, nil
}
