package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// withInterfaces makes a namespace with the two ends of a veth in it.
func withInterfaces(t *testing.T, name, peer string) *labtest.Runner {
	t.Parallel()
	ns := labtest.Namespace(t)
	require.NoError(t, ns.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name}, PeerName: peer}))
	return labtest.Nettb(t, ns)
}

func TestAnExistingNameIsNoPattern(t *testing.T) {
	nettb := withInterfaces(t, "a[0]", "a0")
	nettb.Must(words("set a[0] --mode police --rate 1mbit")...)
	assert.Equal(t, []string{"a[0] egress"}, limitsListed(t, nettb))

	nettb.Must(words("set a0 --mode police --rate 2mbit")...)
	exported := nettb.Must("export").Stdout
	assert.Equal(t, "a[0] egress: removed\n", nettb.Must("clear", "a[0]").Stdout)
	assert.Equal(t, 1, nettb.Run("status", "a[0]").Code, "the limit of a0 is not its own")
	require.Zero(t, runWithInput(nettb, exported, "apply", "-f", "-").Code)
	assert.Equal(t, exported, nettb.Must("export").Stdout)

	nettb.Must("apply", "-f", configFile(t, `{target: "a*", mode: police, rate: 3mbit}`, `{target: "a[0]", mode: police, rate: 4mbit}`))
	assert.Contains(t, nettb.Must("status", "a[0]").Stdout, "of 4mbit", "an exact name beats a pattern")
}

func TestANameThatIsABrokenPatternIsExported(t *testing.T) {
	nettb := withInterfaces(t, "v0", "v1")
	for name, renamed := range map[string]string{"v0": "v[", "v1": "v\x1b"} {
		nettb.Must("set", name, "--mode", "police", "--rate", "1mbit")
		require.Zero(t, nettb.Exec(exec.Command("ip", "link", "set", name, "down", "name", renamed)).Code)
	}
	exported := nettb.Run("export")
	assert.Equal(t, 1, exported.Code)
	assert.Contains(t, exported.Stderr, "is left out, as a file cannot hold its name")
	nettb.Must("clear", "--all")
	require.Zero(t, runWithInput(nettb, exported.Stdout, "apply", "-f", "-").Code)
	assert.Equal(t, []string{"v[ egress"}, limitsListed(t, nettb))
}

func TestAnExistingNameIsNoPatternAsASource(t *testing.T) {
	nettb := withInterfaces(t, "a[0]", "a0")
	other, err := nettb.Namespace.Netlink.LinkByName("a0")
	require.NoError(t, err)
	nettb.Must(words("set lo --rule guests --from a[0]")...)
	require.NoError(t, nettb.Namespace.Netlink.LinkSetName(other, "b0"))
	assert.Equal(t, "lo egress: unchanged", firstLine(nettb.Must("set", "lo").Stdout), "the rule never rested on a0")
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
