package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// isBlocked reports whether a few packets to the receiver of a pair meet a limit that passes next to nothing.
func isBlocked(t *testing.T, nettb *labtest.Runner, n *lab.Network) bool {
	t.Helper()
	before := onlyStats(t, nettb, "eth0").Dropped.Packets
	_, err := lab.UDP{Count: 20}.Send(t.Context(), n.Sender, labtest.Sink(t, n.Receiver).Addr)
	require.NoError(t, err)
	return onlyStats(t, nettb, "eth0").Dropped.Packets > before
}

func TestACorrectedListOfSitesReachesTheKernel(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("set", "eth0", "--mode", "police", "--subscribers", subscribersFile(t, "a,10.0.1.2,1gbit,,,north"),
		"--rule", "r", "--site", "north east", "--rate", "1pps")
	assert.False(t, isBlocked(t, nettb, n))
	nettb.Must(words("set eth0 --rule r --site north,east")...)
	assert.True(t, isBlocked(t, nettb, n))
}

func TestASiteWithACommaIsOneName(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	file := subscribersFile(t, `a,10.0.1.2,1gbit,,,"Mill Road, north"`)
	applied := nettb.Must("apply", "-f", configFile(t,
		`{target: eth0, mode: police, subscribers: `+file+`, rules: [{name: r, site: ["Mill Road, north"], rate: 1pps}]}`))
	assert.NotContains(t, applied.Stderr, "no subscriber has site")
	exported := nettb.Must("export").Stdout
	nettb.Must("clear", "--all")
	require.Zero(t, runWithInput(nettb, exported, "apply", "-f", "-").Code)
	assert.True(t, isBlocked(t, nettb, n))

	nettb.Must("set", "eth0", "--rule", "r", "--site", "Mill Road, north")
	assert.False(t, isBlocked(t, nettb, n), "unquoted, these are two names")
	nettb.Must("set", "eth0", "--rule", "r", "--site", `"Mill Road, north"`)
	assert.True(t, isBlocked(t, nettb, n))
	assertRefused(t, nettb.Run("set", "eth0", "--rule", "r", "--site", `"Mill Road, north`), 2, "has a quote that does not enclose")
}

func TestAQuotaOfBothBesideAnExemptSite(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("set", "eth0", "--subscribers", subscribersFile(t, "a,10.0.1.2,1gbit,,,office"), "--rule", "staff", "--site", "office", "--exempt")
	assert.Contains(t, nettb.Must(words("set eth0 --quota 2kB/day --quota-both")...).Stderr, "rule staff is exempt in this direction only")
	assert.Equal(t, []string{"eth0 egress", "eth0 ingress"}, limitsListed(t, nettb))
	nettb.Must("status")
}
