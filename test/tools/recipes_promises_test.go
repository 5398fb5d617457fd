//go:build tools

package tools

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// promises checks what the text of a recipe says, beyond the rates that all of them are checked for.
var promises = map[string]func(*reader){
	"A download or an upload hogs the line":      (*reader).transfersAreSlow,
	"A backup hogs the line":                     (*reader).backupYields,
	"The backup yields to everything":            (*reader).rsyncYields,
	"Calls first":                                (*reader).callsGoFirst,
	"Every device gets an equal part":            (*reader).devicesAreEqual,
	"Limit a remote machine and keep SSH usable": (*reader).sshGoesFirst,
	"Keep a VPS under its monthly allowance":     (*reader).onlySSHOutlastsTheAllowance,
	"Bill every subscriber for last month":       (*reader).lastMonthIsBilled,
	"Bill by the 95th percentile":                (*reader).thePercentileAgrees,
	"Cap each client of a router":                (*reader).clientsAreCapped,
	"Give WireGuard peers a plan each":           (*reader).peersKeepToTheirPlans,
	"Name the devices of a home":                 (*reader).devicesHaveNamesAndEqualParts,
	"Suspend a customer who has not paid":        (*reader).onlyThePortalIsReached,
	"A bedtime for the children's devices":       (*reader).theTabletIsSlowAtNight,
	"Free night hours":                           (*reader).nightsAreFreeAndPlansHold,
	"Limit a site by its name":                   (*reader).onlyTheNamedSiteIsSlow,
	"Sell a speed boost":                         (*reader).aBoostEnds,
	"Rules within rules":                         (*reader).theChildrenShareOneRate,
	"Move from LibreQoS":                         (*reader).sitesHoldOnAnInlineBridge,
	"One budget for many interfaces":             (*reader).theTenantHasOneRate,
	"Run a small ISP":                            (*reader).bakeryKeepsItsMinimum,
}

func (r *reader) pingsStayQuick() {
	for _, limit := range r.limits() {
		labtest.AwaitFloor(r, limit.Rate, r.send(r.Context(), limit, 0))
	}
	pings, err := r.nettb.Namespace.Ping(r.Context(), r.ends["eth0"].Peer.IPv4, 21, 20*time.Millisecond)
	require.NoError(r, err)
	assert.Less(r, pings.Median(), 15*time.Millisecond, "the bulk flows' own queue is over 20 ms each way")
}

func (r *reader) transfersAreSlow() {
	require.Len(r, r.took, 2)
	for i, rate := range []float64{8e6, 2e6} {
		assert.Greater(r, r.took[i].Seconds(), 8*isoBytes/rate-0.25)
	}
	assert.Empty(r, r.limits())
}

// assertAhead waits until one flow gets four times what another gets.
func (r *reader) assertAhead(ahead, behind *lab.Meter) {
	assert.Eventually(r, func() bool {
		from, to := time.Now().Add(-time.Second), time.Now()
		return behind.Total() > 0 && ahead.Bytes(from, to) > 4*behind.Bytes(from, to) && ahead.Bytes(from.Add(-time.Second), from) > 0
	}, 30*time.Second, 50*time.Millisecond)
}

func (r *reader) backupYields() {
	ctx, stop := context.WithCancel(r.Context())
	backup, err := lab.TCP{}.NewScript(ctx, r.ends["eth0"].Peer, false)
	require.NoError(r, err)
	slice, err := os.Open(r.slice)
	require.NoError(r, err)
	defer slice.Close()
	cmd := exec.Command(backup.Args[0], backup.Args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(slice.Fd())}
	require.NoError(r, r.nettb.Namespace.Start(cmd))
	defer func() { stop(); assert.NoError(r, cmd.Wait()) }()

	limit := r.limits()[0]
	labtest.AwaitFloor(r, limit.Rate, backup.Meter)
	r.assertAhead(r.send(ctx, limit, 0), backup.Meter)
}

func (r *reader) sshGoesFirst() {
	require.Len(r, r.limits(), 2)
	for i, limit := range r.limits() {
		ctx, stop := context.WithCancel(r.Context())
		start := time.Now()
		other, ssh := r.send(ctx, limit, uint16(80+i)), r.send(ctx, limit, 22)
		r.assertAhead(ssh, other)
		assert.LessOrEqual(r, float64(ssh.Total()), limit.Rate/8*time.Since(start).Seconds()+limit.Burst+128<<10, "rsync is not free")
		stop()
		time.Sleep(100 * time.Millisecond) // for port 22 to be free again
	}
}

