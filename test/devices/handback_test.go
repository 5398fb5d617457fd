package devices

import (
	"os/exec"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

type drops struct {
	Dropped    count
	HandedBack count `json:"handed_back"`
}

// retransmissions is what TCP itself has counted in a namespace.
func (s *site) retransmissions(ns *lab.Namespace) uint64 {
	output, err := ns.Output(exec.Command("nstat", "--ignore", "--zeros", "--noupdate", "TcpRetransSegs"))
	require.NoError(s.t, err)
	number, err := strconv.ParseUint(regexp.MustCompile(`\d+`).FindString(string(output)), 10, 64)
	require.NoError(s.t, err)
	return number
}

func TestOnlyWhatALocalSocketKeepsIsHandedBack(t *testing.T) {
	const enough = 120
	for name, c := range map[string]struct {
		isRouter bool
		build    func(*site)
		isIPv6   bool
		isKept   bool
	}{
		"local":            {build: func(*site) {}, isKept: true},
		"local IPv6":       {build: func(*site) {}, isIPv6: true, isKept: true},
		"through macvlan":  {build: stacked("link add dev0 link eth0 type macvlan"), isKept: true},
		"through a bridge": {build: stacked("link add dev0 type bridge;link set eth0 master dev0")},
		"through a tunnel": {build: stacked(vxlan)},
		"routed":           {isRouter: true, build: func(*site) {}},
		"switched":         {isRouter: true, build: switchPorts},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := map[bool]func(*testing.T) *site{false: newSite, true: newRouter}[c.isRouter](t)
			c.build(s)
			s.nettb.Must("set", s.host.Name, "--rule", "all", "--proto", "tcp,udp", "--mode", "police", "--rate", "5mbit", "--burst", "30kB")
			_, err := lab.TCP{IPv6: c.isIPv6}.StartMany(t.Context(), s.local, s.remote, 4)
			require.NoError(t, err)
			type limit struct {
				drops
				Rules []drops
			}
			var total limit
			require.Eventually(t, func() bool {
				total = labtest.JSON[struct{ Targets []limit }](s.nettb, "stats").Targets[0]
				return total.Dropped.Packets > enough
			}, patience, pollInterval)
			var ofFlows drops
			for _, f := range labtest.JSON[struct{ Flows []drops }](s.nettb, "flows", "--interval", "10ms").Flows {
				ofFlows.Dropped.Packets += f.Dropped.Packets
				ofFlows.HandedBack.Packets += f.HandedBack.Packets
			}
			resent := s.retransmissions(s.local.Namespace)
			t.Logf("%+v, %d sent again", total.drops, resent)
			for _, counted := range []drops{total.drops, total.Rules[0], ofFlows} {
				if c.isKept {
					// A busy machine makes TCP send a probe now and then.
					assert.InEpsilon(t, counted.Dropped.Packets, counted.HandedBack.Packets, 0.1)
				} else {
					assert.Zero(t, counted.HandedBack.Packets)
				}
			}
			assert.Equal(t, c.isKept, resent < total.Dropped.Packets/3, "TCP agrees")
		})
	}
}
