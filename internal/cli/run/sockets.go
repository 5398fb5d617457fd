package run

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/process"
	"github.com/nettb/nettb/policy"
)

// mostSocketRules leaves room in a limit for other runs.
const mostSocketRules = policy.MaxRules / 4

// oldSockets are those that a process had before it got a home. A socket stays in the cgroup that it was made
// in, and so do the connections that it accepts, so these are matched by their addresses and ports.
type oldSockets struct {
	// inodes has each one, and whether a stranger listens on its port too.
	inodes map[uint64]bool
	// isBehind is set when a process has got a home, and its sockets are not noted yet.
	isBehind bool
	matches  []socketMatch
}

// A socketMatch is the sockets that differ only in their local port. With no remote end, they listen.
type socketMatch struct {
	proto  policy.Proto
	local  netip.Addr
	remote netip.AddrPort
	ports  []policy.PortRange
}

func (m socketMatch) equal(other socketMatch) bool {
	return m.compare(other) == 0 && slices.Equal(m.ports, other.ports)
}

func (m socketMatch) compare(other socketMatch) int {
	return cmp.Or(m.remote.Compare(other.remote), m.local.Compare(other.local), cmp.Compare(m.proto, other.proto))
}

func (m socketMatch) at(direction policy.Direction) policy.Match {
	only := func(address netip.Addr) []netip.Prefix {
		return []netip.Prefix{netip.PrefixFrom(address, address.BitLen())}
	}
	match := policy.Match{Proto: []policy.Proto{m.proto}, Src: only(m.local), Sport: m.ports}
	if m.remote.IsValid() {
		match.Dst, match.Dport = only(m.remote.Addr()), []policy.PortRange{{First: m.remote.Port(), Last: m.remote.Port()}}
	}
	if direction == policy.Ingress {
		match.Src, match.Dst, match.Sport, match.Dport = match.Dst, match.Src, match.Dport, match.Sport
	}
	return match
}

// followSockets gives the old sockets their rules, and drops the rule of one that has closed, as its port may
// go to another program.
func (k *keeper) followSockets() error {
	old := &k.old
	if !old.isBehind && len(old.inodes) == 0 && len(old.matches) == 0 {
		return nil
	}
	members := k.family.members()
	held := process.SocketInodes(members...)
	all, err := process.AllSockets()
	addresses, unread := netdev.Dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	if err = errors.Join(err, unread); err != nil {
		return fmt.Errorf("list the open sockets: %w", err)
	}
	if old.isBehind {
		old.inodes, old.isBehind = sharedListeners(held, all, members), false
	}
	maps.DeleteFunc(old.inodes, func(inode uint64, _ bool) bool { return !held[inode] })
	matches := matchesOf(old.inNeedOfRules(slices.DeleteFunc(all, func(s process.Socket) bool { return !held[s.Inode] })), addresses)
	if len(matches) > mostSocketRules {
		matches = matches[:mostSocketRules]
		k.say(fmt.Sprintf("of the connections that were open, only those to %d peers are limited", mostSocketRules))
	}
	if slices.EqualFunc(matches, old.matches, socketMatch.equal) {
		return nil
	}
	old.matches, k.isStale = matches, true
	return k.takeUpInterfacesOf(matches, addresses)
}

type listenedPort struct {
	proto policy.Proto
	port  uint16
}

func portOf(s process.Socket) listenedPort { return listenedPort{s.Proto, s.Local.Port()} }

// sharedListeners says of each held socket whether a stranger listens on its port.
func sharedListeners(held map[uint64]bool, all []process.Socket, members []int) map[uint64]bool {
	var strangers []int
	procs, _ := procfs.AllProcs()
	for _, proc := range procs {
		if !slices.Contains(members, proc.PID) {
			strangers = append(strangers, proc.PID)
		}
	}
	theirs, isShared, inodes := process.SocketInodes(strangers...), map[listenedPort]bool{}, map[uint64]bool{}
	for _, s := range all {
		isShared[portOf(s)] = isShared[portOf(s)] || !s.Remote.IsValid() && theirs[s.Inode]
	}
	for inode := range held {
		inodes[inode] = false
	}
	for _, s := range all {
		if held[s.Inode] {
			inodes[s.Inode] = isShared[portOf(s)]
		}
	}
	return inodes
}

// inNeedOfRules chooses among the family's sockets. A port that it has to itself covers all that it accepts.
func (old *oldSockets) inNeedOfRules(held []process.Socket) []process.Socket {
	isShared := map[listenedPort]bool{}
	for _, s := range held {
		if shared, isOld := old.inodes[s.Inode]; isOld && !s.Remote.IsValid() {
			isShared[portOf(s)] = shared
		}
	}
	return slices.DeleteFunc(held, func(s process.Socket) bool {
		_, isOld := old.inodes[s.Inode]
		if shared, isListenedOn := isShared[portOf(s)]; isListenedOn {
			return shared != s.Remote.IsValid()
		}
		return !isOld
	})
}

func addrOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// matchesOf takes a socket that is bound to no address as bound to each, so that what is forwarded does not match.
func matchesOf(sockets []process.Socket, addresses []netlink.Addr) (matches []socketMatch) {
	var single []socketMatch
	for _, s := range sockets {
		for _, address := range addresses {
			bound, local := s.Local.Addr(), addrOf(address.IP)
			if !local.IsLoopback() && (bound == local || bound.IsUnspecified() && (bound.Is6() || local.Is4())) {
				single = append(single, socketMatch{s.Proto, local, s.Remote, []policy.PortRange{{First: s.Local.Port(), Last: s.Local.Port()}}})
			}
		}
	}
	slices.SortFunc(single, func(a, b socketMatch) int {
		return cmp.Or(a.compare(b), cmp.Compare(a.ports[0].First, b.ports[0].First))
	})
	for _, match := range slices.CompactFunc(single, socketMatch.equal) {
		if last := len(matches) - 1; last >= 0 && matches[last].compare(match) == 0 {
			matches[last].ports = append(matches[last].ports, match.ports...)
		} else {
			matches = append(matches, match)
		}
	}
	return matches
}

// takeUpInterfacesOf finds where the sockets' packets pass, as no gate sees them.
func (k *keeper) takeUpInterfacesOf(matches []socketMatch, addresses []netlink.Addr) (err error) {
	indexes := map[int]bool{}
	for _, match := range matches {
		if match.remote.IsValid() {
			routes, _ := netlink.RouteGet(match.remote.Addr().AsSlice()) // a peer that has no route gets no packets
			for _, route := range routes {
				indexes[route.LinkIndex] = true
			}
		}
		for _, address := range addresses {
			indexes[address.LinkIndex] = indexes[address.LinkIndex] || addrOf(address.IP) == match.local
		}
	}
	for index, isUsed := range indexes {
		if _, isKnown := k.interfaces[index]; isKnown || !isUsed || index == loopbackIndex {
			continue
		}
		if link, unfound := netlink.LinkByIndex(index); unfound == nil {
			err = errors.Join(err, k.takeUp(index, link.Attrs().Name))
		}
	}
	return err
}
