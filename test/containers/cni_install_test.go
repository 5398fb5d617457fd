//go:build containers

package containers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

const cniNewEntry = `{"type": "nettb-cni", "capabilities": {"bandwidth": true}}`

func cniListText(entries ...string) string {
	return fmt.Sprintf(`{"name": "pods", "cniVersion": "0.3.1", "plugins": [%s]}`, strings.Join(entries, ", "))
}

func cniInstall(t *testing.T, dir string) (output string, err error) {
	t.Helper()
	data, err := cniInstaller(t, cniPluginFolder(t), dir).CombinedOutput()
	return string(data), err
}

func cniInstaller(t *testing.T, binDir, conf string, flags ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), labtest.Binary(t, "nettb-cni"), append([]string{"install", "--bin-dir", binDir, "--conf", conf}, flags...)...)
}

// cniPluginFolder is a runtime's folder of plugins, with some of the standard ones.
func cniPluginFolder(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"bridge", "ptp", "portmap"} {
		require.NoError(t, os.Symlink(filepath.Join(cniStandardPlugins, name), filepath.Join(dir, name)))
	}
	return dir
}

func cniReadFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestCNIInstallChainsOnce(t *testing.T) {
	t.Parallel()
	const (
		flannel = `{"type": "flannel", "delegate": {"hairpinMode": true}, "mark": 18446744073709551615}`
		portmap = `{"type": "portmap", "capabilities": {"portMappings": true}}`
		keys    = `, "capabilities": {"bandwidth": true}, "egressRate": 1000000, "egressBurst": 2147483647}`
	)
	for before, after := range map[string]string{
		cniListText(flannel, portmap):                              cniListText(flannel, portmap, cniNewEntry),
		cniListText(flannel, `{"type": "bandwidth"`+keys, portmap): cniListText(flannel, `{"type": "nettb-cni", "replaces": "bandwidth"`+keys, portmap),
	} {
		dir := t.TempDir()
		first, second := filepath.Join(dir, "10-pods.conflist"), filepath.Join(dir, "99-other.conflist")
		require.NoError(t, os.WriteFile(first, []byte(before), 0o640))
		require.NoError(t, os.WriteFile(second, []byte(before), 0o640))
		reader, err := os.Open(first)
		require.NoError(t, err)
		defer reader.Close()

		output, err := cniInstall(t, dir)
		require.NoError(t, err, output)
		assert.JSONEq(t, after, cniReadFile(t, first))
		assert.Contains(t, cniReadFile(t, first), "18446744073709551615")
		assert.Equal(t, before, cniReadFile(t, second))
		assert.Equal(t, before, cniReadFile(t, fmt.Sprint("/proc/self/fd/", reader.Fd())), "a reader keeps the whole old file")
		once, err := os.Stat(first)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o640), once.Mode())

		output, err = cniInstall(t, dir)
		require.NoError(t, err, output)
		twice, err := os.Stat(first)
		require.NoError(t, err)
		assert.True(t, os.SameFile(once, twice), "a runtime reloads on every write")
		files, err := os.ReadDir(dir)
		require.NoError(t, err)
		assert.Len(t, files, 2)
	}
}

func TestCNIInstallLeavesAListThatItWouldBreak(t *testing.T) {
	t.Parallel()
	const ptp = `{"type": "ptp"}`
	for list, message := range map[string]string{
		`{"name": "pods", "cniVersion": "1.0.0", "type": "multus"}`: `no "plugins"`,
		strings.Replace(cniListText(ptp), "0.3.1", "0.2.0", 1):      `cniVersion is "0.2.0"`,
		cniListText(ptp)[:40]: "unexpected end",
		cniListText(ptp, `{"type": "bandwidth"}`, cniNewEntry):        "keep one",
		cniListText(ptp, `{"type": "bandwidth", "ingressRate": 123}`): "ingressRate 123bit",
	} {
		path := filepath.Join(t.TempDir(), "10-pods.conf")
		require.NoError(t, os.WriteFile(path, []byte(list), 0o600))
		output, err := cniInstall(t, path)
		assert.Error(t, err)
		assert.Contains(t, output, message)
		assert.Equal(t, list, cniReadFile(t, path))
	}
}

func TestCNIInstallRefusesAFolderThatTheRuntimeDoesNotUse(t *testing.T) {
	t.Parallel()
	path, list := filepath.Join(t.TempDir(), "10-pods.conflist"), cniListText(`{"type": "ptp"}`)
	require.NoError(t, os.WriteFile(path, []byte(list), 0o600))
	output, err := cniInstaller(t, t.TempDir(), path).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "the runtime looks elsewhere")
	assert.Equal(t, list, cniReadFile(t, path))

	require.NoError(t, cniInstaller(t, t.TempDir(), path, "--force").Run())
	assert.Contains(t, cniReadFile(t, path), "nettb-cni")
}

func TestCNIInstallEveryMakesAnnotationsWork(t *testing.T) {
	n := newCNINode(t)
	t.Setenv("NETTB_STATE_DIR", n.nettb.StateDir)
	plugins, networks := cniPluginFolder(t), t.TempDir()
	installer := cniInstaller(t, plugins, networks, "--every=20ms")
	require.NoError(t, n.host.Start(installer))

	// The network's own agent writes its list late, and again when it restarts.
	path := filepath.Join(networks, "10-pods.conflist")
	for range 2 {
		require.NoError(t, os.WriteFile(path, []byte(cniListText(n.maker("bridge"))), 0o600))
		require.Eventually(t, func() bool {
			data, _ := os.ReadFile(path)
			return strings.Contains(string(data), "nettb-cni")
		}, time.Minute, 10*time.Millisecond)
	}
	require.NoError(t, installer.Process.Signal(syscall.SIGTERM))
	require.NoError(t, installer.Wait())

	list, err := libcni.NetworkConfFromFile(path)
	require.NoError(t, err)
	n.runtime.Path = []string{plugins, cniStandardPlugins}
	pod := n.pod("web", list).annotated(cniBandwidth{EgressRate: 10e6, EgressBurst: 4294967295}).start()
	assertCNIHeld(t, pod.End, n.outside, 10e6)
}
