//go:build cluster

// Package cluster tests nettb on a real Kubernetes cluster, in throwaway namespaces.
package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const (
	releasedCommit = "f707a37"
	networkList    = "/etc/cni/net.d/10-pods.conflist"
	patience       = time.Minute
)

// node is a machine of the cluster. Its uplink, eth0, leads to a machine outside, which all nodes share.
type node struct {
	uplink, outside *lab.End
	// number is empty for the node with the control plane.
	number, dir, checkout string
	pid                   int
	env                   []string
	// halt ends every process of the node.
	halt func()
}

func (n *node) name() string { return "node" + n.number }

func startNode(t *testing.T) *node {
	network := labtest.Pair(t)
	n := newNode(t, network.Sender, network.Receiver, "")
	n.boot(t)
	n.awaitBoot(t)
	n.buildImages(t)
	return n
}

func newNode(t *testing.T, uplink, outside *lab.End, number string) *node {
	n := &node{uplink: uplink, outside: outside, number: number, halt: func() {}}
	var err error
	n.checkout, err = filepath.Abs("../..")
	require.NoError(t, err)
	n.dir, err = os.MkdirTemp("", "nettb-cluster-")
	require.NoError(t, err)
	settings := machineSettings(t)
	t.Cleanup(func() {
		assert.NoError(t, os.RemoveAll(n.dir))
		servetest.RemoveCgroups(t, filepath.Base(n.dir))
		assert.Equal(t, settings, machineSettings(t), "the kubelet has changed the machine")
	})
	programs := os.Getenv("NETTB_TEST_CLUSTER")
	require.NotEmpty(t, programs, "run make test-cluster")
	n.env = []string{
		"PATH=" + strings.Join([]string{filepath.Dir(labtest.Binary(t, "nettb")), programs, "/usr/sbin:/usr/bin:/sbin:/bin"}, ":"),
		"HOME=" + n.dir, "TMPDIR=" + n.dir, "KUBECONFIG=" + filepath.Join(n.dir, "kubeconfig"),
	}
	return n
}

func (n *node) boot(t *testing.T) {
	require.NoError(t, os.RemoveAll(filepath.Join(n.dir, "started")))
	cmd := exec.Command(filepath.Join(n.checkout, "scripts/cluster-node"), n.dir, n.uplink.IPv4.String(), n.number)
	cmd.Env, cmd.SysProcAttr = n.env, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	first := servetest.Launch(t, &labtest.Runner{Namespace: n.uplink.Namespace}, cmd)
	n.pid, n.halt = first.Pid(), sync.OnceFunc(func() {
		if t.Failed() {
			n.report(t)
		}
		first.Stop(syscall.SIGKILL)
	})
	t.Cleanup(n.halt)
}

func (n *node) awaitBoot(t *testing.T) {
	await(t, n.name(), func() bool {
		require.DirExists(t, n.path("/tmp"), "%s has ended", n.name())
		_, err := os.Stat(filepath.Join(n.dir, "started"))
		return err == nil
	})
}

// addWorker starts a further node.
func (n *node) addWorker(t *testing.T, number byte) *node {
	toWorker, uplink, err := lab.Connect(n.outside.Namespace, fmt.Sprint("node", number), labtest.Namespace(t), "eth0", 10+number, lab.Options{})
	require.NoError(t, err)
	require.NoError(t, uplink.RouteViaPeer())
	require.NoError(t, n.outside.Sysctl("net/ipv4/ip_forward", "1"))
	pods := &net.IPNet{IP: net.IP{10, 244, number, 0}, Mask: net.CIDRMask(24, 32)}
	require.NoError(t, toWorker.Netlink.RouteAdd(&netlink.Route{Dst: pods, Gw: uplink.IPv4.AsSlice()}))
	worker := newNode(t, uplink, n.outside, fmt.Sprint(number))
	for _, name := range []string{"kubeconfig", "tenant.tar", "today.tar"} {
		require.NoError(t, os.Link(filepath.Join(n.dir, name), filepath.Join(worker.dir, name)))
	}
	worker.boot(t)
	return worker
}

// machineSettings are those that a kubelet sets if it can.
func machineSettings(t *testing.T) (values []string) {
	for _, name := range []string{"kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/hostname", "vm/panic_on_oom", "vm/overcommit_memory"} {
		values = append(values, readFile(t, "/proc/sys/"+name))
	}
	return values
}

// buildImages makes today's image and the released one, each from its own Containerfile.
func (n *node) buildImages(t *testing.T) {
	n.sh(t, `
		build() {
			podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"
		}
		add() {
			build build --quiet --tag "localhost/$1" --file "$2/Containerfile" "$2"
			build save --quiet "localhost/$1" | tee "$2.tar" | ctr --namespace k8s.io images import -
		}
		mkdir -p "$HOME"/{tenant,today/bin,released/bin}
		cp test/cluster/testdata/Containerfile /bin/busybox "$HOME/tenant"
		cp packaging/Containerfile LICENSE "$HOME/today"
		cp "$1"/nettb* "$HOME/today/bin"
		cp LICENSE "$HOME/released"
		cp "$2"/nettb* "$HOME/released/bin"
		git -c safe.directory="$PWD" show `+releasedCommit+`:packaging/Containerfile >"$HOME/released/Containerfile"
		add tenant:latest "$HOME/tenant"
		add nettb:latest "$HOME/today"
		add nettb:released "$HOME/released"`,
		filepath.Dir(labtest.Binary(t, "nettb")), filepath.Dir(labtest.FirstRelease.Binary(t, "nettb")))
}

// path is where a file of the node is found from outside.
func (n *node) path(name string) string {
	return filepath.Join("/proc", strconv.Itoa(n.pid), "root", name)
}

// try runs a shell script on the node, in the checkout.
func (n *node) try(script string, args ...string) (string, error) {
	cmd := exec.Command("nsenter", slices.Concat([]string{
		"--all", "--target", strconv.Itoa(n.pid), "timeout", "150", "env", "--chdir", n.checkout, "bash", "-euo", "pipefail", "-c", script, "bash",
	}, args)...)
	cmd.Env = n.env
	output, err := n.uplink.Output(cmd)
	return strings.TrimSpace(string(output)), err
}

func (n *node) sh(t *testing.T, script string, args ...string) string {
	t.Helper()
	output, err := n.try(script, args...)
	require.NoError(t, err, output)
	return output
}

// awaitOutput runs a script until it prints the text.
func (n *node) awaitOutput(t *testing.T, script, text string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(250 * time.Millisecond) {
		output, err := n.try(script)
		if strings.Contains(output, text) {
			return
		}
		require.True(t, time.Now().Before(deadline), "%s never printed %q, but: %s (%v)", script, text, output, err)
	}
}

func (n *node) report(t *testing.T) {
	output, _ := n.try(`set +e; exec 2>&1
		tail -n 5 "$HOME"/{containerd,kubelet}.log
		tail -n 60 /var/log/pods/kube-system_nettb*/*/*.log
		nettb status
		kubectl --request-timeout 5s get pods -A
		kubectl --request-timeout 5s get events -A --field-selector type=Warning,reason!=MissingClusterDNS`)
	t.Log(output)
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

// documented returns a block of code from the manual, by its language and some of its text.
func documented(t *testing.T, language, text string) string {
	t.Helper()
	for block := range strings.SplitSeq(readFile(t, "../../docs/kubernetes.md"), "```") {
		if code, isCode := strings.CutPrefix(block, language+"\n"); isCode && strings.Contains(code, text) {
			return code
		}
	}
	t.Fatalf("docs/kubernetes.md has no %s block with %q", language, text)
	return ""
}
