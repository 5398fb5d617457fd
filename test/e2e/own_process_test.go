package e2e

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProcessInTheCallersNamespaceIsNoTarget(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, network := onPair(t)
	neighbour := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, network.Sender.Start(neighbour))
	t.Cleanup(func() { _ = neighbour.Wait() })
	process := fmt.Sprint("pid:", neighbour.Process.Pid)
	target := process + "/eth0"

	assertRefused(t, nettb.Run("set", process, "--rate", "1mbit"), 2, "a network namespace of its own", "`nettb run`")
	assertRefused(t, nettb.Run("set", target, "--rate", "1mbit"), 2, "name eth0 to limit them all", "`nettb run`")
	assertRefused(t, nettb.Run("set", process+"/eth*", "--rate", "1mbit"), 2, "`nettb run`")
	assert.Empty(t, limitsListed(t, nettb))

	nettb.Must("set", "eth0", "--rate", "1mbit")
	nettb.Run("clear", target)
	assert.Equal(t, []string{"eth0 egress"}, limitsListed(t, nettb), "the interface's own limit is not the process's")
	nettb.Must("clear", "eth0")

	// From another namespace the target is allowed, and is stored as an earlier release stored it from this one.
	for _, name := range []string{target, "eth0"} {
		nettb.In(network.Receiver.Namespace).Must("set", target, "--rate", "1mbit")
		assert.Equal(t, "enforced", onlyStatus(t, nettb, name).State)
		nettb.Must("clear", name)
		assert.Empty(t, limitsListed(t, nettb))
	}
}
