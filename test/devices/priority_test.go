package devices

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
)

func (s *site) sendWithPriority(priority uint32, packets int) {
	sink := labtest.Sink(s.t, s.remote)
	var conn *net.UDPConn
	require.NoError(s.t, s.local.Do(func() (err error) {
		conn, err = net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(sink.Addr))
		return err
	}))
	defer conn.Close()
	raw, err := conn.SyscallConn()
	require.NoError(s.t, err)
	require.NoError(s.t, raw.Control(func(fd uintptr) {
		require.NoError(s.t, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_PRIORITY, int(priority)))
	}))
	for range packets {
		_, err = conn.Write([]byte("x"))
		require.NoError(s.t, err)
	}
	require.Eventually(s.t, func() bool { return sink.Count() == packets }, patience, pollInterval)
}

// The device below the limit has an HTB of the test's own, which counts the packets that still
// have their socket's priority.
func TestASocketsPriorityIsLeftAlone(t *testing.T) {
	const packets = 5
	for _, mode := range []string{"police", "shape"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.stack("link add dev0 link eth0 type macvlan")
			s.run(s.host.Namespace, "qdisc add dev eth0 root handle 1: htb\nclass add dev eth0 classid 1:5 htb rate 1mbit\n", "tc", "-batch", "-")
			s.nettb.Must("set", "dev0", "--mode", mode, "--rate", "1mbit")
			s.sendWithPriority(netlink.MakeHandle(1, 5), packets)
			classes, err := s.host.Netlink.ClassList(s.host.Link(), 0)
			require.NoError(t, err)
			require.Len(t, classes, 1)
			assert.EqualValues(t, packets, classes[0].Attrs().Statistics.Basic.Packets)
		})
	}
}
