package serve_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// asContainer runs a command with only its own cgroup in sight, as Docker does by default.
const asContainer = `unshare --cgroup --mount sh -ec 'umount -l "$0"; mount -t cgroup2 -o ro cgroup2 "$0"; exec "$@"' "$0" "$@"`

// serveInContainer sets a rule on the cgroup of a job, and then serves the same file from a
// container. The script is process 1 of a new PID namespace, and gets the container's command.
func serveInContainer(t *testing.T, script string) (h host, service *servetest.Daemon, job string) {
	h = newHost(t)
	root, err := cgroup.Root()
	require.NoError(t, err)
	slice, err := os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	job, container := filepath.Join(slice, "job"), filepath.Join(slice, "container")
	for _, folder := range []string{slice, job, container} {
		require.NoError(t, os.MkdirAll(folder, 0o755))
		t.Cleanup(func() { servetest.Await(t, folder+" to empty", func() bool { return os.Remove(folder) == nil }) })
	}
	h.save("{target: eth0, mode: police, rules: [{name: job, cgroup: /" + filepath.Base(slice) + "/job, rate: 1mbit}]}")
	h.nettb.Must("apply", "-f", h.file)

	folder, err := os.Open(container)
	require.NoError(t, err)
	defer folder.Close()
	cmd := exec.Command("sh", "-ec", "mount -t proc proc /proc; "+script, root,
		labtest.Binary(t, "nettb"), "serve", "--config", h.file, "--state-dir", h.nettb.StateDir)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, UseCgroupFD: true, CgroupFD: int(folder.Fd()),
	}
	service = servetest.Launch(t, h.nettb, cmd)
	t.Cleanup(func() { service.Stop(syscall.SIGKILL) })
	service.AwaitLog("msg=ready", 1)
	return h, service, job
}

const ruleEnforced = "eth0 egress file enforced 0mbit"

// As in compose.yaml, where process 1 is the host's.
func TestCgroupRulesWorkFromAContainerWithTheHostsProcesses(t *testing.T) {
	h, _, job := serveInContainer(t, asContainer+" & wait")
	require.Equal(t, []string{ruleEnforced}, servetest.Limits(t, h.nettb))
	require.NoError(t, os.Remove(job))
	require.NoError(t, os.Mkdir(job, 0o755))
	servetest.AwaitLimits(t, h.nettb, ruleEnforced)
}

func TestCgroupRulesAreLeftAloneFromAContainerThatCannotSeeThem(t *testing.T) {
	h, service, _ := serveInContainer(t, "exec "+asContainer)
	assert.Contains(t, service.Log(), "out of sight from this private cgroup namespace")
	assert.Contains(t, h.nettb.Run("status").Stdout, "cannot be applied")
	service.Stop(syscall.SIGKILL)
	servetest.AwaitLimits(t, h.nettb, ruleEnforced)
}
