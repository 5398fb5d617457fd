// Package coverage says which of an interface's traffic does not pass its hooks, and where to limit
// that traffic instead. It asks the kernel each time, as ports and flowtables come and go.
package coverage

import (
	"fmt"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/policy"
)

// Hook is where a limit's program runs.
type Hook struct {
	Device netdev.Device
	Side   policy.Direction
	// HasQueue is set if the limit gives the device a qdisc.
	HasQueue bool
}

// Blindness says why no traffic passes the hook and which interface to use, or nothing.
func (h Hook) Blindness() (string, error) {
	name := h.Device.Attrs().Name
	switch link := h.Device.Link.(type) {
	case *netlink.IPVlan:
		if link.Mode == netlink.IPVLAN_MODE_L3S && h.Side == policy.Ingress {
			return fmt.Sprintf("what arrives for %s, an ipvlan in mode l3s, does not pass it; limit its parent%s with a --dst rule",
				name, parentOf(h.Device)), nil
		}
	case *netlink.Vrf:
		if isDetoured, err := h.takesVRFTraffic(); isDetoured || err != nil {
			return "", err
		}
		members, err := portsOf(h.Device)
		return fmt.Sprintf("%s is a VRF, and this traffic does not pass it; limit its members%s instead", name, listed(members)), err
	}
	return "", nil
}

// takesVRFTraffic reports whether a VRF sends the machine's own packets through the hook, which it
// does only if it has a qdisc.
func (h Hook) takesVRFTraffic() (takes bool, err error) {
	if h.Side == policy.Ingress || h.HasQueue {
		return h.Side == policy.Egress, nil
	}
	err = h.Device.Namespace.Do(func() error {
		root, err := qdisc.Get(h.Device, netlink.HANDLE_ROOT)
		takes = !root.IsDefault()
		return err
	})
	return takes, err
}

// Gaps describes each kind of traffic that gets around the hook.
func (h Hook) Gaps() (gaps []string, err error) {
	attrs := h.Device.Attrs()
	switch h.Device.Type() {
	case "bridge", "vrf":
		if gaps, err = h.portGaps(); err != nil {
			return nil, err
		}
	case "openvswitch":
		gaps = append(gaps, fmt.Sprintf("what Open vSwitch forwards between other ports does not pass %s; limit those ports for that", attrs.Name))
	}
	if h.Side == policy.Ingress && attrs.Xdp != nil && attrs.Xdp.Attached {
		gaps = append(gaps, fmt.Sprintf("an XDP program runs first on %s, and packets that it redirects or sends back are not limited", attrs.Name))
	}
	if h.Device.IsSwitchPort() {
		gaps = append(gaps, fmt.Sprintf("%s is a port of a hardware switch, and what that forwards by itself is not limited", attrs.Name))
	}
	if len(attrs.Vfs) > 0 {
		gaps = append(gaps, fmt.Sprintf("the virtual functions of %s share its link and do not pass it; limit each where it is used", attrs.Name))
	}
	shortcuts, err := flowtableGaps(h.Device)
	return append(gaps, shortcuts...), err
}

func (h Hook) portGaps() ([]string, error) {
	name := h.Device.Attrs().Name
	ports, err := portsOf(h.Device)
	switch {
	case err != nil:
		return nil, err
	case h.Device.Type() == "vrf":
		return []string{fmt.Sprintf("what %s forwards, and multicast, is not limited; limit its members%s for that", name, listed(ports))}, nil
	case len(ports) > 1:
		return []string{fmt.Sprintf("what %s switches from port to port is not limited; limit its ports%s for that", name, listed(ports))}, nil
	}
	return nil, nil
}

// Stack lists the interfaces that the hook's traffic may pass too: those that the device is built on,
// and the bond or the bridge that it is a port of.
func (h Hook) Stack() (stack []netdev.Device) {
	for _, next := range []func(netdev.Device) int{netdev.Device.Lower, func(d netdev.Device) int { return d.Attrs().MasterIndex }} {
		for device := h.Device; next(device) != 0; stack = append(stack, device) {
			var err error
			if device, err = device.Namespace.DeviceAt(next(device)); err != nil {
				break // it has just gone
			}
		}
	}
	return stack
}

// Tunnels describes the interfaces of a container that its limit leaves out, and whose traffic does
// not pass the others either: tunnels with no Ethernet header whose outer end is in another namespace.
func Tunnels(ns *netdev.Namespace) (gaps []string, err error) {
	devices, err := ns.Devices()
	for _, device := range devices {
		if !device.IsEthernet() && device.Attrs().NetNsID >= 0 {
			gap := fmt.Sprintf("its tunnel %s leaves from another namespace and is not limited", device.Attrs().Name)
			if target, hasName := ns.TargetFor(device.Attrs().Name); hasName {
				gap += "; limit it as " + target.String()
			}
			gaps = append(gaps, gap)
		}
	}
	return gaps, err
}

// portsOf names the interfaces that have the device as their master.
func portsOf(master netdev.Device) (names []string, err error) {
	devices, err := master.Namespace.Devices()
	for _, device := range devices {
		if device.Attrs().MasterIndex == master.Attrs().Index {
			names = append(names, device.Attrs().Name)
		}
	}
	return names, err
}

// parentOf names the interface that the device is built on, if that is in the same namespace.
func parentOf(device netdev.Device) string {
	if device.Attrs().NetNsID < 0 {
		if parent, err := device.Namespace.DeviceAt(device.Attrs().ParentIndex); err == nil {
			return listed([]string{parent.Attrs().Name})
		}
	}
	return ""
}

// listed puts names in brackets, to follow a noun. A bridge can have hundreds of ports.
func listed(names []string) string {
	const most = 8
	if len(names) == 0 {
		return ""
	} else if len(names) > most {
		return fmt.Sprintf(" (%s and %d more)", strings.Join(names[:most], ", "), len(names)-most)
	}
	return " (" + strings.Join(names, ", ") + ")"
}
