package lab

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Pings is the outcome of Ping.
type Pings struct {
	Sent int
	// Times are the round trips of the requests that were answered.
	Times []time.Duration
}

// Median is the middle round trip of those answered.
func (p Pings) Median() time.Duration {
	return slices.Sorted(slices.Values(p.Times))[len(p.Times)/2]
}

// Ping sends count ICMP echo requests, one each interval whether or not they are
// answered, and waits for the replies for two more seconds or until ctx ends.
// It fails if none is answered.
func (ns *Namespace) Ping(ctx context.Context, to netip.Addr, count int, interval time.Duration) (Pings, error) {
	conn, request, err := ns.pingSocket(to)
	if err != nil {
		return Pings{}, fmt.Errorf("ping %s: %w", to, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	replies := make(chan []time.Duration, 1)
	go func() { replies <- readReplies(conn, count) }()
	var pings Pings
	for ; pings.Sent < count && ctx.Err() == nil; pings.Sent++ {
		binary.BigEndian.PutUint64(request[pingTimeAt:], uint64(time.Now().UnixNano()))
		// A request that a limiter refuses is a lost ping, not a failure.
		_, err = conn.WriteToUDPAddrPort(request, netip.AddrPortFrom(to, 0))
		sleep(ctx, interval)
	}
	_ = conn.SetReadDeadline(time.Now().Add(2 * time.Second))
	if pings.Times = <-replies; len(pings.Times) == 0 {
		return pings, errors.Join(fmt.Errorf("ping %s: no reply to %d requests", to, pings.Sent), err)
	}
	return pings, nil
}

// A request has the size of the ping command's, with its time of sending after the ICMP header.
const pingSize, pingTimeAt = 64, 8

// pingSocket opens an ICMP datagram socket, on which the kernel fills in the identifier and checksum.
func (ns *Namespace) pingSocket(to netip.Addr) (*net.UDPConn, []byte, error) {
	if err := ns.Sysctl("net/ipv4/ping_group_range", "0 2147483647"); err != nil {
		return nil, nil, err
	}
	protocol, echoRequest := unix.IPPROTO_ICMP, byte(8)
	if to.Is6() {
		protocol, echoRequest = unix.IPPROTO_ICMPV6, 128
	}
	request := make([]byte, pingSize)
	request[0] = echoRequest
	conn, err := ns.datagramConn(to, protocol, stampArrivals)
	return conn, request, err
}

func readReplies(conn *net.UDPConn, count int) (times []time.Duration) {
	reply, control := make([]byte, pingSize), make([]byte, 128)
	for len(times) < count {
		if _, _, _, _, err := conn.ReadMsgUDPAddrPort(reply, control); err != nil {
			break
		}
		sent := time.Unix(0, int64(binary.BigEndian.Uint64(reply[pingTimeAt:])))
		times = append(times, arrivalTime(control).Sub(sent))
	}
	return times
}
