package coverage

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// From the kernel's nf_tables.h.
const (
	flowtableName, flowtableHook, flowtableFlags = 2, 3, 7
	hookDevices, deviceName, devicePrefix        = 3, 1, 2
	flagHardware                                 = 1
)

// A flowtable is nftables' shortcut for established connections. It takes a packet from one of its
// devices, after that device's hook, and can send it straight to another.
type flowtable struct {
	name              string
	devices, prefixes []string
	isHardware        bool
}

func (f flowtable) has(device string) bool {
	return slices.Contains(f.devices, device) ||
		slices.ContainsFunc(f.prefixes, func(prefix string) bool { return strings.HasPrefix(device, prefix) })
}

func flowtableGaps(device netdev.Device) (gaps []string, err error) {
	// Only a real device has hardware that can take over.
	isReal := device.Type() == "device" || device.Type() == "dsa"
	if !isReal && !isStacked(device) || device.IsLoopback() {
		return nil, nil
	}
	tables, err := listFlowtables(device.Namespace)
	if len(tables) == 0 {
		return nil, err
	}
	all, err := device.Namespace.Devices()
	name, lower := device.Attrs().Name, below(device, all)
	for _, table := range tables {
		if table.isHardware && table.has(name) {
			gaps = append(gaps, fmt.Sprintf(
				"connections that the nftables flowtable %q hands to hardware are not limited; remove its `flags offload`", table.name))
		}
		if ports := slices.DeleteFunc(slices.Clone(lower), func(port string) bool { return !table.has(port) }); len(ports) > 0 {
			gaps = append(gaps, fmt.Sprintf(
				"connections that the nftables flowtable %q forwards can skip %s, and are then not limited; limit the interfaces below it%s for those",
				table.name, name, listed(ports)))
		}
	}
	return gaps, err
}

// isStacked reports whether a flowtable can step over the device. For tunnels only recent kernels can.
func isStacked(device netdev.Device) bool {
	return slices.Contains([]string{"bridge", "vlan", "ppp", "ipip", "ip6tnl"}, device.Type())
}

// below names the interfaces that a stacked device is built on, at any depth.
func below(upper netdev.Device, all []netdev.Device) (names []string) {
	for _, device := range all {
		var isBelow bool
		switch attrs := device.Attrs(); upper.Type() {
		case "bridge":
			isBelow = attrs.MasterIndex == upper.Attrs().Index
		case "vlan":
			isBelow = attrs.Index == upper.Attrs().ParentIndex && upper.Attrs().NetNsID < 0
		case "ppp", "ipip", "ip6tnl": // netlink does not tell which interface carries these
			isBelow = device.IsEthernet()
		}
		if isBelow {
			names = append(append(names, device.Attrs().Name), below(device, all)...)
		}
	}
	return names
}

func listFlowtables(ns *netdev.Namespace) (tables []flowtable, err error) {
	objects, err := ns.Nftables(unix.NFT_MSG_GETFLOWTABLE, unix.NFPROTO_UNSPEC)
	if err != nil {
		return nil, fmt.Errorf("list nftables' flowtables: %w", err)
	}
	for _, object := range objects {
		table := flowtable{
			name:    object.Text(flowtableName),
			devices: object.Texts(flowtableHook, hookDevices, deviceName), prefixes: object.Texts(flowtableHook, hookDevices, devicePrefix),
		}
		for _, flags := range object.At(flowtableFlags) {
			table.isHardware = binary.BigEndian.Uint32(flags)&flagHardware != 0
		}
		tables = append(tables, table)
	}
	return tables, nil
}
