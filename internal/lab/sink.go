package lab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Arrival is one datagram as a Sink saw it.
type Arrival struct {
	// At is the kernel's time of arrival.
	At     time.Time
	Source netip.AddrPort
	// Sequence counts from 0 in each call of UDP.Send.
	Sequence uint64
	// Size is the size on the wire, of an unfragmented datagram.
	Size int
	// Marked reports ECN's "congestion experienced".
	Marked bool
}

// Sink receives what UDP.Send sends, and meters it by the kernel's timestamps.
// It reads in the background: poll Count for what is still on its way.
type Sink struct {
	*Meter
	// Addr is where to send.
	Addr netip.AddrPort

	conn     *net.UDPConn
	done     chan struct{}
	mu       sync.Mutex
	arrivals []Arrival
}

// Listen starts a sink on one of the namespace's addresses. The kernel chooses a port for 0.
func (ns *Namespace) Listen(addr netip.Addr, port uint16) (*Sink, error) {
	conn, err := ns.datagramConn(addr, 0, func(fd int) error {
		level, trafficClass := unix.IPPROTO_IP, unix.IP_RECVTOS
		if addr.Is6() {
			level, trafficClass = unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS
		}
		return errors.Join(
			stampArrivals(fd),
			unix.SetsockoptInt(fd, level, trafficClass, 1),
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 128<<20),
			unix.Bind(fd, sockaddr(addr, port)))
	})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", addr, err)
	}
	sink := &Sink{
		Meter: NewMeter(), Addr: conn.LocalAddr().(*net.UDPAddr).AddrPort(),
		conn: conn, done: make(chan struct{}),
	}
	go sink.receive()
	return sink, nil
}

func (s *Sink) receive() {
	defer close(s.done)
	payload, control := make([]byte, 1<<16), make([]byte, 128)
	trafficClassAt := unix.CmsgSpace(binary.Size(unix.Timespec{})) + unix.CmsgLen(0)
	for {
		n, _, _, source, err := s.conn.ReadMsgUDPAddrPort(payload, control)
		if err != nil {
			return
		}
		arrival := Arrival{
			At: arrivalTime(control), Source: source, Sequence: binary.BigEndian.Uint64(payload),
			Size:   ethernetHeader + ipHeader(s.Addr.Addr()) + udpHeader + n,
			Marked: control[trafficClassAt]&3 == 3,
		}
		s.Add(arrival.At, arrival.Size)
		s.mu.Lock()
		s.arrivals = append(s.arrivals, arrival)
		s.mu.Unlock()
	}
}

// Close stops the sink; what it has read stays readable.
func (s *Sink) Close() {
	_ = s.conn.Close()
	<-s.done
}

// Count is the number of datagrams so far. What was sent beyond it is lost or on its way.
func (s *Sink) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.arrivals)
}

// Arrivals lists the datagrams so far, in the order in which they came.
func (s *Sink) Arrivals() []Arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.arrivals)
}

// Reordered counts the datagrams that came after a later one of the same flow.
func (s *Sink) Reordered() (count int) {
	highest := map[netip.AddrPort]uint64{}
	for _, arrival := range s.Arrivals() {
		if arrival.Sequence < highest[arrival.Source] {
			count++
		}
		highest[arrival.Source] = max(highest[arrival.Source], arrival.Sequence)
	}
	return count
}
