package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	ethernetHeader = 14
	udpHeader      = 8
)

func ipHeader(addr netip.Addr) int {
	if addr.Is6() {
		return 40
	}
	return 20
}

func family(addr netip.Addr) int {
	if addr.Is6() {
		return unix.AF_INET6
	}
	return unix.AF_INET
}

func sockaddr(addr netip.Addr, port uint16) unix.Sockaddr {
	if addr.Is6() {
		return &unix.SockaddrInet6{Addr: addr.As16(), Port: int(port)}
	}
	return &unix.SockaddrInet4{Addr: addr.As4(), Port: int(port)}
}

// socket opens a blocking socket in the namespace.
func (ns *Namespace) socket(domain, kind, protocol int, prepare func(fd int) error) (*os.File, error) {
	var fd int
	err := ns.Do(func() (err error) {
		fd, err = unix.Socket(domain, kind|unix.SOCK_CLOEXEC, protocol)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open a socket: %w", err)
	}
	if err := prepare(fd); err != nil {
		return nil, fmt.Errorf("prepare a socket: %w", errors.Join(err, unix.Close(fd)))
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// datagramConn opens a datagram socket that Go's poller serves.
func (ns *Namespace) datagramConn(addr netip.Addr, protocol int, prepare func(fd int) error) (*net.UDPConn, error) {
	socket, err := ns.socket(family(addr), unix.SOCK_DGRAM, protocol, prepare)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	conn, err := net.FilePacketConn(socket)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

// stampArrivals makes the kernel report when each packet came; see arrivalTime.
func stampArrivals(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
}

// arrivalTime reads the timestamp that is the first control message of a packet.
func arrivalTime(control []byte) time.Time {
	return time.Unix((*unix.Timespec)(unsafe.Pointer(&control[unix.CmsgLen(0)])).Unix())
}
