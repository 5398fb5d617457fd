package devices

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// addQueues puts more of dev0's 256 transmit queues to use, as `ethtool -L` does on a real card.
func (s *site) addQueues(count int) {
	for range count {
		openTuntap(s, s.host.Namespace, netlink.TUNTAP_MODE_TAP, netlink.TUNTAP_MULTI_QUEUE)
	}
	s.ip(s.host.Namespace, "link set dev0 up")
}

func (s *site) countFQs() (count int) {
	qdiscs, err := s.host.Netlink.QdiscList(nil)
	require.NoError(s.t, err)
	for _, q := range qdiscs {
		if q.Type() == "fq" {
			count++
		}
	}
	return count
}

func TestOnlyQueuesInUseGetAnFQ(t *testing.T) {
	t.Parallel()
	labtest.NeedFQ(t)
	s := newSite(t)
	s.addQueues(4)
	s.nettb.Must("set", "dev0", "--rate", "10gbit", "--mode", "shape")
	assert.Equal(t, 4, s.countFQs())

	s.addQueues(2)
	assert.Contains(t, s.onlyStatus().Reason, "ethtool -L")
	s.nettb.Must("set", "dev0")
	assert.Equal(t, 6, s.countFQs())
	assert.Equal(t, "enforced", s.onlyStatus().State)

	servetest.Serve(t, s.nettb, "--listen=127.0.0.1:0")
	s.addQueues(1)
	assert.Eventually(t, func() bool { return s.countFQs() == 7 }, time.Minute, 10*pollInterval)
}

func TestAdministratorsMQWithIdleQueuesIsUsed(t *testing.T) {
	t.Parallel()
	labtest.NeedFQ(t)
	s := newSite(t)
	s.addQueues(3)
	shape := []string{"set", "dev0", "--rate", "1mbit", "--mode", "shape"}
	s.run(s.host.Namespace, "qdisc add dev dev0 root handle 1: mq\nqdisc add dev dev0 parent 1:1 fq\nqdisc add dev dev0 parent 1:2 fq\n", "tc", "-batch", "-")
	assert.Contains(t, s.nettb.Run(shape...).Stderr, "is not nettb's", "one queue in use has no fq")

	s.run(s.host.Namespace, "qdisc add dev dev0 parent 1:3 fq\n", "tc", "-batch", "-")
	s.nettb.Must(shape...)
	assert.Equal(t, "enforced", s.onlyStatus().State)
	assert.Equal(t, 3, s.countFQs())
}

// HTB takes a rate in two parts, of which the older has 32 bits.
func TestRatesAroundFourGibibytesUnderHTB(t *testing.T) {
	t.Parallel()
	labtest.NeedNoFQ(t)
	s := newSite(t)
	for _, bytesPerSecond := range []uint64{1<<32 - 1, 1 << 32, 1<<32 + 1, 1 << 33, 1 << 34} {
		text := fmt.Sprint(bytesPerSecond, "B/s")
		s.nettb.Must("set", "eth0", "--mode", "shape", "--rate", text, "--peak", strconv.FormatUint(2*bytesPerSecond, 10)+"B/s")
		limit := s.onlyStatus()
		require.Equal(t, "enforced", limit.State, "%s: %s", text, limit.Reason)
		classes, err := s.host.Netlink.ClassList(s.host.Link(), 0)
		require.NoError(t, err)
		var rootRate uint64
		for _, class := range classes {
			if htb, ok := class.(*netlink.HtbClass); ok && htb.Parent == netlink.HANDLE_ROOT {
				rootRate = htb.Rate
			}
		}
		assert.InDelta(t, bytesPerSecond, rootRate, 1, text)
		s.deliver(egress, 5)
	}
}
