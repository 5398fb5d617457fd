package queue

import (
	"fmt"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
)

// Handle marks a root qdisc as nettb's. It reads 7462: ("tb").
const Handle = 0x7462 << 16

func isOwn(root qdisc.Qdisc) bool { return root.Handle == Handle }

// withRoot runs work inside the device's namespace, with its root qdisc.
func withRoot(device netdev.Device, work func(root qdisc.Qdisc) error) error {
	err := device.Namespace.Do(func() error {
		root, err := qdisc.Get(device, netlink.HANDLE_ROOT)
		if err != nil {
			return err
		}
		return work(root)
	})
	if err != nil {
		return fmt.Errorf("qdisc of %s: %w", device.Attrs().Name, err)
	}
	return nil
}

// Drops returns how many packets the device's root qdisc has dropped, or 0 if it cannot be read.
func Drops(device netdev.Device) (drops int64) {
	_ = withRoot(device, func(root qdisc.Qdisc) error {
		drops = int64(root.Drops)
		return nil
	})
	return drops
}

// Remove deletes nettb's qdisc, if it is there and isUnwanted agrees, which brings the default one
// back. It returns how many waiting packets went with it.
func Remove(device netdev.Device, isUnwanted func() bool) (lost uint32, err error) {
	err = withRoot(device, func(root qdisc.Qdisc) error {
		if !isOwn(root) || !isUnwanted() {
			return nil
		}
		lost = root.Packets
		return removeRoot(device)
	})
	return lost, err
}

// RemoveForeign deletes a root qdisc that is not nettb's. It is only for a device that nettb owns.
func RemoveForeign(device netdev.Device) error {
	return withRoot(device, func(root qdisc.Qdisc) error {
		if kindOfRoot(root) != RootForeign {
			return nil
		}
		return qdisc.Remove(device, netlink.HANDLE_ROOT, root.Handle)
	})
}

func removeRoot(device netdev.Device) error { return qdisc.Remove(device, netlink.HANDLE_ROOT, Handle) }

// installRoot puts in a root qdisc of nettb's, in place of the default one or its own.
func installRoot(device netdev.Device, old qdisc.Qdisc, kind string, options *nl.RtAttr) (lost uint32, err error) {
	if isOwn(old) {
		if err := removeRoot(device); err != nil {
			return 0, err
		}
		lost = old.Packets
	}
	return lost, device.KeepingQueueLength(func() error {
		return qdisc.Put(device, qdisc.Create, netlink.HANDLE_ROOT, Handle, kind, options)
	})
}
