package netdev

import (
	"slices"

	"github.com/vishvananda/netlink"
)

// Uplinks lists the interfaces by which traffic leaves a container's namespace. What the container
// has built on top of them, such as a tunnel or a bridge with its ports, would count twice.
func (f *Finder) Uplinks(ns *Namespace) ([]Device, error) {
	devices, err := ns.Devices()
	devices = slices.DeleteFunc(devices, func(d Device) bool {
		switch {
		case !d.IsEthernet():
			return true
		case d.Type() == "device": // a real card, which a bond may hold
			return false
		case d.Attrs().MasterIndex != 0:
			return !d.leadsTo(f.Own)
		}
		return d.Attrs().NetNsID < 0 && !isTap(d)
	})
	// A tap is the way out of a rootless container. Beside a link to the host it leads to a VPN or a
	// virtual machine inside, whose traffic crosses that link as well.
	if slices.ContainsFunc(devices, isTap) && slices.ContainsFunc(devices, func(d Device) bool { return d.leadsTo(f.Own) }) {
		devices = slices.DeleteFunc(devices, isTap)
	}
	return devices, err
}

func isTap(d Device) bool { return d.Type() == "tuntap" }

// OuterEnd returns the other end of a veth that leads out of its namespace.
func (f *Finder) OuterEnd(inner Device) (Device, bool) {
	if inner.Type() != "veth" || inner.Attrs().NetNsID < 0 {
		return Device{}, false
	}
	outer := f.Own
	if !inner.leadsTo(outer) {
		if outer = f.search(inner.leadsTo); outer == nil {
			return Device{}, false
		}
	}
	end, err := outer.DeviceAt(inner.Attrs().ParentIndex)
	return end, err == nil
}

func (f *Finder) search(isWanted func(*Namespace) bool) *Namespace {
	for _, path := range f.inSight() {
		if ns, err := f.Open(path); err == nil && isWanted(ns) {
			return ns
		}
	}
	return nil
}

// leadsTo reports whether the device's peer or parent is in the other namespace.
func (d Device) leadsTo(other *Namespace) bool {
	var id int
	err := d.Namespace.Do(func() (err error) {
		id, err = netlink.GetNetNsIdByFd(int(other.file.Fd()))
		return err
	})
	return err == nil && id >= 0 && id == d.Attrs().NetNsID
}
