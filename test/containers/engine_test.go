//go:build containers

package containers

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const tenantImage = "localhost/tenant"

// hideMachine covers the folders where an engine would meet the machine's own, or leave something.
const hideMachine = `for dir in /run /opt /etc/cni /dev/shm /var/lib /var/tmp; do mount -t tmpfs tmpfs $dir || exit; done; exec "$@"`

// engine is a real Docker or Podman, in network and mount namespaces of its own.
type engine struct {
	*client.Client
	// host is the namespace that is the host to the containers and to nettb.
	host *lab.Namespace
	// cgroup is the containers' parent, relative to this process's.
	dir, cgroup string
	command     []string
	daemon      *servetest.Daemon
	t           *testing.T
}

func newEngine(t *testing.T) *engine {
	dir, err := os.MkdirTemp("", "nettb-test-") // short enough for sockets
	require.NoError(t, err)
	e := &engine{host: labtest.Namespace(t), dir: dir, cgroup: filepath.Base(dir), t: t}
	t.Cleanup(func() {
		assert.NoError(t, os.RemoveAll(dir))
		servetest.RemoveCgroups(t, e.cgroup)
	})
	e.Client, err = client.New(client.WithHost("unix://" + e.path("api.sock")))
	require.NoError(t, err)
	return e
}

func startDocker(t *testing.T) *engine {
	e := newEngine(t)
	e.write("daemon.json", `{"deprecated-key-path": "`+e.path("key.json")+`"}`)
	e.command = []string{
		"dockerd", "--host", e.DaemonHost(), "--config-file", e.path("daemon.json"), "--data-root", e.path("data"),
		"--storage-driver", "vfs", "--iptables=false", "--exec-opt", "native.cgroupdriver=cgroupfs", "--log-level", "warn",
	}
	e.start()
	e.importTenant()
	return e
}

func startPodman(t *testing.T) *engine {
	e := newEngine(t)
	// Podman's own default network needs NAT, which not every kernel has.
	e.write("net/podman.conflist", `{"cniVersion": "0.4.0", "name": "podman", "plugins": [
		{"type": "bridge", "bridge": "podman0", "isGateway": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]]}}]}`)
	e.write("containers.conf", "[containers]\ndefault_ulimits = []\n")
	e.command = []string{
		"env", "CONTAINERS_CONF=" + e.path("containers.conf"),
		"podman", "--root", e.path("data"), "--storage-driver", "vfs", "--cgroup-manager", "cgroupfs", "--events-backend", "file",
		"--runtime", "runc", "--network-backend", "cni", "--network-config-dir", e.path("net"), "system", "service", "--time", "0", e.DaemonHost(),
	}
	e.start()
	e.importTenant()
	return e
}

func (e *engine) path(name string) string { return filepath.Join(e.dir, name) }

func (e *engine) write(name, text string) {
	require.NoError(e.t, os.MkdirAll(filepath.Dir(e.path(name)), 0o700))
	require.NoError(e.t, os.WriteFile(e.path(name), []byte(text), 0o600))
}

func (e *engine) start() {
	cmd := exec.Command("sh", append([]string{"-c", hideMachine, "sh"}, e.command...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + e.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	e.daemon = servetest.Launch(e.t, &labtest.Runner{Namespace: e.host}, cmd)
	servetest.Await(e.t, "the engine", func() bool {
		_, err := e.Ping(context.Background(), client.PingOptions{})
		return err == nil
	})
}

func (e *engine) importTenant() {
	build := exec.Command("go", "build", "-buildvcs=false", "-tags", "containers", "-ldflags", "-s -w", "-o", e.path("image/tenant"), "./tenant")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	require.NoError(e.t, err, "%s", output)
	e.importImage(tenantImage)
}

// importImage makes an image of the tenant program. Changes are lines of a Dockerfile.
func (e *engine) importImage(name string, changes ...string) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	require.NoError(e.t, writer.AddFS(os.DirFS(e.path("image"))))
	require.NoError(e.t, writer.Close())
	progress, err := e.ImageImport(e.t.Context(), client.ImageImportSource{Source: &archive, SourceName: "-"}, name, client.ImageImportOptions{Changes: changes})
	require.NoError(e.t, err)
	defer progress.Close()
	_, err = io.Copy(io.Discard, progress)
	require.NoError(e.t, err)
}

// nettb returns a runner on the engine's host, with a new state folder.
func (e *engine) nettb(t *testing.T) *labtest.Runner {
	runner := labtest.Nettb(t, e.host)
	runner.Env = append(runner.Env, "DOCKER_HOST="+e.DaemonHost())
	return runner
}
