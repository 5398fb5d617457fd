package lockout

import (
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
)

func TestWhichLimitsChoke(t *testing.T) {
	c := Connection{netip.MustParseAddrPort("192.0.2.7:50000"), netip.MustParseAddrPort("10.0.0.1:22"), []string{"eth0"}}
	for entry, want := range map[string]bool{
		"target: eth0, rate: 63kbit":                                                      true,
		"target: eth0, rate: 64kbit":                                                      false,
		"target: eth1, rate: 1kbit":                                                       false,
		"target: eth0, rate: 1gbit, flow-rate: 5pps":                                      true,
		"target: eth0, rate: 1kbit, observe: true":                                        false,
		"target: eth0, rate: 1kbit, rules: [{name: a, sport: 22, exempt: true}]":          false,
		"target: eth0, rate: 1kbit, rules: [{name: a, dport: 22, exempt: true}]":          true,
		"target: eth0, rate: 1kbit, rules: [{name: a, mark: 1, exempt: true}]":            true,
		"target: eth0, flow-rate: 1kbit, rules: [{name: a, sport: 22, flow-rate: 1mbit}]": false,
		"target: eth0, rules: [{name: a, proto: udp, rate: 1kbit}]":                       false,
		"target: eth0, rules: [{name: a, dst: 192.0.2.0/24, rate: 1kbit}]":                true,
		"target: eth0, ingress: true, rules: [{name: a, dst: 192.0.2.0/24, rate: 1kbit}]": false,
	} {
		file, err := config.Load("-", strings.NewReader("{version: 1, limits: [{"+entry+"}]}"))
		require.NoError(t, err)
		only := file.Entries[0]
		_, chokes := c.Chokes(loader.Change{Target: only.Target, Direction: only.Direction, After: &only.Limit})
		assert.Equal(t, want, chokes, entry)
	}
}

func TestWhichQuotasChoke(t *testing.T) {
	c := Connection{netip.MustParseAddrPort("192.0.2.7:50000"), netip.MustParseAddrPort("10.0.0.1:22"), []string{"eth0"}}
	for settings, want := range map[string]bool{
		"quota: 1TB/month":                                              true,
		"quota: 1TB/month, over-quota: 8kbit":                           true,
		"quota: 1TB/month, over-quota: 1mbit":                           false,
		"quota: 1TB/month, over-quota: count":                           false,
		"quota: 1TB/month, rules: [{name: a, sport: 22, exempt: true}]": false,
		"rules: [{name: a, proto: tcp, quota: 1GB/day}]":                true,
	} {
		file, err := config.Load("-", strings.NewReader("{version: 1, limits: [{target: eth0, "+settings+"}]}"))
		require.NoError(t, err)
		assert.Equal(t, want, c.ChokesOverQuota(loader.Change{Target: file.Entries[0].Target, After: &file.Entries[0].Limit}), settings)
	}
}

func TestAConnectionPassesThePortsOfABridge(t *testing.T) {
	n := labtest.Pair(t)
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "br0"}}
	address, err := netlink.ParseAddr("10.9.0.1/24")
	require.NoError(t, err)
	inside := n.Sender.Netlink
	require.NoError(t, inside.LinkAdd(bridge))
	require.NoError(t, errors.Join(inside.LinkSetMaster(n.Sender.Link(), bridge), inside.AddrAdd(bridge, address), inside.LinkSetUp(bridge)))
	require.NoError(t, n.Sender.Do(func() error {
		found, _ := parse("::ffff:10.9.0.2 50000 ::ffff:10.9.0.1 22")
		assert.Equal(t, []string{"br0", "eth0"}, found.Interfaces)
		return nil
	}))
}

// As under sudo, only the parent has the variable.
func TestFindAsksTheProcessesAbove(t *testing.T) {
	if os.Getenv("NETTB_TEST_BELOW") != "" {
		found, _ := Find()
		assert.Equal(t, "[fd00::7]:50000", found.Client.String())
		return
	}
	cmd := exec.Command("sh", "-c", `env -u SSH_CONNECTION "$0" -test.run=^TestFindAsksTheProcessesAbove$; exit`, os.Args[0])
	cmd.Env = append(os.Environ(), "NETTB_TEST_BELOW=1", "SSH_CONNECTION=fd00::7 50000 fd00::1 22")
	output, err := labtest.Namespace(t).Output(cmd)
	assert.NoError(t, err, "%s", output)
}