func (r *reader) onlySSHOutlastsTheAllowance() {
	used := func() float64 {
		return labtest.JSON[struct {
			Usage []struct {
				Used float64 `json:"used_bytes"`
			}
		}](r.nettb, "usage").Usage[0].Used
	}
	require.InDelta(r, 120e9, used(), 1e6)
	r.nettb.Must("usage", "eth0", "--set", "1899999MB")
	eth0 := r.ends["eth0"]
	ctx, stop := context.WithTimeout(r.Context(), 30*time.Second)
	defer stop()
	download := r.send(ctx, r.limits()[1], 80)
	servetest.Await(r.T, "the last megabyte to be spent", func() bool { return used() >= 1.9e12 })

	before, start := used(), time.Now()
	ssh, err := lab.TCP{Port: 22, Bytes: 50e3}.Start(ctx, eth0.Peer, eth0)
	require.NoError(r, err)
	require.NoError(r, ssh.Wait())
	assert.GreaterOrEqual(r, ssh.Total(), int64(50e3), "a new connection to port 22 works")
	assert.Greater(r, time.Since(start), time.Second, "it is slowed")
	assert.Greater(r, used(), before+50e3, "it is counted")
	for _, way := range []struct {
		from        *lab.End
		sport, port uint16
	}{{eth0, 68, 67}, {eth0.Peer, 67, 68}} {
		sink, err := way.from.Peer.Listen(way.from.Peer.IPv4, way.port)
		require.NoError(r, err)
		_, err = lab.UDP{Count: 1, SourcePort: way.sport}.Send(ctx, way.from, sink.Addr)
		require.NoError(r, err)
		servetest.Await(r.T, "DHCP to get through", func() bool { return sink.Count() == 1 })
		sink.Close()
	}
	assert.InDelta(r, 1e6, download.Total(), 0.3e6)
}

func (r *reader) clientsAreCapped() {
	require.Len(r, r.limits(), 2)
	for _, limit := range r.limits() {
		r.assertShare(limit, limit.FlowRate, limit.FlowBurst)
	}
}

// subscriberAt puts an address beyond an interface, and returns that end with it.
func (r *reader) subscriberAt(name, address string) *lab.End {
	far, own := *r.ends[name].Peer, netip.MustParsePrefix(address+"/24")
	require.NoError(r, far.AddAddress(own))
	require.NoError(r, r.ends[name].Netlink.RouteReplace(&netlink.Route{
		LinkIndex: r.ends[name].Index, Dst: &net.IPNet{IP: own.Addr().AsSlice(), Mask: net.CIDRMask(32, 32)},
	}))
	far.IPv4 = own.Addr()
	return &far
}

func (r *reader) peersKeepToTheirPlans() {
	const ahead = 8e6/8/4 + 128<<10
	labtest.AssertTCPKeepsTo(r, 8e6, ahead, lab.TCP{}, [2]*lab.End{r.ends["wg0"], r.subscriberAt("wg0", "10.8.0.3")})
	guest := r.subscriberAt("wg0", "10.8.0.9")
	labtest.AssertTCPKeepsTo(r, 1e6, ahead, lab.TCP{Source: guest.IPv4}, [2]*lab.End{guest, r.ends["wg0"]})
}

func (r *reader) bakeryKeepsItsMinimum() {
	start, flat, bakery := time.Now(), lab.NewMeter(), lab.NewMeter()
	_, err := lab.TCP{Meter: flat}.StartMany(r.Context(), r.ends["lan0"], r.subscriberAt("lan0", "100.64.0.12"), 8)
	require.NoError(r, err)
	_, err = lab.TCP{Meter: bakery}.Start(r.Context(), r.ends["lan0"], r.subscriberAt("lan0", "100.64.0.13"))
	require.NoError(r, err)
	assert.Eventually(r, func() bool {
		from, to := time.Now().Add(-2*time.Second), time.Now()
		return bakery.Rate(from, to) > 28e6 && flat.Rate(from, to) > 4e6
	}, 30*time.Second, 100*time.Millisecond, "equal parts would be 20 Mbit/s")
	assert.LessOrEqual(r, float64(flat.Total()+bakery.Total()), 40e6/8*(time.Since(start).Seconds()+0.01)+256<<10)
}
