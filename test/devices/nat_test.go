package devices

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

var neighbourHost = netip.MustParseAddr("10.0.1.3")

func newNATRouter(t *testing.T) *site {
	s := newQuietRouter(t)
	require.NoError(t, s.local.AddAddress(netip.PrefixFrom(neighbourHost, 24)))
	return s
}

// converse sends datagrams from an inside address, each of which is answered.
func (s *site) converse(from netip.Addr, count int) {
	listen := func(end *lab.End, addr netip.Addr) (conn *net.UDPConn) {
		require.NoError(s.t, end.Do(func() (err error) {
			conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 0)))
			return err
		}))
		s.t.Cleanup(func() { _ = conn.Close() })
		require.NoError(s.t, conn.SetDeadline(time.Now().Add(patience)))
		return conn
	}
	inside, outside, data := listen(s.local, from), listen(s.remote, s.remote.IPv4), make([]byte, 100)
	for range count {
		_, err := inside.WriteTo(data, outside.LocalAddr())
		require.NoError(s.t, err)
		_, sender, err := outside.ReadFromUDPAddrPort(data)
		require.NoError(s.t, err)
		require.NotEqual(s.t, from, sender.Addr(), "there is NAT")
		_, err = outside.WriteToUDPAddrPort(data, sender)
		require.NoError(s.t, err)
		_, err = inside.Read(data)
		require.NoError(s.t, err)
	}
}

func TestAnAddressMatchesOnEitherSideOfNAT(t *testing.T) {
	for _, c := range []struct {
		direction, matcher, address string
		want                        int
	}{
		{"--egress", "--src", "10.0.1.3", 3}, {"--egress", "--src", "10.0.2.1", 3 + 5},
		{"--ingress", "--dst", "10.0.1.3", 3}, {"--ingress", "--dst", "10.0.2.1", 3 + 5},
	} {
		t.Run(c.matcher+" "+c.address, func(t *testing.T) {
			t.Parallel()
			s := newNATRouter(t)
			// The limit comes first, as it does at boot.
			s.nettb.Must("set", "out0", c.direction, "--rule", "host", c.matcher, c.address, "--rate", "10mbit", "--mode", "police")
			s.run(s.host.Namespace, masquerade, "nft", "-f", "-")
			s.converse(neighbourHost, 3)
			s.converse(s.local.IPv4, 5)
			assert.EqualValues(t, c.want, s.counted())
		})
	}
}

func TestEachHostBehindNATHasItsOwnRate(t *testing.T) {
	t.Parallel()
	s := newNATRouter(t)
	s.run(s.host.Namespace, masquerade, "nft", "-f", "-")
	s.nettb.Must("set", "out0", "--mode", "police", "--per", "src", "--flow-rate", "1kbit", "--flow-burst", "10kB")
	sink := labtest.Sink(t, s.remote)
	for _, from := range []netip.Addr{neighbourHost, s.local.IPv4} {
		_, err := lab.UDP{Source: from, Count: 30, Flows: 3, Rate: 1e6}.Send(t.Context(), s.local, sink.Addr)
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool { return sink.Count() >= 2*10 }, patience, pollInterval, "each host's burst arrives")
	assert.Less(t, sink.Count(), 2*15)
}
