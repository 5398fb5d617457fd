package ifb

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
)

// From linux/netfilter.h and linux/netfilter/nf_tables.h.
const (
	inetIngress              = 5
	hookDevices              = 4
	deviceName, devicePrefix = 1, 2
)

// firewallObstacle says how the detour through an ifb would harm the firewall, if it would. It must
// run inside the interface's namespace.
func firewallObstacle(source netdev.Device) (queue.Site, error) {
	if chain, err := ingressChain(source); chain != (queue.Chain{}) || err != nil {
		return queue.Site{Obstacle: queue.Firewall, Chain: chain}, err
	}
	if bridge, err := filteringBridge(source); bridge != "" || err != nil {
		return queue.Site{Obstacle: queue.BridgeFirewall, Interface: bridge}, err
	}
	return queue.Site{}, nil
}

// ingressChain names an nftables chain on the interface's ingress hook, if there is one. Such a chain
// runs after the redirect, and the kernel skips it for packets that come back from an ifb.
func ingressChain(source netdev.Device) (queue.Chain, error) {
	for _, place := range []struct {
		family uint8
		hook   uint32
	}{{unix.NFPROTO_NETDEV, unix.NF_NETDEV_INGRESS}, {unix.NFPROTO_INET, inetIngress}} {
		chains, err := source.Namespace.Nftables(unix.NFT_MSG_GETCHAIN, place.family)
		if err != nil {
			return queue.Chain{}, err
		}
		for _, chain := range chains {
			if isOnHook(chain, place.hook, source.Attrs().Name) {
				return queue.Chain{Table: chain.Text(unix.NFTA_CHAIN_TABLE), Name: chain.Text(unix.NFTA_CHAIN_NAME)}, nil
			}
		}
	}
	return queue.Chain{}, nil
}

func isOnHook(chain netdev.Attributes, number uint32, device string) bool {
	const hook = unix.NFTA_CHAIN_HOOK
	if found := chain.At(hook, unix.NFTA_HOOK_HOOKNUM); len(found) == 0 || binary.BigEndian.Uint32(found[0]) != number {
		return false
	}
	return chain.Text(hook, unix.NFTA_HOOK_DEV) == device || slices.Contains(chain.Texts(hook, hookDevices, deviceName), device) ||
		slices.ContainsFunc(chain.Texts(hook, hookDevices, devicePrefix), func(prefix string) bool { return strings.HasPrefix(device, prefix) })
}

// filteringBridge names the bridge that the interface is, or is built on, if br_netfilter takes its
// packets through connection tracking. That happens before the hook, and not again. A redirect makes a
// packet forget its connection, so it would miss NAT, and a stateful firewall would drop it.
func filteringBridge(device netdev.Device) (name string, err error) {
	switch device.Type() {
	case "bridge":
		if filters, err := callsIPFirewall(device); !filters || err != nil {
			return "", err
		}
		return device.Attrs().Name, nil
	case "vlan":
		if filtersTagged, err := isBridgeSettingOn("filter-vlan-tagged"); !filtersTagged || err != nil {
			return "", ignoreAbsent(err)
		}
	case "macvlan", "ipvlan":
	default:
		return "", nil
	}
	if device.Attrs().NetNsID >= 0 { // its parent is in another namespace, with another firewall
		return "", nil
	}
	parent, err := device.Namespace.DeviceAt(device.Attrs().ParentIndex)
	if err != nil {
		return "", err
	}
	return filteringBridge(parent)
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
