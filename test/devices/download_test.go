package devices

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/labtest"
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

func TestAnExternalTunnelKeepsItsKeys(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ip(s.host.Namespace, "link add dev0 type vxlan external dstport 4789")
	assert.Contains(t, s.set("dev0", ingress, "--mode", "shape").Stderr, "would lose its key")
	require.Zero(t, s.set("dev0", ingress).Code)
	assert.Equal(t, "police", s.onlyStatus().Mode)
}
