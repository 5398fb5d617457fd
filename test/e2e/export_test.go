package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestExportWritesThePatternThatNamedAnInterface(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	for name, steps := range map[string][]labtest.Step{
		"from a file": {{Line: "nettb apply -f -", Input: `{version: 1, limits: [{target: "wg*", rate: 2mbit}, {target: "w*", rate: 9mbit}, {target: wg0, rate: 3mbit}]}`}},
		"typed": {
			{Line: "nettb set 'w*' --rate 9mbit"}, {Line: "nettb set 'wg*' --rate 2mbit"}, {Line: "nettb set wg0 --rate 3mbit"},
			{Line: "nettb set 'wg*' --rule gone --dport 22 --exempt"}, {Line: "nettb clear 'wg*' --rule gone"},
		},
		"after a trial": {
			{Line: "nettb set 'w*' --rate 9mbit"}, {Line: "nettb set 'wg*' --rate 2mbit"},
			{Line: "nettb set 'wg*' --rate 1kbit --for 1h"}, {Line: "nettb set wg0 --rate 3mbit"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ns := labtest.Namespace(t)
			nettb := labtest.Nettb(t, ns)
			connectLate(t, ns, "wg0")
			for _, step := range steps {
				nettb.Follow(step, t.TempDir())
			}
			export := nettb.Must("export").Stdout
			assert.NotContains(t, export, "gone")
			nettb.Must("clear", "--all")
			connectLate(t, ns, "wg1")
			connectLate(t, ns, "wlan0")
			require.Zero(t, runWithInput(nettb, export, "apply", "-f", "-").Code, export)
			assert.Equal(t, []string{"wg0 egress file enforced 3mbit", "wg1 egress file enforced 2mbit", "wlan0 egress file enforced 9mbit"}, servetest.Limits(t, nettb))
		})
	}
}

func TestANarrowerPatternStartsFromAWiderOne(t *testing.T) {
	skipIfEmulated(t)
	nettb := withInterfaces(t, "wg0", "wg1")
	nettb.Must(words("set w* --mode police --rate 5mbit")...)
	nettb.Must(words("set wg* --flow-rate 1mbit")...)
	nettb.Must("clear", "wg1")
	export := nettb.Must("export")
	assert.Contains(t, export.Stdout, "- target: wg*\n    rate: 5mbit\n    flow-rate: 1mbit\n")
	assert.Contains(t, export.Stderr, "wg1 egress has no limit now")
}

func TestAFileThatIsOnlySavedIsNeverTakenForApplied(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	ns := labtest.Pair(t).Sender.Namespace
	nettb := serveRunner(t, ns)
	late := connectLate(t, ns, "late0")
	path := configFile(t, "{target: eth0, rate: 1mbit}", "{target: late0, rate: 2mbit}")
	service := servetest.Serve(t, nettb, "--config", path)
	saveConfig(t, path, "{target: eth0, rate: 1mbit}")

	// Another writer sweeps the limit before the service hears that its interface has gone.
	resume := service.Pause(nettb.StateDir)
	require.NoError(t, ns.Netlink.LinkDel(late.Link()))
	nettb.Must("clear", "lo")
	resume()
	servetest.AwaitLimits(t, nettb, "eth0 egress file enforced 1mbit", "late0 egress file pending 2mbit")

	// What was applied counts, whatever has been saved since.
	resume = service.Pause(nettb.StateDir)
	saveConfig(t, path, "{target: eth0, rate: 4mbit}", "{target: late1, rate: 5mbit, optional: true}")
	nettb.Must("apply", "--prune", "-f", path)
	saveConfig(t, path)
	resume()
	connectLate(t, ns, "late1")
	servetest.AwaitLimits(t, nettb, "eth0 egress file enforced 4mbit", "late1 egress file enforced 5mbit")
}

func TestARecreatedInterfaceStaysBrokenUntilItIsSetAgain(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	ns := labtest.Namespace(t)
	nettb := labtest.Nettb(t, ns)
	link := connectLate(t, ns, "wg0")
	nettb.Must(words("set wg0 --rate 2mbit")...)
	nettb.Must(words("set wg0 --ingress --rate 3mbit")...)
	require.NoError(t, ns.Netlink.LinkDel(link.Link()))
	connectLate(t, ns, "wg0")
	nettb.Must("set", "wg0")
	assert.Equal(t, []string{"wg0 egress set enforced 2mbit", "wg0 ingress set broken 3mbit"}, servetest.Limits(t, nettb))
	nettb.Must("set", "wg0", "--ingress")
	assert.Equal(t, []string{"wg0 egress set enforced 2mbit", "wg0 ingress set enforced 3mbit"}, servetest.Limits(t, nettb))
}

func TestARecreatedInterfaceKeepsNoFollowerOfAQuotaThatIsGone(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	ns := labtest.Namespace(t)
	nettb := labtest.Nettb(t, ns)
	link := connectLate(t, ns, "wg0")
	nettb.Must(words("set wg0 --rate 2mbit --quota 1GB/day --quota-both")...)
	require.NoError(t, ns.Netlink.LinkDel(link.Link()))
	connectLate(t, ns, "wg0")
	nettb.Must(words("set wg0 --quota none")...)
	assert.Equal(t, []string{"wg0 egress set enforced 2mbit"}, servetest.Limits(t, nettb))
}
