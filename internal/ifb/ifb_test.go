package ifb_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/ifb"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/labtest"
	"github.com/nettb/nettb/internal/netdev"
)

// A route is a sender, and a receiver whose packets go through an ifb.
type route struct {
	*lab.Network
	t        *testing.T
	redirect hook.Redirect
	sink     *lab.Sink
}

func newRoute(t *testing.T) *route {
	t.Parallel()
	r := &route{Network: labtest.Pair(t, labtest.Silent), t: t}
	finder, err := netdev.NewFinder()
	require.NoError(t, err)
	t.Cleanup(func() { finder.Close() })
	ns, err := finder.Open(r.Receiver.Path())
	require.NoError(t, err)
	source, err := ns.Device(r.Receiver.Name)
	require.NoError(t, err)
	r.redirect = hook.Redirect{Device: source, Name: ifb.Name("test", r.Receiver.Index), OwnsClsact: true}
	r.sink = labtest.Sink(t, r.Receiver)
	return r
}

func (r *route) connect() netdev.Device {
	device, err := ifb.Make(r.redirect.Device, r.redirect.Name)
	require.NoError(r.t, err)
	require.NoError(r.t, ifb.Connect(r.redirect))
	require.Zero(r.t, r.inspect())
	return device
}

func (r *route) inspect() ifb.Report {
	report, err := ifb.Inspect(r.redirect)
	require.NoError(r.t, err)
	return report
}

// send offers datagrams, and waits until so many of them have arrived.
func (r *route) send(count, atLeast int) {
	want := r.sink.Count() + atLeast
	_, err := lab.UDP{Count: count}.Send(r.t.Context(), r.Sender, r.sink.Addr)
	require.NoError(r.t, err)
	require.Eventually(r.t, func() bool { return r.sink.Count() >= want }, 30*time.Second, time.Millisecond)
}

func (r *route) carried() uint64 {
	device, err := ifb.Find(r.redirect.Device.Namespace, r.redirect.Name)
	require.NoError(r.t, err)
	return device.Attrs().Statistics.TxPackets
}

func TestPacketsGoThroughAndNothingStays(t *testing.T) {
	r, empty := newRoute(t), t.TempDir()
	before := labtest.Snapshot(t, r.Receiver, empty)
	site, err := ifb.Survey(r.redirect.Device)
	require.NoError(t, err)
	require.NotZero(t, site.Waiter)
	require.Equal(t, before, labtest.Snapshot(t, r.Receiver, empty))

	r.connect()
	r.connect()
	r.send(50, 50)
	assert.EqualValues(t, 50, r.carried())

	require.NoError(t, ifb.Disconnect(r.redirect))
	assert.Contains(t, r.inspect().Fault, "the redirect")
	_, err = ifb.Remove(r.redirect.Device.Namespace, r.redirect.Name)
	require.NoError(t, err)
	assert.Equal(t, before, labtest.Snapshot(t, r.Receiver, empty))
}

func TestADeletedIFBLosesNothing(t *testing.T) {
	r := newRoute(t)
	require.NoError(t, r.Receiver.Netlink.LinkDel(r.connect().Link))
	r.send(200, 200)
	assert.Contains(t, r.inspect().Fault, "is gone")

	r.connect()
	r.send(50, 50)
	assert.EqualValues(t, 50, r.carried())
}

func TestAnIFBThatIsDownLosesLittleAndIsUsedAgainOnceUp(t *testing.T) {
	r := newRoute(t)
	device := r.connect()
	require.NoError(t, r.Receiver.Netlink.LinkSetDown(device.Link))
	r.send(200, 190)
	assert.Contains(t, r.inspect().Fault, "is down")

	require.NoError(t, r.Receiver.Netlink.LinkSetUp(device.Link))
	for deadline := time.Now().Add(time.Minute); r.carried() == 0; time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "the ifb is never tried again")
		r.send(20, 20)
	}
}

func TestAnIngressChainIsAnObstacle(t *testing.T) {
	r := newRoute(t)
	nft := func(script string) {
		_, err := r.Receiver.Output(exec.Command("nft", script))
		require.NoError(t, err)
	}
	obstacle := func() string {
		site, err := ifb.Survey(r.redirect.Device)
		require.NoError(t, err)
		return site.Explained().Obstacle
	}
	r.connect()
	nft(`add table netdev edge; add chain netdev edge local { type filter hook ingress device lo priority 0; }
		add table inet main; add chain inet main early { type filter hook prerouting priority 0; }`)
	assert.NotContains(t, obstacle(), "nftables")

	nft("add chain inet main scrub { type filter hook ingress device eth0 priority 0; }")
	assert.Contains(t, obstacle(), "bypass the nftables chain scrub of table main")

	nft("add chain netdev edge both { type filter hook ingress devices = { lo, eth0 } priority 0; }")
	assert.Equal(t, "chain both of table edge", r.inspect().Firewall.Chain.String())
}
