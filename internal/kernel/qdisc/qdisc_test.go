package qdisc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const handle = 0x10 << 16

func rootOf(t *testing.T, device netdev.Device) (root qdisc.Qdisc) {
	require.NoError(t, device.Namespace.Do(func() (err error) {
		root, err = qdisc.Get(device, netlink.HANDLE_ROOT)
		return err
	}))
	return root
}

func TestOnlyADefaultQdiscGivesWayToANewOne(t *testing.T) {
	device := labtest.Device(t, labtest.Pair(t).Sender)
	create := func(handle uint32) error {
		return device.Namespace.Do(func() error { return qdisc.Put(device, qdisc.Create, netlink.HANDLE_ROOT, handle, "pfifo", nil) })
	}
	assert.True(t, rootOf(t, device).IsDefault())
	require.NoError(t, create(handle))
	assert.ErrorIs(t, create(2*handle), unix.EEXIST)
	assert.Equal(t, qdisc.Qdisc{Kind: "pfifo", Handle: handle}, rootOf(t, device))

	require.NoError(t, device.Namespace.Do(func() error { return qdisc.Remove(device, netlink.HANDLE_ROOT, handle) }))
	assert.True(t, rootOf(t, device).IsDefault())
}

func TestALinkThatIsDownHasTheDefaultQdisc(t *testing.T) {
	ns := labtest.Namespace(t)
	require.NoError(t, ns.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "down0"}, PeerName: "down1"}))
	assert.True(t, rootOf(t, labtest.Device(t, &lab.End{Namespace: ns, Name: "down0"})).IsDefault())
}

func TestGetCountsWhatWaitsAndWhatWasDropped(t *testing.T) {
	const frame, offered, room = 100, 20, 5
	n := labtest.Pair(t, labtest.Silent)
	// The first packet leaves, and the second not for four seconds.
	require.NoError(t, n.Sender.Netlink.QdiscAdd(&netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: n.Sender.Index, Parent: netlink.HANDLE_ROOT, Handle: handle},
		Rate:       25, Buffer: netlink.Xmittime(25, frame+2), Limit: room * frame,
	}))
	_, err := lab.UDP{Count: offered, Size: frame}.Send(t.Context(), n.Sender, labtest.Sink(t, n.Receiver).Addr)
	require.NoError(t, err)
	assert.Equal(t, qdisc.Qdisc{Kind: "tbf", Handle: handle, Packets: room, BacklogBytes: room * frame, Drops: offered - room - 1},
		rootOf(t, labtest.Device(t, n.Sender)))
}
