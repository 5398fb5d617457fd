package ifb

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
)

// From linux/netfilter.h and linux/netfilter/nf_tables.h.
const (
	inetIngress  = 5
	hookDevices  = 4
	devicePrefix = 2
)

// ingressChain names an nftables chain on the interface's ingress hook, if there is one. Such a chain
// runs after the redirect, and the kernel skips it for packets that come back from an ifb.
func ingressChain(source netdev.Device) (queue.Chain, error) {
	for _, place := range []struct {
		family uint8
		hook   uint32
	}{{unix.NFPROTO_NETDEV, unix.NF_NETDEV_INGRESS}, {unix.NFPROTO_INET, inetIngress}} {
		chains, err := listChains(place.family)
		if err != nil {
			return queue.Chain{}, err
		}
		for _, message := range chains {
			chain := attributesOf(message[nl.SizeofNfgenmsg:])
			if isOnHook(chain[unix.NFTA_CHAIN_HOOK], place.hook, source.Attrs().Name) {
				return queue.Chain{
					Table: unix.ByteSliceToString(chain[unix.NFTA_CHAIN_TABLE]), Name: unix.ByteSliceToString(chain[unix.NFTA_CHAIN_NAME]),
				}, nil
			}
		}
	}
	return queue.Chain{}, nil
}

func listChains(family uint8) ([][]byte, error) {
	chains, err := netdev.Dump(func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP)
		request.AddData(&nl.Nfgenmsg{NfgenFamily: family})
		return request.Execute(unix.NETLINK_NETFILTER, 0)
	})
	if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) { // the kernel has no nftables
		return nil, nil
	}
	return chains, err
}

func isOnHook(nested []byte, number uint32, device string) bool {
	hook := attributesOf(nested)
	if found := hook[unix.NFTA_HOOK_HOOKNUM]; len(found) != 4 || binary.BigEndian.Uint32(found) != number {
		return false
	}
	names, _ := nl.ParseRouteAttr(hook[hookDevices])
	for _, name := range names {
		if text := unix.ByteSliceToString(name.Value); text == device || name.Attr.Type == devicePrefix && strings.HasPrefix(device, text) {
			return true
		}
	}
	return unix.ByteSliceToString(hook[unix.NFTA_HOOK_DEV]) == device
}

func attributesOf(data []byte) map[uint16][]byte {
	list, _ := nl.ParseRouteAttr(data)
	values := map[uint16][]byte{}
	for _, attribute := range list {
		values[attribute.Attr.Type&nl.NLA_TYPE_MASK] = attribute.Value
	}
	return values
}
