package faults

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const nobody = 65534

var (
	toRead = []uintptr{unix.CAP_NET_ADMIN}
	toLoad = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_BPF, unix.CAP_PERFMON}
)

// demote makes a command that of a user who has only these capabilities.
func (r *rig) demote(cmd *exec.Cmd, capabilities ...uintptr) *exec.Cmd {
	r.t.Helper()
	// That user may not be able to reach the binary by its path.
	binary, err := os.Open(cmd.Path)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = binary.Close() })
	cmd.Path, cmd.ExtraFiles, cmd.Dir = "/proc/self/fd/3", []*os.File{binary}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}, AmbientCaps: capabilities}
	return cmd
}

func (r *rig) asNobody(cmd *exec.Cmd, capabilities ...uintptr) labtest.Result {
	r.t.Helper()
	return r.nettb.Exec(r.demote(cmd, capabilities...))
}

// openUp lets every user reach the state folder.
func (r *rig) openUp() {
	for _, dir := range []string{filepath.Dir(r.nettb.StateDir), r.nettb.StateDir} {
		require.NoError(r.t, os.Chmod(dir, 0o755))
	}
}

func (r *rig) mountForNobody() {
	pins := filepath.Join(r.nettb.StateDir, "bpf")
	require.NoError(r.t, os.MkdirAll(pins, 0o700))
	require.NoError(r.t, unix.Mount("bpf", pins, "bpf", 0, "mode=700"))
	require.NoError(r.t, os.Chown(pins, nobody, nobody))
}

func (r *rig) requireDenied(result labtest.Result) {
	r.t.Helper()
	require.Equal(r.t, 1, result.Code, result.Stderr)
	require.Regexp(r.t, `^nettb: [^\n]*run as root[^\n]*\n$`, result.Stderr)
}

func (r *rig) works(command func() *exec.Cmd, capabilities ...uintptr) {
	r.t.Helper()
	result := r.asNobody(command(), capabilities...)
	require.Zero(r.t, result.Code, "%s: %s", command(), result.Stderr)
}

// needs checks that a command works with these capabilities, and changes nothing if one is missing.
func (r *rig) needs(command func() *exec.Cmd, capabilities ...uintptr) {
	r.t.Helper()
	before := r.traces()
	for i := range capabilities {
		r.requireDenied(r.asNobody(command(), slices.Delete(slices.Clone(capabilities), i, i+1)...))
	}
	require.Equal(r.t, before, r.traces())
	r.works(command, capabilities...)
}

func TestLeastCapabilities(t *testing.T) {
	r := newRig(t)
	r.openUp()
	require.NoError(t, os.Chown(r.nettb.StateDir, nobody, nobody))
	clean := r.traces()

	r.requireDenied(r.asNobody(r.command("set eth0"+oldFlags)(), toLoad...)) // it cannot mount the bpffs
	r.mountForNobody()
	r.needs(r.command("set eth0"+oldFlags), toLoad...)
	assert.Equal(t, oldLimit, r.inForce())

	file := r.save("nettb.yaml", "version: 1\nlimits: [{target: eth0, rate: 20mbit, flow-rate: 1pps, flow-burst: 20p}]")
	r.works(r.command("apply --check -f " + file))
	for _, line := range []string{"status", "stats", "flows", "top --count 1", "export", "apply --dry-run -f " + file} {
		r.works(r.command(line), toRead...)
	}
	r.works(r.command("apply -f "+file), toLoad...)
	r.works(r.otherBuild("upgrade"), toLoad...)
	assert.Equal(t, newLimit, r.inForce())
	r.needs(r.command("clear eth0"), toRead...)
	assert.Equal(t, clean, r.traces())

	capture, err := os.ReadFile("../../testdata/captures/twenty-packets.pcap")
	require.NoError(t, err)
	r.needs(r.command("replay --rate 1mbit "+r.save("capture.pcap", string(capture))), toLoad...)
	r.works(r.command("doctor"), toLoad...)
	servetest.Launch(t, r.nettb, r.demote(r.command("serve --config "+file)(), toLoad...)).AwaitLog("msg=ready", 1)
	assert.Equal(t, newLimit, r.inForce())
}

func TestTheDemosCapabilities(t *testing.T) {
	if labtest.Emulated() {
		t.Skip("a second demo is too much for an emulated guest")
	}
	r := newRig(t)
	r.nettb.Env = []string{"TMPDIR=/tmp"}
	r.needs(r.command("demo"), unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN)
}

func TestAnotherNamespaceNeedsSysAdmin(t *testing.T) {
	r := newRig(t)
	r.openUp()
	require.NoError(t, os.Chown(r.nettb.StateDir, nobody, nobody))
	r.mountForNobody()
	target, _ := r.resident(r.Sender.Namespace)
	set := r.command("set " + target + oldFlags)
	r.nettb = r.nettb.In(r.Receiver.Namespace)

	// The namespace's process is another user's.
	r.requireDenied(r.asNobody(set(), unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN))
	r.requireDenied(r.asNobody(set(), append(toLoad, unix.CAP_SYS_PTRACE)...))
	result := r.asNobody(set(), unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE)
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, oldLimit, r.inForce())
}

func TestAStrangerCanNeitherChangeNorBlock(t *testing.T) {
	r := newRig(t)
	r.openUp()
	r.must("set eth0" + oldFlags)
	for _, line := range []string{"set eth0" + newFlags, "clear --all", "upgrade"} {
		r.requireDenied(r.asNobody(r.command(line)()))
	}

	var paths []string
	require.NoError(t, filepath.WalkDir(r.nettb.StateDir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	require.Contains(t, paths, r.only("lock"))
	// The stranger locks all that they can open, and removes all that they can.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, unix.Setfsuid(nobody))
	for _, path := range paths {
		assert.Error(t, os.Remove(path))
		if file, err := os.Open(path); err == nil {
			t.Cleanup(func() { _ = file.Close() })
			assert.NoError(t, unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB))
		}
	}
	require.NoError(t, unix.Setfsuid(0))

	assert.Equal(t, oldLimit, r.inForce())
	r.must("set eth0" + newFlags)
	assert.Equal(t, newLimit, r.inForce())
}
