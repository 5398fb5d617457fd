package detour

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

// An earlier release let packets wait in an ifb that has the detour's name. This file is what it
// takes to report on one and to remove it.

// From linux/netfilter.h and linux/netfilter/nf_tables.h.
const (
	netdevEgress, inetIngress = 1, 5
	hookDevices               = 4
	deviceName, devicePrefix  = 1, 2
)

// FindIFB returns a detour's ifb. It fails with netdev.ErrNoDevice if there is none. Given the name
// of the detour's interface, it also finds one that was renamed.
func FindIFB(ns *netdev.Namespace, detour, source string) (netdev.Device, error) {
	device, err := ns.Device(detour)
	if err == nil && device.Type() == "ifb" || err != nil && !errors.Is(err, netdev.ErrNoDevice) {
		return device, err
	} else if source == "" {
		return device, netdev.ErrNoDevice
	}
	all, err := ns.Devices()
	if err != nil {
		return device, err
	}
	for _, device := range all {
		if device.Type() == "ifb" && device.Attrs().Alias == aliasFor(source) {
			return device, nil
		}
	}
	return device, netdev.ErrNoDevice
}

// RemoveIFB deletes what FindIFB finds. It returns how many waiting packets went with it.
func RemoveIFB(ns *netdev.Namespace, detour, source string) (lost uint32, err error) {
	return remove(FindIFB(ns, detour, source))
}

// InspectIFB is Inspect for a detour through an ifb.
func InspectIFB(redirect hook.Redirect) (report Report, err error) {
	source := redirect.Device
	report.Device = redirect.Name
	err = source.Namespace.Do(func() error {
		device, err := FindIFB(source.Namespace, redirect.Name, source.Attrs().Name)
		if errors.Is(err, netdev.ErrNoDevice) {
			report.Fault = fmt.Sprintf("its device %s is gone", report.Device)
			return nil
		} else if err != nil {
			return err
		}
		report.Device = device.Attrs().Name
		if err := report.check(redirect, []post{{device, netlink.HANDLE_MIN_EGRESS}}); report.Fault != "" || err != nil {
			return err
		}
		chain, err := skippedChain(source)
		if chain != "" {
			report.Harm = "an older nettb lets its packets wait in an ifb, so they bypass the nftables " + chain
		} else if err == nil {
			var bridge string
			if bridge, err = filteringBridge(source); bridge != "" {
				report.Harm = queue.Queueing{Obstacle: queue.BridgeFirewall, Interface: bridge}.Explained().Obstacle
			}
		}
		return err
	})
	return report, err
}

// skippedChain names a chain that the kernel skips for a packet from an ifb, if there is one: on the
// interface's ingress hook, or on any egress hook.
func skippedChain(source netdev.Device) (string, error) {
	for family, ingress := range map[uint8]uint32{unix.NFPROTO_NETDEV: unix.NF_NETDEV_INGRESS, unix.NFPROTO_INET: inetIngress} {
		chains, err := source.Namespace.Nftables(unix.NFT_MSG_GETCHAIN, family)
		if err != nil {
			return "", err
		}
		for _, chain := range chains {
			if isOnHook(chain, ingress) && isOnDevice(chain, source.Attrs().Name) || family == unix.NFPROTO_NETDEV && isOnHook(chain, netdevEgress) {
				return fmt.Sprintf("chain %s of table %s", policy.Quote(chain.Text(unix.NFTA_CHAIN_NAME)), policy.Quote(chain.Text(unix.NFTA_CHAIN_TABLE))), nil
			}
		}
	}
	return "", nil
}

func isOnHook(chain netdev.Attributes, number uint32) bool {
	found := chain.At(unix.NFTA_CHAIN_HOOK, unix.NFTA_HOOK_HOOKNUM)
	return len(found) > 0 && binary.BigEndian.Uint32(found[0]) == number
}

func isOnDevice(chain netdev.Attributes, device string) bool {
	const hook = unix.NFTA_CHAIN_HOOK
	return chain.Text(hook, unix.NFTA_HOOK_DEV) == device || slices.Contains(chain.Texts(hook, hookDevices, deviceName), device) ||
		slices.ContainsFunc(chain.Texts(hook, hookDevices, devicePrefix), func(prefix string) bool { return strings.HasPrefix(device, prefix) })
}
