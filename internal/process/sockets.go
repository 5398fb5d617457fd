package process

import (
	"net"
	"net/netip"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Sockets are the TCP and UDP sockets of one network namespace.
type Sockets struct {
	inodes map[socket]uint64
	local  map[netip.Addr]bool
	freshness
}

// socket has no remote end if it listens or is not connected.
type socket struct {
	local, remote netip.AddrPort
	proto         policy.Proto
}

// Refresh reads the sockets of the namespace that a limit's target is in, unless it has just done so.
func (s *Sockets) Refresh(limit *loader.Status) {
	s.renew(func() {
		s.inodes, s.local = map[socket]uint64{}, map[netip.Addr]bool{}
		_ = inNamespaceOf(limit, s.read) // its flows then have no process
	})
}

func inNamespaceOf(limit *loader.Status, work func() error) error {
	finder, err := netdev.NewFinder()
	if err != nil {
		return err
	}
	defer finder.Close()
	ns, err := finder.OpenFor(limit.Target)
	if limit.Sandbox.ID != "" {
		ns, err = finder.Open(limit.Sandbox.Netns)
	}
	if err != nil {
		return err
	}
	return ns.Do(work)
}

func (s *Sockets) read() error {
	fs, err := procfs.NewFS("/proc/thread-self")
	if err != nil {
		return err
	}
	// A kernel without IPv6 lacks two of the tables.
	tcp4, _ := fs.NetTCP()  //nolint:staticcheck // its successor, sock_diag, needs modules that a kernel may lack
	tcp6, _ := fs.NetTCP6() //nolint:staticcheck // the same
	udp4, _ := fs.NetUDP()
	udp6, _ := fs.NetUDP6()
	s.add(unix.IPPROTO_TCP, procfs.NetIPSocket(append(tcp4, tcp6...)))
	s.add(unix.IPPROTO_UDP, procfs.NetIPSocket(append(udp4, udp6...)))
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, ok := address.(*net.IPNet); ok {
			s.local[addrOf(prefix.IP)] = true
		}
	}
	return err
}

func (s *Sockets) add(proto policy.Proto, lines procfs.NetIPSocket) {
	for _, line := range lines {
		key := socket{local: netip.AddrPortFrom(addrOf(line.LocalAddr), uint16(line.LocalPort)), proto: proto}
		if line.RemPort != 0 {
			key.remote = netip.AddrPortFrom(addrOf(line.RemAddr), uint16(line.RemPort))
		}
		if line.Inode != 0 {
			s.inodes[key] = line.Inode
		}
	}
}

func addrOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// isLocal reports whether the namespace has the address.
func (s *Sockets) isLocal(address netip.Addr) bool { return s.local[address] || address.IsLoopback() }

// Inode returns the socket that sends a flow, or at ingress receives it. It is 0 if there is none,
// as for a flow that is only forwarded.
func (s *Sockets) Inode(flow *maps.FlowKey, direction policy.Direction) uint64 {
	local, remote := netip.AddrPortFrom(flow.Src, flow.Sport), netip.AddrPortFrom(flow.Dst, flow.Dport)
	if direction == policy.Ingress {
		local, remote = remote, local
	}
	address := local.Addr()
	if !flow.HasPorts || len(s.inodes) == 0 || !s.isLocal(address) {
		return 0
	}
	if inode := s.inodes[socket{local, remote, flow.Proto}]; inode != 0 {
		return inode
	}
	bindings := []netip.Addr{address, netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	if address.Is6() {
		bindings = []netip.Addr{address, netip.IPv6Unspecified()}
	}
	for _, bound := range bindings {
		if inode := s.inodes[socket{local: netip.AddrPortFrom(bound, local.Port()), proto: flow.Proto}]; inode != 0 {
			return inode
		}
	}
	return 0
}
