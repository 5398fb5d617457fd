package lab

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batchSize is the most packets given to one sendmmsg.
const batchSize = 64

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	header unix.Msghdr
	_      uint32
}

// pump sends numbered packets, taking its sockets in turn: packet n goes to
// socket n modulo their number. The sockets block, since Go's poller would be
// woken for every packet that leaves.
type pump struct {
	sockets []*os.File
	// destination is a raw sockaddr, or nil for bound packet sockets.
	destination []byte
	// count is the number of packets; zero is until the context ends.
	count int
	// perSecond is the pace in packets; zero is flat out.
	perSecond float64
	// packet returns packet n. It may reuse the memory it returned for the same slot.
	packet func(n, slot int) []byte

	headers [batchSize]mmsghdr
	vectors [batchSize]unix.Iovec
}

// limitBlocking bounds how long a full socket keeps the pump from seeing that its context has ended.
func limitBlocking(fd int) error {
	return unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Usec: 20_000})
}

// run returns the number of packets offered, dropped ones included, and closes the sockets.
func (p *pump) run(ctx context.Context) (sent int, err error) {
	defer p.close()
	start, total := time.Now(), cmp.Or(p.count, math.MaxInt)
	for sent < total && ctx.Err() == nil {
		due := min(total-sent, batchSize)
		if p.perSecond > 0 {
			due = min(due, int(time.Since(start).Seconds()*p.perSecond)+1-sent)
		}
		if due <= 0 {
			next := start.Add(time.Duration(float64(sent) / p.perSecond * float64(time.Second)))
			sleep(ctx, max(time.Until(next), 500*time.Microsecond))
			continue
		}
		if len(p.sockets) > 1 {
			due = 1
		}
		n, err := p.send(sent, due)
		sent += n
		if err != nil {
			return sent, fmt.Errorf("send packet %d: %w", sent, err)
		}
	}
	return sent, nil
}

// send offers up to count packets, starting with number first.
func (p *pump) send(first, count int) (int, error) {
	for slot := range count {
		packet := p.packet(first+slot, slot)
		p.vectors[slot].Base = unsafe.SliceData(packet)
		p.vectors[slot].SetLen(len(packet))
		p.headers[slot].header = unix.Msghdr{
			Name: unsafe.SliceData(p.destination), Namelen: uint32(len(p.destination)), Iov: &p.vectors[slot], Iovlen: 1,
		}
	}
	socket := p.sockets[first%len(p.sockets)]
	n, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, socket.Fd(), uintptr(unsafe.Pointer(&p.headers)), uintptr(count), 0, 0, 0)
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno == unix.ENOBUFS:
		return 1, nil
	case errno != 0:
		return 0, errno
	case p.destination == nil:
		// A packet socket reports a drop as an error, which ends the batch after that packet.
		return min(int(n)+1, count), nil
	}
	return int(n), nil
}

func (p *pump) close() {
	for _, socket := range p.sockets {
		_ = socket.Close()
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
