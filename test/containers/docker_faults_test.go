//go:build containers

package containers

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// Once a container has restarted, only the record remembers a limit that was set by hand.
func (e *engine) testFailedChange(t *testing.T) {
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	nettb.Must("set", "container:web", "--rate", "8mbit")
	web.restart()

	pins := filepath.Join(nettb.StateDir, "bpf")
	require.NoError(t, unix.Mount("", pins, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
	assert.Contains(t, nettb.Run("set", "container:web", "--rate", "4mbit").Stderr, "read-only")
	require.NoError(t, unix.Mount("", pins, "", unix.MS_REMOUNT|unix.MS_BIND, ""))

	nettb.Must("set", "container:web")
	assert.Equal(t, []string{"container:web egress set enforced 8mbit"}, servetest.Limits(t, nettb))
}

// The container restarts after the kill, so whichever revision was in force has lost its interfaces.
func (e *engine) testKilledChange(t *testing.T) {
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	nettb.Must("set", "container:web", "--rate", "8mbit")
	change := func(step int) int {
		steps, err := labtest.KillAfter(e.host, nettb.Command("set", "container:web", "--rate", "4mbit", "--mode", "police"), step)
		require.NoError(t, err)
		return steps
	}
	restore := func() { nettb.Must("set", "container:web", "--rate", "8mbit", "--mode", "auto") }
	steps := change(0)
	for _, step := range []int{steps / 4, steps / 2, 3 * steps / 4, steps - 2} {
		restore()
		change(step)
		web.restart()
		nettb.Must("set", "container:web")
		assert.Contains(t, [][]string{{"container:web egress set enforced 8mbit"}, {"container:web egress set enforced 4mbit"}},
			servetest.Limits(t, nettb), "killed after step %d of %d", step, steps)
	}
}
