//go:build tools

package tools

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// deviceAt puts a device with a MAC address of its own beyond lan0, and returns that end with its IP address.
func (r *reader) deviceAt(mac string, host byte) *lab.End {
	near, far := r.ends["lan0"], *r.ends["lan0"].Peer
	address := far.IPv4.As4()
	address[3] = host
	hardware, err := net.ParseMAC(mac)
	require.NoError(r, err)
	far.IPv4 = netip.AddrFrom4(address)
	require.NoError(r, far.AddAddress(netip.PrefixFrom(far.IPv4, 24)))
	link := &netlink.Macvlan{LinkAttrs: netlink.LinkAttrs{ParentIndex: far.Index, Name: "dev" + mac[15:], HardwareAddr: hardware, Flags: net.FlagUp}}
	require.NoError(r, far.Netlink.LinkAdd(link))
	require.NoError(r, near.Netlink.NeighSet(&netlink.Neigh{
		LinkIndex: near.Index, IP: far.IPv4.AsSlice(), HardwareAddr: hardware, State: netlink.NUD_PERMANENT,
	}))
	return &far
}

func (r *reader) devicesHaveNamesAndEqualParts() {
	r.sendAsFromAfar()
	laptop, tablet := lab.NewMeter(), lab.NewMeter()
	_, err := lab.TCP{Meter: laptop}.StartMany(r.Context(), r.ends["lan0"], r.deviceAt("02:00:5e:10:00:01", 11), 8)
	require.NoError(r, err)
	_, err = lab.TCP{Meter: tablet}.Start(r.Context(), r.ends["lan0"], r.deviceAt("02:00:5e:10:00:03", 13))
	require.NoError(r, err)
	assert.Eventually(r, func() bool {
		from, to := time.Now().Add(-2*time.Second), time.Now()
		return laptop.Rate(from, to) > 18e6 && tablet.Rate(from, to) > 18e6
	}, 30*time.Second, 100*time.Millisecond, "by flows the tablet would get 5 Mbit/s")
	assert.Regexp(r, `(?s)laptop.*tablet|tablet.*laptop`, r.nettb.Must("top", "lan0", "--by", "subscriber", "--count", "1", "--interval", "100ms").Stdout)
	assert.Contains(r, r.nettb.Must("flows", "lan0", "--interval", "100ms").Stdout, "tablet")
	assert.Contains(r, r.nettb.Must("usage").Stdout, "subscriber tablet")
	assert.Contains(r, r.nettb.Must("usage", "lan0", "--by", "day", "--subscribers").Stdout, "laptop")
}

func (r *reader) onlyThePortalIsReached() {
	lan, late := r.ends["lan0"], r.subscriberAt("lan0", "100.64.0.13")
	portal := *lan
	portal.IPv4 = netip.MustParseAddr("100.64.0.1")
	require.NoError(r, portal.AddAddress(netip.PrefixFrom(portal.IPv4, 32)))
	ctx, stop := context.WithTimeout(r.Context(), 30*time.Second)
	defer stop()
	sink, err := lan.Listen(lan.IPv4, 0)
	require.NoError(r, err)
	defer sink.Close()
	_, err = lab.UDP{Count: 3, Source: late.IPv4}.Send(ctx, late, sink.Addr)
	require.NoError(r, err)

	payment, err := lab.TCP{Source: late.IPv4, Bytes: 1e5}.Start(ctx, late, &portal)
	require.NoError(r, err)
	require.NoError(r, payment.Wait())
	assert.GreaterOrEqual(r, payment.Total(), int64(1e5))
	assert.Zero(r, sink.Count())

	r.nettb.Must("subscribers", "revert", "lan0", "flat-13")
	_, err = lab.UDP{Count: 3, Source: late.IPv4}.Send(ctx, late, sink.Addr)
	require.NoError(r, err)
	servetest.Await(r.T, "the rest to be reached", func() bool { return sink.Count() == 3 })
}

func (r *reader) aBoostEnds() {
	const burst, plan = 10e6, 10e6
	start := time.Now()
	flow, err := lab.TCP{}.Start(r.Context(), r.ends["lan0"], r.subscriberAt("lan0", "100.64.0.12"))
	require.NoError(r, err)
	atPlan := func() float64 { return plan / 8 * time.Since(start).Seconds() }
	assert.Eventually(r, func() bool { return float64(flow.Total()) > atPlan()+burst/2 }, 30*time.Second, 50*time.Millisecond)
	time.Sleep(2 * time.Second)
	assert.LessOrEqual(r, float64(flow.Total()), atPlan()+burst)
}
