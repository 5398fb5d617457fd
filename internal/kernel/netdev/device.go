package netdev

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"

	"github.com/vishvananda/netlink"
)

const dumpAttempts = 10

// DetourPrefix starts the name of each device that nettb makes for arriving packets to wait in.
const DetourPrefix = "nettb-"

var detourName = regexp.MustCompile("^" + DetourPrefix + "[0-9a-f]{8}")

// ErrNoDevice means that the namespace has no such interface.
var ErrNoDevice = errors.New("no such interface")

// Address identifies an interface for as long as it stays in its namespace, whatever its name.
type Address struct {
	Namespace NamespaceID `json:"namespace"`
	Index     int         `json:"index"`
}

// Key is a short form of the address that is fit for a file name.
func (a Address) Key() string { return fmt.Sprintf("%d-%d", a.Namespace.Cookie, a.Index) }

// Device is an interface and the open namespace that it is in.
type Device struct {
	netlink.Link
	Namespace *Namespace
}

// Address returns what to store to find the device again.
func (d Device) Address() Address { return Address{d.Namespace.NamespaceID, d.Attrs().Index} }

// IsLoopback reports whether the device is its namespace's loopback.
func (d Device) IsLoopback() bool { return d.Attrs().Flags&net.FlagLoopback != 0 }

// IsDetour reports whether nettb made the device, for a limit's arriving packets to go through.
func (d Device) IsDetour() bool {
	return (d.Type() == "veth" || d.Type() == "ifb") &&
		(detourName.MatchString(d.Attrs().Name) || slices.ContainsFunc(d.Attrs().AltNames, detourName.MatchString))
}

// IsSwitchPort reports whether the device is a bridge's port for which hardware may forward.
func (d Device) IsSwitchPort() bool {
	// A bond's or a VRF's member has Slave set, and a bridge's port does not.
	attrs := d.Attrs()
	return (attrs.PhysSwitchID != 0 || d.Type() == "dsa") && attrs.MasterIndex != 0 && attrs.Slave == nil
}

// Lower is the index of the interface that a VLAN, a macvlan or an ipvlan is built on. It is 0 for
// any other device, and if that interface is in another namespace.
func (d Device) Lower() int {
	if !slices.Contains([]string{"vlan", "macvlan", "ipvlan"}, d.Type()) || d.Attrs().NetNsID >= 0 {
		return 0
	}
	return d.Attrs().ParentIndex
}

// IsBridged reports whether the device is a bridge's port, itself or through a bond.
func (d Device) IsBridged() bool {
	if d.Attrs().MasterIndex == 0 {
		return false
	}
	master, err := d.Namespace.DeviceAt(d.Attrs().MasterIndex)
	return err == nil && (master.Type() == "bridge" || master.Type() == "openvswitch" || master.IsBridged())
}

// IsEthernet reports whether the device's packets start with an Ethernet header.
func (d Device) IsEthernet() bool { return d.Attrs().EncapType == "ether" || d.IsLoopback() }

// IsInsideIPsec reports whether the device carries what IPsec encrypts and has decrypted.
func (d Device) IsInsideIPsec() bool {
	return slices.Contains([]string{"xfrm", "vti", "vti6"}, d.Type())
}

// Dump repeats a netlink dump until no change interrupts it.
func Dump[T any](dump func() (T, error)) (result T, err error) {
	for range dumpAttempts {
		if result, err = dump(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return result, err
}

// Device finds an interface by name.
func (ns *Namespace) Device(name string) (Device, error) {
	return ns.device(func() (netlink.Link, error) { return netlink.LinkByName(name) })
}

// DeviceAt finds an interface by index.
func (ns *Namespace) DeviceAt(index int) (Device, error) {
	return ns.device(func() (netlink.Link, error) { return netlink.LinkByIndex(index) })
}

func (ns *Namespace) device(get func() (netlink.Link, error)) (Device, error) {
	device := Device{Namespace: ns}
	err := ns.Do(func() (err error) {
		device.Link, err = Dump(get)
		return err
	})
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		err = ErrNoDevice
	}
	return device, err
}

// Devices lists the namespace's interfaces, but for its loopback and the devices of nettb's detours.
func (ns *Namespace) Devices() (devices []Device, err error) {
	err = ns.Do(func() error {
		links, err := Dump(netlink.LinkList)
		for _, link := range links {
			if device := (Device{link, ns}); !device.IsLoopback() && !device.IsDetour() {
				devices = append(devices, device)
			}
		}
		return err
	})
	return devices, err
}

// Device finds the interface at an address. It fails with ErrUnreachable or ErrNoDevice.
func (f *Finder) Device(address Address) (Device, error) {
	ns, err := f.Find(address.Namespace)
	if err != nil {
		return Device{}, err
	}
	return ns.DeviceAt(address.Index)
}

// KeepingQueueLength runs work, which makes a qdisc, inside the device's namespace. The kernel
// then gives a device with no transmit queue one of 1,000 packets for good, which this undoes.
func (d Device) KeepingQueueLength(work func() error) error {
	return d.Namespace.Do(func() error {
		err := work()
		if d.Attrs().TxQLen == 0 {
			return errors.Join(err, netlink.LinkSetTxQLen(d.Link, 0))
		}
		return err
	})
}
