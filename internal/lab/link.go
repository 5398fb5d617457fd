package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// End is one end of a veth pair. To send traffic over an interface made by
// someone else, fill in Namespace and an address; raw frames need the rest.
type End struct {
	*Namespace
	Name       string
	Index      int
	MAC        net.HardwareAddr
	IPv4, IPv6 netip.Addr
	Peer       *End
}

// Options describes veth pairs. The zero value is an ordinary link with one queue.
type Options struct {
	// Queues is the number of transmit and receive queues.
	Queues int
	// Silent links send nothing of their own (no ARP, neighbour discovery,
	// router solicitation or MLD), so counters can be compared exactly.
	Silent bool
}

// Connect joins two namespaces with a veth pair that is ready for traffic. Its
// ends are hosts 1 and 2 of 10.0.SUBNET.0/24 and fd00:0:0:SUBNET::/64.
func Connect(a *Namespace, aName string, b *Namespace, bName string, subnet byte, options Options) (*End, *End, error) {
	first, second := newEnd(a, aName, subnet, 1), newEnd(b, bName, subnet, 2)
	first.Peer, second.Peer = second, first

	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = aName, first.MAC
	attrs.NumTxQueues, attrs.NumRxQueues = max(options.Queues, 1), max(options.Queues, 1)
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = bName, second.MAC, netlink.NsFd(b.FD())
	if err := a.Netlink.LinkAdd(veth); err != nil {
		return nil, nil, fmt.Errorf("add veth %s: %w", aName, err)
	}
	for _, step := range []func(*End, Options) error{(*End).bringUp, (*End).configure} {
		for _, end := range []*End{first, second} {
			if err := step(end, options); err != nil {
				return nil, nil, fmt.Errorf("set up %s: %w", end.Name, err)
			}
		}
	}
	return first, second, nil
}

func newEnd(ns *Namespace, name string, subnet, host byte) *End {
	return &End{
		Namespace: ns,
		Name:      name,
		MAC:       net.HardwareAddr{2, 0, 0, 0, subnet, host},
		IPv4:      netip.AddrFrom4([4]byte{10, 0, subnet, host}),
		IPv6:      netip.AddrFrom16([16]byte{0: 0xfd, 7: subnet, 15: host}),
	}
}

// Link identifies the interface in calls to Netlink; only its name and index are filled in.
func (e *End) Link() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: e.Name, Index: e.Index}}
}

// Addr is the end's address in one family.
func (e *End) Addr(ipv6 bool) netip.Addr {
	if ipv6 {
		return e.IPv6
	}
	return e.IPv4
}

func (e *End) bringUp(options Options) error {
	link, err := e.Netlink.LinkByName(e.Name)
	if err != nil {
		return err
	}
	e.Index = link.Attrs().Index
	conf := "net/ipv6/conf/" + e.Name
	err = e.Sysctl(conf+"/accept_dad", "0")
	if options.Silent {
		// Without ARP and multicast the interface joins no group that MLD would report.
		err = errors.Join(err,
			e.Sysctl(conf+"/addr_gen_mode", "1"),
			e.Sysctl(conf+"/router_solicitations", "0"),
			e.Netlink.LinkSetARPOff(link),
			e.Netlink.LinkSetMulticastOff(link))
	}
	return errors.Join(err, e.Netlink.LinkSetUp(link))
}

func (e *End) configure(options Options) error {
	err := errors.Join(e.awaitCarrier(), e.AddAddress(netip.PrefixFrom(e.IPv4, 24)), e.AddAddress(netip.PrefixFrom(e.IPv6, 64)))
	if options.Silent {
		err = errors.Join(err, e.AddNeighbour(e.Peer.IPv4), e.AddNeighbour(e.Peer.IPv6))
	}
	return err
}

func (e *End) awaitCarrier() error {
	return await("carrier", func() bool {
		link, err := e.Netlink.LinkByIndex(e.Index)
		return err == nil && link.Attrs().OperState == netlink.OperUp
	})
}

// Rename takes the interface down for a moment, in which it loses its routes and its IPv6 addresses.
func (e *End) Rename(name string) error {
	e.Name = name
	return errors.Join(e.Netlink.LinkSetDown(e.Link()), e.Netlink.LinkSetName(e.Link(), name), e.Netlink.LinkSetUp(e.Link()),
		e.awaitCarrier(), e.Peer.awaitCarrier(), e.AddNeighbour(e.Peer.IPv4))
}

// AddAddress gives the interface one more address, usable at once. On a silent
// link the peer needs AddNeighbour to reach it.
func (e *End) AddAddress(prefix netip.Prefix) error {
	ip := prefix.Addr().AsSlice()
	network := &net.IPNet{IP: ip, Mask: net.CIDRMask(prefix.Bits(), 8*len(ip))}
	if err := e.Netlink.AddrAdd(e.Link(), &netlink.Addr{IPNet: network}); err != nil {
		return fmt.Errorf("add address %s: %w", prefix, err)
	}
	return await("address "+prefix.String(), func() bool {
		routes, err := e.Netlink.RouteGet(ip)
		return err == nil && routes[0].Type == unix.RTN_LOCAL
	})
}

// AddNeighbour records for good that addr is at the other end of the link.
func (e *End) AddNeighbour(addr netip.Addr) error {
	return e.Netlink.NeighSet(&netlink.Neigh{
		LinkIndex: e.Index, State: netlink.NUD_PERMANENT, IP: addr.AsSlice(), HardwareAddr: e.Peer.MAC,
	})
}

// RouteViaPeer makes the other end the default gateway of both families.
func (e *End) RouteViaPeer() error {
	return errors.Join(
		e.Netlink.RouteAdd(&netlink.Route{LinkIndex: e.Index, Gw: e.Peer.IPv4.AsSlice()}),
		e.Netlink.RouteAdd(&netlink.Route{LinkIndex: e.Index, Gw: e.Peer.IPv6.AsSlice()}))
}

// await polls for something that the kernel finishes in the background.
func await(what string, ready func() bool) error {
	for deadline := time.Now().Add(30 * time.Second); !ready(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("wait for %s: timed out", what)
		}
	}
	return nil
}
