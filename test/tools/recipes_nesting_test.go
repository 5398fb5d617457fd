//go:build tools

package tools

import (
	"net/netip"

	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// aheadOfAPolicer is more than a policed site or group of so many bits a second may pass at once.
func aheadOfAPolicer(rate float64) int64 { return int64(rate/8*0.4) + 512<<10 }

func (r *reader) theChildrenShareOneRate() {
	lan := r.ends["lan0"]
	tablet, console := r.deviceAt("02:00:5e:10:00:03", 13), r.deviceAt("02:00:5e:10:00:04", 14)
	labtest.AssertTCPKeepsTo(r, 20e6, 256<<10, lab.TCP{}, [2]*lab.End{lan, tablet}, [2]*lab.End{lan, console})
}

func (r *reader) sitesHoldOnAnInlineBridge() {
	host, bridge := r.nettb.Namespace, &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}}
	require.NoError(r, host.Netlink.LinkAdd(bridge))
	require.NoError(r, host.Netlink.LinkSetUp(bridge))
	beyond := func(port, address string) *lab.End {
		require.NoError(r, host.Netlink.LinkSetMaster(r.ends[port].Link(), bridge))
		far := *r.ends[port].Peer
		far.IPv4 = netip.MustParseAddr(address)
		require.NoError(r, far.AddAddress(netip.PrefixFrom(far.IPv4, 24)))
		return &far
	}
	flat, bakery, internet := beyond("lan0", "100.64.0.12"), beyond("lan0", "100.64.0.13"), beyond("wan0", "100.64.0.1")
	labtest.AssertTCPKeepsTo(r, 12e6, aheadOfAPolicer(12e6), lab.TCP{}, [2]*lab.End{internet, flat}, [2]*lab.End{internet, bakery})
	labtest.AssertTCPKeepsTo(r, 4e6, aheadOfAPolicer(4e6), lab.TCP{Source: flat.IPv4}, [2]*lab.End{flat, internet})
}

func (r *reader) theTenantHasOneRate() {
	first, second := r.ends["tap-acme1"], r.ends["tap-acme2"]
	labtest.AssertTCPKeepsTo(r, 40e6, aheadOfAPolicer(40e6), lab.TCP{}, [2]*lab.End{first.Peer, first}, [2]*lab.End{second.Peer, second})
}
