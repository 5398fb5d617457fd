package devices

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// requireDetoured checks that so many of the device's arriving packets have gone through its detour.
func (s *site) requireDetoured(device string, packets int) {
	s.t.Helper()
	type limit struct{ Target, IFB string }
	limits := labtest.JSON[struct{ Targets []limit }](s.nettb, "status").Targets
	i := slices.IndexFunc(limits, func(l limit) bool { return l.Target == device && l.IFB != "" })
	require.GreaterOrEqual(s.t, i, 0, "no download of %s waits", device)
	veth, err := s.host.Netlink.LinkByName(limits[i].IFB)
	require.NoError(s.t, err)
	require.GreaterOrEqual(s.t, veth.Attrs().Statistics.TxPackets, uint64(packets))
}

func (s *site) requireShapedIfItCanBe(k kind, download trial) {
	if k.whyPoliced == "" {
		s.requireDetoured(download.device, download.sink.Count())
	} else {
		assert.Contains(s.t, s.set(download.device, ingress, "--mode", "shape").Stderr, k.whyPoliced)
	}
}

// stopBridgeFirewall turns br_netfilter off, which is on in every new namespace once it is loaded.
func (s *site) stopBridgeFirewall() {
	for _, setting := range []string{"call-iptables", "call-ip6tables"} {
		if err := s.host.Sysctl("net/bridge/bridge-nf-"+setting, "0"); !errors.Is(err, os.ErrNotExist) {
			require.NoError(s.t, err)
		}
	}
}

// A packet comes back to the port, and goes on from there to the device above, which may have a detour too.
func TestDownloadsWaitBelowAnotherDevice(t *testing.T) {
	for _, k := range kinds {
		if !slices.Contains([]string{"bridge", "bond", "vlan", "macvlan"}, k.name) {
			continue
		}
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.stopBridgeFirewall()
			k.build(s)
			require.Zero(t, s.set("eth0", ingress).Code)
			s.nettb.Must("set", "dev0", "--ingress", "--rate", "10mbit", "--max-flows", strconv.Itoa(fewFlows))
			download := s.overload("eth0", ingress)
			s.requireLimited(frame, download)
			s.requireDetoured("eth0", download.sink.Count())
			s.requireDetoured("dev0", download.sink.Count())
		})
	}
}

// TCP brings offloaded packets, which must survive being given an Ethernet header and losing it again.
func TestTCPWaitsOnADeviceWithoutEthernet(t *testing.T) {
	for _, k := range kinds {
		if !k.isBare || k.whyPoliced != "" {
			continue
		}
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			k.build(s)
			s.nettb.Must("set", "dev0", "--ingress", "--rate", "4mbit", "--max-flows", strconv.Itoa(fewFlows))
			// The meter counts an Ethernet header for each segment, and the limit does not.
			labtest.AssertTCPKeepsTo(t, 4e6*1.02, 3*68<<10, lab.TCP{}, [2]*lab.End{s.remote, s.local})
			s.requireDetoured("dev0", 5)
		})
	}
}

func TestAFlowtableForwardsWhatHasWaited(t *testing.T) {
	t.Parallel()
	s := newRouter(t)
	s.run(s.host.Namespace, `table ip t {
		flowtable fast { hook ingress priority 0; devices = { in0, out0 }; }
		chain forward { type filter hook forward priority 0; ip protocol tcp flow add @fast; meta length > 500 drop; }
	}
	`, "nft", "-f", "-")
	s.nettb.Must("set", "out0", "--ingress", "--rate", "4mbit", "--max-flows", strconv.Itoa(fewFlows))
	// The chain drops all data, so only the flowtable can forward it.
	labtest.AssertTCPKeepsTo(t, 4e6, 3*68<<10, lab.TCP{}, [2]*lab.End{s.remote, s.local})
	s.requireDetoured("out0", 5)
}

func TestAnExternalTunnelKeepsItsKeys(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ip(s.host.Namespace, "link add dev0 type vxlan external dstport 4789")
	assert.Contains(t, s.set("dev0", ingress, "--mode", "shape").Stderr, "would lose its key")
	require.Zero(t, s.set("dev0", ingress).Code)
	assert.Equal(t, "police", s.onlyStatus().Mode)
}
