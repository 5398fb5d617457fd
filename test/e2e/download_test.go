package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestServeRepairsTheDetours(t *testing.T) {
	t.Parallel()
	end := labtest.Pair(t).Sender
	nettb := serveRunner(t, end.Namespace)
	require.NoError(t, end.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "lan0"}, PeerName: "lan1"}))
	nettb.Must(words("set lan0 --ingress --rate 9mbit")...)
	servetest.Serve(t, nettb, "--config", configFile(t, "{target: '[en]*', ingress: true, rate: 1mbit}"))
	sound := []string{"eth0 ingress file enforced 1mbit", "lan0 ingress set enforced 9mbit"}
	require.Equal(t, sound, servetest.Limits(t, nettb), "a pattern leaves the detours alone")

	for _, damage := range []func(netlink.Link) error{end.Netlink.LinkDel, end.Netlink.LinkSetDown} {
		names := labtest.Snapshot(t, end, t.TempDir()).Detours
		require.Len(t, names, 4)
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "r") }) {
			link, err := end.Netlink.LinkByName(name)
			require.NoError(t, err)
			require.NoError(t, damage(link))
		}
		servetest.AwaitLimits(t, nettb, sound...)
	}
}

func TestOverheadIsShownExportedAndReplayed(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rate 1mbit --overhead 44,ATM")...)
	assert.Contains(t, nettb.Must("status").Stdout, "overhead 44,atm")
	assert.Contains(t, nettb.Must("status", "--json").Stdout, `"44,atm"`)
	assert.Contains(t, nettb.Must("export").Stdout, "overhead: 44,atm")
	assertRefused(t, nettb.Run(words("set eth0 --rate none")...), 2, "--overhead 44,atm has no rate")

	// Each of the twenty frames has 100 bytes, and with this overhead costs 200.
	passed := func(flags string) uint64 {
		args := append([]string{"replay", twentyPackets}, words("--mode police --rate 1kbit --burst 1000 "+flags)...)
		return labtest.JSON[replayReport](nettb, args...).Passed.Packets
	}
	assert.InDelta(t, passed("")/2, passed("--overhead 114"), 1)
}
