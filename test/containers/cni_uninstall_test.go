//go:build containers

package containers

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/containernetworking/cni/libcni"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// removePackage runs the package's script as dpkg does, on a machine that has only these networks.
func removePackage(t *testing.T, n *cniNode, networks, action string) labtest.Result {
	const prepare = `mkdir -p /opt/cni/bin /etc/cni/net.d && ln -s "$0" /opt/cni/bin/ && mount --bind "$1" /etc/cni/net.d && exec sh "$2" "$3"`
	cmd := exec.Command("sh", "-c", hideMachine, "sh", "sh", "-c", prepare,
		labtest.Binary(t, "nettb-cni"), networks, "../../packaging/preremove.sh", action)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return n.nettb.Exec(cmd)
}

func TestPodsStartAfterThePackageIsRemoved(t *testing.T) {
	t.Parallel()
	n, dir := newCNINode(t), t.TempDir()
	lists := map[string]string{
		"10-added.conflist":    cniListText(n.maker("ptp")),
		"20-replaced.conflist": cniListText(n.maker("ptp"), `{"type": "bandwidth", "capabilities": {"bandwidth": true}}`),
	}
	for name, list := range lists {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(list), 0o600))
		output, err := cniInstall(t, filepath.Join(dir, name))
		require.NoError(t, err, output)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "30-torn.conflist"), []byte("{"), 0o600))

	require.Zero(t, removePackage(t, n, dir, "upgrade").Code)
	assert.Contains(t, cniReadFile(t, filepath.Join(dir, "10-added.conflist")), "nettb-cni")
	result := removePackage(t, n, dir, "remove")
	require.Zero(t, result.Code, result.Stderr)

	n.runtime.Path = []string{cniStandardPlugins}
	for name, before := range lists {
		assert.JSONEq(t, before, cniReadFile(t, filepath.Join(dir, name)))
		list, err := libcni.NetworkConfFromFile(filepath.Join(dir, name))
		require.NoError(t, err)
		n.pod(name, list).start()
	}
}

func TestThePackageStaysWhileAListStillNamesThePlugin(t *testing.T) {
	t.Parallel()
	n, dir := newCNINode(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "10-pods.conflist"), []byte(cniListText(cniNewEntry)+","), 0o600))
	result := removePackage(t, n, dir, "remove")
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "10-pods.conflist: take nettb-cni out of it by hand")
}

// A runtime appends the plugins in a folder that is named after the network.
func TestALimiterInAFileOfItsOwnIsNotOverlooked(t *testing.T) {
	t.Parallel()
	n, dir := newCNINode(t), t.TempDir()
	path, list := filepath.Join(dir, "10-pods.conflist"), `{"cniVersion": "1.1.0", "name": "pods", "plugins": [{"type": "ptp"}]}`
	require.NoError(t, os.WriteFile(path, []byte(list), 0o600))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "pods"), 0o700))
	for plugin, removalCode := range map[string]int{"bandwidth": 0, "nettb-cni": 1} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "pods", "limit.conf"), []byte(`{"type": "`+plugin+`"}`), 0o600))
		output, err := cniInstall(t, path)
		assert.Error(t, err)
		assert.Contains(t, output, "pods adds "+plugin+" to it")
		assert.Equal(t, list, cniReadFile(t, path))
		assert.Equal(t, removalCode, removePackage(t, n, dir, "remove").Code, plugin)
	}
}
