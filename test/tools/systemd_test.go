//go:build tools

package tools

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// installUnits copies the units and the config file into a folder, with paths as scripts/install sets them.
func installUnits(t *testing.T) (dir string) {
	dir = t.TempDir()
	paths := strings.NewReplacer("/usr/bin/nettb", labtest.Binary(t, "nettb"), "/etc/nettb/", dir+"/")
	for _, name := range []string{"nettb.service", "nettb-network.service", "run-nettb-bpf.mount", "nettb.yaml"} {
		text, err := os.ReadFile("../../packaging/" + name)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(paths.Replace(string(text))), 0o644))
	}
	return dir
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	dir := installUnits(t)
	output, err := exec.Command("systemd-analyze", "verify", "--man=no", dir+"/nettb.service", dir+"/nettb-network.service", dir+"/run-nettb-bpf.mount").CombinedOutput()
	assert.NoError(t, err)
	assert.NotContains(t, string(output), "nettb", "a misspelt directive is only a warning")
}

// bootScript starts systemd as the first process of new namespaces, with no unit but those of
// $SYSTEMD_UNIT_PATH and with nothing of the machine's that it could change.
const bootScript = `set -e
mount -t proc proc /proc
mount --bind -o ro /proc/sys /proc/sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs -o mode=755 tmpfs /dev
mknod -m 666 /dev/null c 1 3
mknod -m 666 /dev/zero c 1 5
mknod -m 666 /dev/full c 1 7
mknod -m 666 /dev/random c 1 8
mknod -m 666 /dev/urandom c 1 9
mknod -m 666 /dev/tty c 5 0
mknod -m 666 /dev/ptmx c 5 2
mount --bind -o ro /etc /etc
mount --bind -o ro /var /var
mount -t tmpfs -o mode=755 tmpfs /var/lib
if [ -e /bin/kill ]; then mount --bind /dev/null /bin/kill; fi # as on a machine without procps
mount --make-rshared /
exec /lib/systemd/systemd --unit=basic.target --log-target=null --default-standard-output=null`

// bootSystemd returns a way to run commands beside the new systemd.
func bootSystemd(t *testing.T, runner *labtest.Runner, units string) func(command ...string) labtest.Result {
	for _, target := range []string{"sysinit", "basic", "network-pre", "local-fs"} {
		require.NoError(t, os.WriteFile(filepath.Join(units, target+".target"), []byte("[Unit]\nDefaultDependencies=no\nConflicts=shutdown.target\n"), 0o644))
	}
	root, err := cgroup.Root()
	require.NoError(t, err)
	slice, err := os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	t.Cleanup(func() {
		servetest.Await(t, "the cgroups to empty", func() bool { return exec.Command("find", slice, "-type", "d", "-delete").Run() == nil })
	})
	folder, err := os.Open(slice)
	require.NoError(t, err)
	defer folder.Close()

	cmd := exec.Command("unshare", "--mount", "--cgroup", "--uts", "--ipc", "sh", "-c", bootScript)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "container=nettb-test", "SYSTEMD_UNIT_PATH=" + units, "SYSTEMD_GENERATOR_PATH=/dev/null"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, UseCgroupFD: true, CgroupFD: int(folder.Fd())}
	manager := servetest.Launch(t, runner, cmd)
	t.Cleanup(func() { manager.Stop(syscall.SIGKILL) })
	pid := strconv.Itoa(manager.Pid())
	servetest.Await(t, "systemd", func() bool {
		name, _ := os.ReadFile("/proc/" + pid + "/comm")
		_, err := os.Stat("/proc/" + pid + "/root/run/systemd/private")
		return string(name) == "systemd\n" && err == nil
	})
	return func(command ...string) labtest.Result {
		return runner.Exec(exec.Command("nsenter", append([]string{"--target", pid, "--mount", "--pid", "--cgroup"}, command...)...))
	}
}

func TestServiceWorksInItsSandbox(t *testing.T) {
	t.Parallel()
	units, nettb := installUnits(t), labtest.Binary(t, "nettb")
	require.NoError(t, os.WriteFile(units+"/job.service", []byte("[Service]\nType=exec\nExecStart=/bin/sleep 600\nUser=nobody\nPrivateNetwork=yes\n"), 0o644))
	run := bootSystemd(t, labtest.Nettb(t, labtest.Pair(t).Sender.Namespace), units)
	must := func(command ...string) string {
		result := run(command...)
		require.Zero(t, result.Code, "%s: %s%s", command, result.Stdout, result.Stderr)
		return strings.TrimSpace(result.Stdout)
	}
	awaitEnforced := func(target string) {
		servetest.Await(t, target+" to be limited", func() bool {
			status := run(nettb, "status", target)
			return status.Code == 0 && strings.Contains(status.Stdout, "enforced") && !strings.Contains(status.Stdout, "pending")
		})
	}
	must("systemctl", "start", "nettb", "job")
	assert.JSONEq(t, `{"targets": []}`, must(nettb, "status", "--json"), "the installed file sets no limit")

	inJob := "pid:" + must("systemctl", "show", "--value", "--property", "MainPID", "job") + "/lo"
	require.NoError(t, os.WriteFile(units+"/nettb.yaml", fmt.Appendf(nil, `{version: 1, limits: [{target: %q, rate: 1mbit},
		{target: eth0, rate: 1mbit, quota: 1GB/day, rules: [{name: job, cgroup: /system.slice/job.service, rate: 1mbit}]}]}`, inJob), 0o644))
	must("systemctl", "reload", "nettb")
	awaitEnforced(inJob)
	must("systemctl", "restart", "job")
	awaitEnforced("eth0")

	require.NoError(t, os.WriteFile(units+"/nettb.yaml", []byte("version: 2"), 0o644))
	assert.NotZero(t, run("systemctl", "reload", "nettb").Code)
	assert.Equal(t, "0", must("systemctl", "show", "--value", "--property", "NRestarts", "nettb"))
	must("systemctl", "stop", "nettb")
	assert.Contains(t, must("cat", "/var/lib/nettb/usage.db"), "eth0 egress")
	awaitEnforced("eth0")
}

