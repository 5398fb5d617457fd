package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// TCP describes one bulk transfer. The zero value is IPv4 with cubic, until the context ends.
type TCP struct {
	IPv6       bool
	Congestion string
	// Source and Destination replace the ends' first addresses.
	Source, Destination netip.Addr
	// SourcePort and Port are chosen by the kernel when zero.
	SourcePort, Port uint16
	// Bytes of payload end the transfer.
	Bytes int64
	// Meter receives the wire bytes; a new one is made when it is nil.
	Meter *Meter
}

// TCPFlow is a running transfer. Its meter counts data as the receiver reads it,
// as full segments with their headers, and so leaves out duplicates.
type TCPFlow struct {
	*Meter
	Source, Destination netip.AddrPort

	group errgroup.Group
}

// Start connects and sends in the background, until Bytes have arrived or ctx ends.
func (t TCP) Start(ctx context.Context, from, to *End) (*TCPFlow, error) {
	flows, err := t.StartMany(ctx, from, to, 1)
	if err != nil {
		return nil, err
	}
	return flows[0], nil
}

// StartMany starts several flows together: no handshake has to wait behind another flow's data.
func (t TCP) StartMany(ctx context.Context, from, to *End, count int) (flows []*TCPFlow, err error) {
	connected := make(chan struct{})
	defer close(connected)
	for range count {
		sender, receiver, err := t.connect(ctx, from, to)
		if err != nil {
			return nil, fmt.Errorf("start a TCP flow: %w", err)
		}
		flows = append(flows, t.transfer(ctx, sender, receiver, connected))
	}
	return flows, nil
}

func (t TCP) transfer(ctx context.Context, sender, receiver *net.TCPConn, begin <-chan struct{}) *TCPFlow {
	flow := &TCPFlow{
		Meter:       cmp.Or(t.Meter, NewMeter()),
		Source:      sender.LocalAddr().(*net.TCPAddr).AddrPort(),
		Destination: receiver.LocalAddr().(*net.TCPAddr).AddrPort(),
	}
	ctx, cancel := context.WithCancel(ctx)
	unlessEnded := func(err error) error {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	flow.group.Go(func() error {
		<-ctx.Done()
		// A reset leaves no unsent data behind to keep the link busy.
		return errors.Join(sender.SetLinger(0), sender.Close(), receiver.Close())
	})
	total := cmp.Or(t.Bytes, math.MaxInt64)
	flow.group.Go(func() error {
		<-begin
		return unlessEnded(write(sender, total))
	})
	flow.group.Go(func() error {
		defer cancel()
		return unlessEnded(discard(receiver, total, flow.Meter))
	})
	return flow
}

// Wait returns once the flow has ended. The end of its context is not an error.
func (f *TCPFlow) Wait() error { return f.group.Wait() }

func (t TCP) connect(ctx context.Context, from, to *End) (sender, receiver *net.TCPConn, err error) {
	var listener net.Listener
	err = to.Do(func() (err error) {
		var config net.ListenConfig
		config.SetMultipathTCP(false)
		listener, err = config.Listen(ctx, "tcp", netip.AddrPortFrom(cmp.Or(t.Destination, to.Addr(t.IPv6)), t.Port).String())
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	dialer := net.Dialer{
		LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(cmp.Or(t.Source, from.Addr(t.IPv6)), t.SourcePort)),
		Control:   t.setCongestion,
	}
	var dialed net.Conn
	err = from.Do(func() (err error) {
		dialed, err = dialer.DialContext(ctx, "tcp", listener.Addr().String())
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	// If a limiter drops the handshake's last packet, only data makes up for it soon.
	if _, err := dialed.Write(zeros[:1]); err != nil {
		return nil, nil, errors.Join(err, dialed.Close())
	}
	accepted, err := listener.Accept()
	if err != nil {
		return nil, nil, errors.Join(err, dialed.Close())
	}
	return dialed.(*net.TCPConn), accepted.(*net.TCPConn), nil
}

func (t TCP) setCongestion(_, _ string, raw syscall.RawConn) (err error) {
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, cmp.Or(t.Congestion, "cubic"))
	})
	return errors.Join(err, controlErr)
}

var zeros [256 << 10]byte

// write sends the rest of total, after the byte that connect sent.
func write(conn *net.TCPConn, total int64) error {
	for left := total - 1; left > 0; left -= int64(len(zeros)) {
		if _, err := conn.Write(zeros[:min(left, int64(len(zeros)))]); err != nil {
			return err
		}
	}
	return nil
}

// discard meters total bytes. With MSG_TRUNC the kernel drops them without a copy.
func discard(conn *net.TCPConn, total int64, meter *Meter) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var info *unix.TCPInfo
	controlErr := raw.Control(func(fd uintptr) { info, err = unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO) })
	if err := errors.Join(err, controlErr); err != nil {
		return err
	}
	frame, mss := int(info.Pmtu)+ethernetHeader, int(info.Advmss)
	for total > 0 {
		var n int
		readErr := raw.Read(func(fd uintptr) bool {
			n, _, err = unix.Recvfrom(int(fd), zeros[:], unix.MSG_TRUNC)
			return !errors.Is(err, unix.EAGAIN)
		})
		if err := errors.Join(err, readErr); err != nil || n == 0 {
			return cmp.Or(err, net.ErrClosed)
		}
		meter.Add(time.Now(), n*frame/mss)
		total -= int64(n)
	}
	return nil
}
