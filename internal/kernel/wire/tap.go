// Package wire has the raw sockets of an interface: one that sees packets as the driver does, and
// one that sends pings. An open socket keeps its network namespace alive.
package wire

import (
	"errors"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// Socket is a descriptor that nothing reads.
type Socket int

// Close ends what the socket does.
func (s Socket) Close() { _ = unix.Close(int(s)) }

func open(device netdev.Device, family, protocol int, setUp func(fd int) error) (Socket, error) {
	var fd int
	err := device.Namespace.Do(func() (err error) {
		if fd, err = unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol); err != nil {
			return err
		}
		if err = setUp(fd); err != nil {
			Socket(fd).Close()
		}
		return err
	})
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EAFNOSUPPORT) && family == unix.AF_PACKET {
		err = fmt.Errorf("%w; the service needs CAP_NET_RAW and AF_PACKET", err)
	}
	return Socket(fd), err
}

// Tap runs a socket filter on each packet of the device: after the qdisc for one that leaves, and
// before the hook for one that arrives.
func Tap(device netdev.Device, filter *ebpf.Program) (Socket, error) {
	// With protocol 0 it gets no packet until it is bound, and by then it has its filter.
	socket, err := open(device, unix.AF_PACKET, 0, func(fd int) error {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, filter.FD()); err != nil {
			return err
		}
		return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: nl.Swap16(unix.ETH_P_ALL), Ifindex: device.Attrs().Index})
	})
	if err != nil {
		return 0, fmt.Errorf("open a packet socket on %s: %w", device.Attrs().Name, err)
	}
	return socket, nil
}
