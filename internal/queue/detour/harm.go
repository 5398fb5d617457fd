package detour

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/features"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
)

// harmAt says what the interface's packets would lose on a detour, if anything: a veth strips all
// that the kernel keeps beside a packet, but for its mark. It must run inside the interface's namespace.
func harmAt(source netdev.Device) (queue.Queueing, error) {
	queueing := queue.Queueing{Interface: source.Attrs().Name}
	switch {
	case source.IsLoopback():
		queueing.Obstacle = queue.Loopback
	case source.Type() == "xfrm":
		queueing.Obstacle = queue.Decrypted
	case isExternalTunnel(source.Link):
		queueing.Obstacle = queue.ExternalTunnel
	case source.IsSwitchPort():
		queueing.Obstacle = queue.SwitchPort
	default:
		bridge, err := filteringBridge(source)
		if bridge == "" || err != nil {
			return queue.Queueing{}, err
		}
		queueing = queue.Queueing{Obstacle: queue.BridgeFirewall, Interface: bridge}
	}
	return queueing, nil
}

// isExternalTunnel reports whether the tunnel hands on each packet's outer addresses and key beside it.
func isExternalTunnel(link netlink.Link) bool {
	switch tunnel := link.(type) {
	case *netlink.Vxlan:
		return tunnel.FlowBased
	case *netlink.Geneve:
		return tunnel.FlowBased
	case *netlink.Gretap:
		return tunnel.FlowBased
	case *netlink.Gretun:
		return tunnel.FlowBased
	case *netlink.Iptun:
		return tunnel.FlowBased
	case *netlink.Ip6tnl:
		return tunnel.FlowBased
	}
	return false
}

// filteringBridge names the bridge that the interface is, or is built on, if br_netfilter takes its
// packets through connection tracking. That happens before the hook. A redirect makes a packet forget
// its connection and its port, so NAT would go wrong, and rules that match the port would miss it.
func filteringBridge(device netdev.Device) (name string, err error) {
	bridge, isTagged, err := bridgeBelow(device)
	if bridge == nil {
		return "", err
	}
	if isTagged {
		if filtersTagged, err := isBridgeSettingOn("filter-vlan-tagged"); !filtersTagged || err != nil {
			return "", ignoreAbsent(err)
		}
	}
	if filters, err := callsIPFirewall(*bridge); !filters || err != nil {
		return "", err
	}
	return bridge.Attrs().Name, nil
}

// bridgeBelow returns the bridge that the interface is or is built on, if any, and whether a VLAN lies between them.
func bridgeBelow(device netdev.Device) (bridge *netdev.Device, isTagged bool, err error) {
	for device.Type() != "bridge" {
		if device.Lower() == 0 {
			return nil, false, nil
		}
		isTagged = isTagged || device.Type() == "vlan"
		if device, err = device.Namespace.DeviceAt(device.Lower()); err != nil {
			return nil, false, err
		}
	}
	return &device, isTagged, nil
}

// bridgeFirewallFlag finds the bit of an sk_buff that br_netfilter sets. That can be turned on at
// any time, so the detour leaves out the packets that have it. The mask is 0 if the interfaces
// are on no bridge, or the kernel does not let a program read the bit.
func bridgeFirewallFlag(sources []netdev.Device) (offset, mask uint32) {
	isOnBridge := slices.ContainsFunc(sources, func(source netdev.Device) bool {
		bridge, _, _ := bridgeBelow(source) // a survey has just found it
		return bridge != nil
	})
	if !isOnBridge || features.HaveProgramHelper(ebpf.SchedCLS, asm.FnProbeReadKernel) != nil {
		return 0, 0
	}
	var packet *btf.Struct
	var extensions *btf.Enum
	types, err := btf.LoadKernelSpec()
	if err != nil || types.TypeByName("sk_buff", &packet) != nil || types.TypeByName("skb_ext_id", &extensions) != nil {
		return 0, 0
	}
	field := slices.IndexFunc(packet.Members, func(member btf.Member) bool { return member.Name == "active_extensions" })
	bit := slices.IndexFunc(extensions.Values, func(value btf.EnumValue) bool { return value.Name == "SKB_EXT_BRIDGE_NF" })
	if field < 0 || bit < 0 {
		return 0, 0
	}
	return packet.Members[field].Offset.Bytes(), 1 << extensions.Values[bit].Value
}

// callsIPFirewall reports whether br_netfilter is on for the whole namespace, or for this bridge.
func callsIPFirewall(bridge netdev.Device) (bool, error) {
	for _, setting := range []string{"call-iptables", "call-ip6tables"} {
		if isOn, err := isBridgeSettingOn(setting); isOn || err != nil {
			return isOn, ignoreAbsent(err)
		}
	}
	attributes, err := bridge.Attributes()
	own := slices.Concat(
		attributes.At(unix.IFLA_LINKINFO, nl.IFLA_INFO_DATA, nl.IFLA_BR_NF_CALL_IPTABLES),
		attributes.At(unix.IFLA_LINKINFO, nl.IFLA_INFO_DATA, nl.IFLA_BR_NF_CALL_IP6TABLES))
	return slices.ContainsFunc(own, func(flag []byte) bool { return flag[0] != 0 }), err
}

// isBridgeSettingOn fails with os.ErrNotExist unless br_netfilter is loaded.
func isBridgeSettingOn(name string) (bool, error) {
	value, err := os.ReadFile("/proc/sys/net/bridge/bridge-nf-" + name)
	return err == nil && strings.TrimSpace(string(value)) != "0", err
}

func ignoreAbsent(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}
