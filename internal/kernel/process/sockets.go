package process

import (
	"net"
	"net/netip"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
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

// Refresh reads the sockets of a target's namespace, or of the one at a path if that is given,
// unless it has just done so.
func (s *Sockets) Refresh(target policy.Target, netnsPath string) {
	s.renew(func() {
		s.inodes, s.local = map[socket]uint64{}, map[netip.Addr]bool{}
		_ = inNamespace(target, netnsPath, s.read) // its flows then have no process
	})
}

func inNamespace(target policy.Target, path string, work func() error) error {
	finder, err := netdev.NewFinder()
	if err != nil {
		return err
	}
	defer finder.Close()
	ns, err := finder.OpenFor(target)
	if path != "" {
		ns, err = finder.Open(path)
	}
	if err != nil {
		return err
	}
	return ns.Do(work)
}

// A Socket is one of TCP or UDP. It has no Remote if it listens or is not connected.
type Socket struct {
	Proto         policy.Proto
	Local, Remote netip.AddrPort
	Inode         uint64
}

// AllSockets lists the sockets that processes hold in the calling thread's namespace.
func AllSockets() (all []Socket, err error) {
	fs, err := procfs.NewFS("/proc/thread-self")
	if err != nil {
		return nil, err
	}
	// A kernel without IPv6 lacks two of the tables.
	tcp4, err := fs.NetTCP() //nolint:staticcheck // its successor, sock_diag, needs modules that a kernel may lack
	tcp6, _ := fs.NetTCP6()  //nolint:staticcheck // the same
	udp4, _ := fs.NetUDP()
	udp6, _ := fs.NetUDP6()
	for proto, lines := range map[policy.Proto]procfs.NetIPSocket{
		unix.IPPROTO_TCP: procfs.NetIPSocket(append(tcp4, tcp6...)), unix.IPPROTO_UDP: procfs.NetIPSocket(append(udp4, udp6...)),
	} {
		for _, line := range lines {
			found := Socket{Proto: proto, Local: netip.AddrPortFrom(addrOf(line.LocalAddr), uint16(line.LocalPort)), Inode: line.Inode}
			if line.RemPort != 0 {
				found.Remote = netip.AddrPortFrom(addrOf(line.RemAddr), uint16(line.RemPort))
			}
			if line.Inode != 0 {
				all = append(all, found)
			}
		}
	}
	return all, err
}

func (s *Sockets) read() error {
	all, err := AllSockets()
	if err != nil {
		return err
	}
	for _, found := range all {
		s.inodes[socket{found.Local, found.Remote, found.Proto}] = found.Inode
	}
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, ok := address.(*net.IPNet); ok {
			s.local[addrOf(prefix.IP)] = true
		}
	}
	return err
}

func addrOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// isLocal reports whether the namespace has the address.
func (s *Sockets) isLocal(address netip.Addr) bool { return s.local[address] || address.IsLoopback() }

// Inode returns the socket of a flow's local end. It is 0 if there is none, as for a flow that is only forwarded.
func (s *Sockets) Inode(proto policy.Proto, local, remote netip.AddrPort) uint64 {
	address := local.Addr()
	if len(s.inodes) == 0 || !s.isLocal(address) {
		return 0
	}
	if inode := s.inodes[socket{local, remote, proto}]; inode != 0 {
		return inode
	}
	bindings := []netip.Addr{address, netip.IPv4Unspecified(), netip.IPv6Unspecified()}
	if address.Is6() {
		bindings = []netip.Addr{address, netip.IPv6Unspecified()}
	}
	for _, bound := range bindings {
		if inode := s.inodes[socket{local: netip.AddrPortFrom(bound, local.Port()), proto: proto}]; inode != 0 {
			return inode
		}
	}
	return 0
}