// Snaps and Flatpaks ask systemd for a scope in the same way.
func TestRunFollowsACommandIntoASystemdScope(t *testing.T) {
	t.Parallel()
	units, nettb, n := installUnits(t), labtest.Binary(t, "nettb"), labtest.Pair(t)
	run := bootSystemd(t, labtest.Nettb(t, n.Sender.Namespace), units)
	script, err := lab.TCP{}.NewScript(t.Context(), n.Receiver, true)
	require.NoError(t, err)
	// The wait is for a busy machine, on which the gap has no bound.
	job := "sleep 0.5; grep ^0:: /proc/self/cgroup; timeout 2 bash -c '" + script.Args[2] + "' | wc -c"
	result := run(nettb, "run", "--ingress-rate", "1mbit", "systemd-run", "--quiet", "--scope", "--unit", "app", "sh", "-c", job)
	assert.Empty(t, result.Stderr)
	var received int
	_, err = fmt.Sscanf(result.Stdout, "0::/system.slice/app.scope\n%d", &received)
	require.NoError(t, err, result.Stdout)
	assert.Positive(t, received)
	assert.Less(t, received, 1_000_000, "250 kB are due")
}

func TestARunningProcessStaysInItsUnit(t *testing.T) {
	t.Parallel()
	units, nettb, n := installUnits(t), labtest.Binary(t, "nettb"), labtest.Pair(t)
	writeUnits(t, units, map[string]string{"job.service": "[Service]\nExecStart=/bin/sleep 600\n"})
	run := bootSystemd(t, labtest.Nettb(t, n.Sender.Namespace), units)
	output := func(command ...string) string { return strings.TrimSpace(run(command...).Stdout) }
	require.Zero(t, run("systemctl", "start", "job").Code)
	pid := output("systemctl", "show", "--value", "--property", "MainPID", "job")
	limit := func(unit string) {
		require.Zero(t, run("systemd-run", "--unit", unit, nettb, "run", "--rate", "1mbit", "--interface", "eth0", "--pid", pid).Code)
		servetest.Await(t, "the limit", func() bool { return strings.Contains(output(nettb, "status"), "sleep/"+pid) })
	}
	limit("killed")
	require.Zero(t, run("systemctl", "daemon-reload").Code)
	assert.Contains(t, output("systemctl", "status", pid), "job.service")

	require.Zero(t, run("systemctl", "kill", "--signal", "KILL", "killed").Code)
	servetest.Await(t, "the limit to go", func() bool {
		return output(nettb, "status") == "" && output("grep", "^0::", "/proc/"+pid+"/cgroup") == "0::/system.slice/job.service"
	})

	limit("limit")
	require.Zero(t, run("systemctl", "stop", "job").Code)
	servetest.Await(t, "nettb to end with the unit", func() bool { return run("systemctl", "is-active", "limit").Code != 0 })
	assert.NotZero(t, run("test", "-e", "/proc/"+pid).Code)
	assert.Empty(t, output("find", "/sys/fs/cgroup", "-name", "nettb-run-*"))
}

// A socket belongs to the cgroup that it was made in, which for these units is not the service's.
func TestASocketActivatedServiceIsMatchedByItsSlice(t *testing.T) {
	t.Parallel()
	units, nettb, n := installUnits(t), labtest.Binary(t, "nettb"), labtest.Pair(t)
	const bytes = 100_000
	for name, text := range map[string]string{
		"files.socket":   "[Socket]\nListenStream=873\nAccept=yes\nSlice=files.slice\n",
		"files@.service": fmt.Sprintf("[Service]\nExecStart=/bin/head -c %d /dev/zero\nStandardOutput=socket\nSlice=files-workers.slice\n", bytes),
		"nettb.yaml": `{version: 1, limits: [{target: eth0, rules: [
			{name: service, cgroup: /files.slice/files-workers.slice}, {name: both, cgroup: /files.slice}]}]}`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(units, name), []byte(text), 0o644))
	}
	run := bootSystemd(t, labtest.Nettb(t, n.Sender.Namespace), units)
	for _, started := range [][]string{{"files.socket", "files-workers.slice"}, {"nettb"}} {
		require.Zero(t, run(append([]string{"systemctl", "start"}, started...)...).Code)
	}

	var conn net.Conn
	require.NoError(t, n.Receiver.Do(func() (err error) {
		conn, err = net.Dial("tcp", n.Sender.IPv4.String()+":873")
		return err
	}))
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err := io.ReadFull(conn, make([]byte, bytes))
	require.NoError(t, err)

	type counted struct {
		Passed struct{ Bytes int }
		Rules  []counted
	}
	rules := labtest.Decode[struct{ Targets []counted }](t, run(nettb, "stats", "--json")).Targets[0].Rules
	assert.Zero(t, rules[0].Passed.Bytes)
	assert.Greater(t, rules[1].Passed.Bytes, bytes)
}
