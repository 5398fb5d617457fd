package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// runInPrivateMounts runs nettb in a mount namespace of its own, as `ip netns exec` does. There
// /run is empty, but for a network namespace that `ip netns` calls "blue".
func runInPrivateMounts(t *testing.T, nettb *labtest.Runner, blue *lab.Namespace, args ...string) labtest.Result {
	t.Helper()
	return nettb.RunWithNamespaceIn("/run/netns", blue, args...)
}

func TestALimitThatWouldVanishIsRefused(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	before := labtest.Snapshot(t, network.Sender, nettb.StateDir)
	refused := runInPrivateMounts(t, nettb, network.Receiver.Namespace, words("set eth0 --rate 1mbit")...)
	assertRefused(t, refused, 1, "would vanish", "netns:NAME/INTERFACE", "mount ")
	assert.Equal(t, before, labtest.Snapshot(t, network.Sender, nettb.StateDir))

	examined := runInPrivateMounts(t, nettb, network.Receiver.Namespace, "doctor")
	assert.Equal(t, 1, examined.Code)
	assert.Regexp(t, `failed +bpffs +the limit would vanish`, examined.Stdout)
}

func TestATargetInANamedNamespace(t *testing.T) {
	for maker, folder := range map[string]string{"ip": "/run/netns", "docker": "/run/docker/netns"} {
		t.Run(maker, func(t *testing.T) { testNamedNamespace(t, folder) })
	}
}

func testNamedNamespace(t *testing.T, folder string) {
	t.Parallel()
	nettb, network := onPair(t)
	run := func(line string) labtest.Result {
		return nettb.RunWithNamespaceIn(folder, network.Receiver.Namespace, words(line)...)
	}
	nettb.Must("set", "lo") // mounts the bpffs outside

	set := run("set netns:blue/eth0 --rate 1mbit")
	assert.Contains(t, set.Stdout, "netns:blue/eth0 egress: created", set.Stderr)
	assert.Contains(t, run("status netns:blue/eth0").Stdout, "netns:blue/eth0 egress: enforced")
	assert.Equal(t, "enforced", onlyStatus(t, nettb.In(network.Receiver.Namespace), "eth0").State)
	assert.Equal(t, 1, run("status eth0").Code, "the caller's own eth0 has no limit")

	assertRefused(t, run("set netns:red/eth0"), 2, "namespace red does not exist")
	assertRefused(t, run("set netns:blue/eth9"), 2, "netns:blue/eth9 does not exist")
	assert.Equal(t, "netns:blue/eth0 egress: removed\n", run("clear netns:blue/eth0").Stdout)
	assert.Equal(t, []string{"lo egress"}, limitsListed(t, nettb))
}

func TestATargetInTheNamespaceOfAProcess(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	resident := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, network.Receiver.Start(resident))
	t.Cleanup(func() { _ = resident.Wait() })
	target := fmt.Sprintf("pid:%d/eth0", resident.Process.Pid)

	nettb.Must("set", target, "--ingress", "--rate", "1kbit", "--burst", "1kB")
	assert.Equal(t, []string{target + " ingress"}, limitsListed(t, nettb))
	_, err := lab.UDP{Count: 20}.Send(t.Context(), network.Sender, labtest.Sink(t, network.Receiver).Addr)
	require.NoError(t, err)
	assert.NotZero(t, onlyStats(t, nettb, target).Dropped)

	assertRefused(t, nettb.Run("set", "pid:2147483647/eth0"), 2, "process 2147483647 does not exist")
	nettb.Must("clear", target)
	assert.Empty(t, limitsListed(t, nettb))
}
