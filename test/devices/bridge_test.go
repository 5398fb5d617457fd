package devices

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// This is Docker's set-up: containers behind a bridge, with br_netfilter and NAT. The test does not
// run in parallel, as the module changes every bridge in a guest.
func TestALimitOnABridgeKeepsItsNAT(t *testing.T) {
	s := newRouter(t)
	if labtest.Emulated() {
		s.run(s.host.Namespace, "", "modprobe", "br_netfilter")
	} else if _, err := os.Stat("/proc/sys/net/bridge"); err != nil {
		t.Skip("br_netfilter is not loaded, and would change the whole machine")
	}
	setting := func(name, value string) error { return s.host.Sysctl("net/bridge/bridge-nf-"+name, value) }
	require.NoError(t, errors.Join(setting("call-iptables", "0"), setting("call-ip6tables", "0")))
	s.ip(s.host.Namespace, "link add dev0 type bridge;addr flush in0;link set in0 master dev0;addr add 10.0.1.2/24 dev dev0;link set dev0 up")
	// The sender asks for a published address. A packet that forgets its connection is not masqueraded.
	s.run(s.local.Namespace, "table ip t { chain ask { type nat hook output priority -100; dnat to 10.0.1.2; }; }\n", "nft", "-f", "-")
	s.run(s.host.Namespace, "table ip t { chain in { type nat hook prerouting priority -100; dnat to "+s.remote.IPv4.String()+"; };"+
		"chain out { type nat hook postrouting priority 100; ct status dnat masquerade; }; }\n", "nft", "-f", "-")
	const reason = "br_netfilter is on for dev0"
	requireNAT := func(mode string) {
		s.nettb.Must("set", "dev0", "--ingress", "--rate", "10mbit", "--max-flows", strconv.Itoa(fewFlows))
		limit := s.onlyStatus()
		require.Equal(t, "enforced "+mode, limit.State+" "+limit.Mode, limit.Reason)
		assert.Equal(t, s.host.IPv4, s.deliver(egress, 3).Arrivals()[0].Source.Addr(), mode)
	}
	requireNAT("shape")

	s.ip(s.host.Namespace, "link set dev0 type bridge nf_call_iptables 1")
	assert.Contains(t, s.onlyStatus().Reason, reason, "for this bridge alone")
	assert.Equal(t, s.host.IPv4, s.deliver(egress, 3).Arrivals()[0].Source.Addr(), "before any repair")
	s.ip(s.host.Namespace, "link set dev0 type bridge nf_call_iptables 0;link add upper link dev0 type macvlan")
	require.NoError(t, setting("call-iptables", "1"))
	requireNAT("police")
	assert.Contains(t, s.set("upper", ingress, "--mode", "shape").Stderr, reason)
}
