package wire

import (
	"fmt"
	"math/rand/v2"
	"net/netip"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
)

// Pinger sends the smallest ICMP requests to one host, through one interface. It reads no answer.
type Pinger struct {
	Socket
	host         netip.Addr
	id, sequence uint16
}

// NewPinger sends nothing yet.
func NewPinger(device netdev.Device, host netip.Addr) (*Pinger, error) {
	family, protocol := unix.AF_INET, unix.IPPROTO_ICMP
	if host.Is6() {
		family, protocol = unix.AF_INET6, unix.IPPROTO_ICMPV6
	}
	socket, err := open(device, family, protocol, func(fd int) error {
		keepNothing := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
		if err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &keepNothing); err != nil {
			return err
		}
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, device.Attrs().Index)
	})
	if err != nil {
		return nil, fmt.Errorf("open a socket for probes: %w", err)
	}
	return &Pinger{Socket: socket, host: host, id: uint16(rand.Uint32())}, nil
}

// Send asks for an echo, or else for the host's time, which only IPv4 can.
func (p *Pinger) Send(asksTime bool) error {
	p.sequence++
	body := &icmp.Echo{ID: int(p.id), Seq: int(p.sequence)}
	message := icmp.Message{Type: ipv6.ICMPTypeEchoRequest, Body: body}
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: p.host.As16()}
	if p.host.Is4() {
		message.Type, to = ipv4.ICMPTypeEcho, &unix.SockaddrInet4{Addr: p.host.As4()}
		if asksTime {
			const threeTimes = 12
			message.Type, body.Data = ipv4.ICMPTypeTimestamp, make([]byte, threeTimes)
		}
	}
	packet, err := message.Marshal(nil)
	if err == nil {
		err = unix.Sendto(int(p.Socket), packet, 0, to)
	}
	if err != nil {
		return fmt.Errorf("probe %s: %w", p.host, err)
	}
	return nil
}
