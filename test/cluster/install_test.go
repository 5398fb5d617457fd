//go:build cluster

package cluster

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
)

const (
	awaitRollout = "\nkubectl -n kube-system rollout status daemonset/nettb --timeout 90s"
	agentIsReady = `kubectl -n kube-system get pods -l app.kubernetes.io/name=nettb -o 'jsonpath={..containerStatuses[0].ready}'`
)

// limit is what `nettb status` and `nettb stats` say of one.
type limit struct {
	Target, Direction, Source, State string
	Outdated                         bool
	Passed                           struct{ Bytes int64 }
}

func (n *node) limits(t *testing.T, command string) []limit {
	t.Helper()
	var report struct{ Targets []limit }
	require.NoError(t, json.Unmarshal([]byte(n.sh(t, command+" --json")), &report))
	return report.Targets
}

func (n *node) testRollout(t *testing.T) {
	n.sh(t, `git -c safe.directory="$PWD" show `+releasedCommit+`:packaging/daemonset.yaml | sed s/nettb:latest/nettb:released/ | kubectl apply -f -`+awaitRollout)
	n.awaitOutput(t, "cat "+networkList, "nettb-cni")
	p := n.run(t, "old/released", egress+"10M", ingress+"20M")
	up, down := p.upload(t), p.download(t)
	up.assertHeld(t, 10*mbit, up.began)
	before := n.limits(t, "nettb status")
	require.Len(t, before, 2)
	require.True(t, before[0].Outdated && before[1].Outdated)

	n.sh(t, "kubectl apply -f packaging/daemonset.yaml"+awaitRollout)
	// The release did not note that its entry had been the standard plugin's.
	n.sh(t, `sed -i 's/"type": "nettb-cni"/"replaces": "bandwidth", &/' `+networkList)
	for _, after := range n.limits(t, "nettb status") {
		assert.False(t, after.Outdated, after.Direction)
		assert.Equal(t, "enforced", after.State, after.Direction)
	}
	up.assertHeld(t, 10*mbit, up.began)
	down.assertHeld(t, 20*mbit, down.began)
	arrived := map[string]int64{"egress": up.Total(), "ingress": down.Total()}
	counted := n.limits(t, "nettb stats")
	require.Len(t, counted, 2)
	for _, each := range counted {
		assert.GreaterOrEqual(t, each.Passed.Bytes, arrived[each.Direction], "the %s counter has all bytes since before the rollout", each.Direction)
	}
}

func (n *node) testTakeover(t *testing.T) {
	standard, plain := n.run(t, "old/standard", egress+"10M", ingress+"10M"), n.run(t, "old/plain")
	plain.annotate(t, "nettb.rate=5mbit")
	require.Contains(t, n.sh(t, "tc qdisc"), "tbf")
	// A dead link where the bpffs belongs leaves the program no place. The folder's owner is the one
	// that the standard plugins' archive gives it.
	n.sh(t, `mkdir -p /run/nettb; ln -s nowhere /run/nettb/bpf; chown 1001:1001 /opt/cni/bin
		helm install nettb packaging/chart -n kube-system`)
	n.awaitUnready(t, "cannot load its program")
	assert.NotContains(t, readFile(t, n.path(networkList)), "nettb-cni", "limited pods would not start")

	// The standard plugin lets these run unlimited for a while, so they start last.
	up, down := standard.upload(t), standard.download(t)
	n.sh(t, "rm /run/nettb/bpf"+awaitRollout)
	settled := time.Now().Add(promise)
	up.assertHeld(t, 10*mbit, settled)
	down.assertHeld(t, 10*mbit, settled)
	up.stop()
	down.stop()
	plain.upload(t).assertKeepsTo(t, 5*mbit)
	assert.NotRegexp(t, "tbf|bwp", n.sh(t, "tc qdisc; ip link"))
	// The standard plugin's rate would stand in the way of this one.
	standard.annotate(t, egress+"50M", ingress+"50M")
	standard.upload(t).assertKeepsTo(t, 50*mbit)
	standard.download(t).assertKeepsTo(t, 50*mbit)

	n.sh(t, `echo '{"cniVersion": "1.0.0", "name": "single", "type": "ptp"}' >/etc/cni/net.d/00-single.conf`)
	n.awaitUnready(t, "is not chained")
	n.sh(t, "rm /etc/cni/net.d/00-single.conf")
	n.awaitOutput(t, agentIsReady, "true")
}

// testExclusiveNetwork stands in for Cilium, which writes its list again whenever the folder changes.
func (n *node) testExclusiveNetwork(t *testing.T, own string) {
	chained := readFile(t, n.path(networkList))
	ctx, stop := context.WithCancel(t.Context())
	var restores atomic.Int32
	var restoring sync.WaitGroup
	restoring.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if now, _ := os.ReadFile(n.path(networkList)); string(now) != own {
				assert.NoError(t, os.WriteFile(n.path(networkList), []byte(own), 0o600))
				restores.Add(1)
			}
		}
	})
	defer func() {
		stop()
		restoring.Wait()
		require.NoError(t, os.WriteFile(n.path(networkList), []byte(chained), 0o600))
		n.awaitOutput(t, agentIsReady, "true")
	}()
	n.awaitRefusal(t, "9847", "cni.exclusive")
	seen := restores.Load()
	n.awaitOutput(t, agentIsReady, "false")
	assert.Equal(t, seen, restores.Load(), "the agent goes on writing the list")
}

func (n *node) awaitUnready(t *testing.T, why string) {
	t.Helper()
	n.awaitRefusal(t, "9847", why)
	n.awaitOutput(t, agentIsReady, "false")
}

func (n *node) awaitRefusal(t *testing.T, port, why string) {
	t.Helper()
	await(t, "the agent to say that it "+why, func() bool {
		_, err := metricstest.Get(n.outside.Namespace, "http://"+n.uplink.IPv4.String()+":"+port+"/readyz")
		return err != nil && strings.Contains(err.Error(), why)
	})
}

// testRefusedProgram runs a second agent, with a state folder of its own and no right to load programs.
func (n *node) testRefusedProgram(t *testing.T) {
	pid := n.sh(t, `export NETTB_STATE_DIR=/run/unprivileged; mount -m -t bpf bpf $NETTB_STATE_DIR/bpf
		setpriv --bounding-set -bpf,-sys_admin nettb-agent --node node --kubeconfig "$KUBECONFIG" --listen :9848 >"$HOME/unprivileged.log" 2>&1 &
		echo $!`)
	defer n.sh(t, "kill "+pid)
	n.awaitRefusal(t, "9848", "cannot load its program")
}

// traces are all that nettb could leave on a node, but for what is on its interfaces and what quotas have used.
type traces struct {
	network        string
	files, objects string
}

func (n *node) traces(t *testing.T) traces {
	return traces{
		network: readFile(t, n.path(networkList)),
		files: n.sh(t, `shopt -s nullglob dotglob extglob
			echo /opt/cni/bin/* /etc/cni/net.d/* /run/nettb/* /var/lib/nettb/!(usage*); grep " /run/nettb" /proc/mounts || true`),
		objects: n.sh(t, `kubectl get daemonsets,configmaps,serviceaccounts,clusterroles,clusterrolebindings,customresourcedefinitions -A -o name | grep nettb || true`),
	}
}

// testUninstall runs the manual's block of commands that has the given one.
func (n *node) testUninstall(t *testing.T, command string, untouched traces) {
	name := strings.Fields(command)[0]
	p := n.run(t, "old/before-"+name, egress+"5M", ingress+"5M")
	up := p.upload(t)
	up.assertHeld(t, 5*mbit, up.began)
	up.stop()

	n.sh(t, documented(t, "sh", command))
	n.awaitOutput(t, "kubectl -n kube-system get pods 2>&1", "No resources")
	left := n.traces(t)
	assert.JSONEq(t, untouched.network, left.network)
	left.network = untouched.network
	assert.Equal(t, untouched, left)
	ends := []*lab.End{p.End}
	links, err := n.uplink.Netlink.LinkList()
	require.NoError(t, err)
	for _, link := range links {
		ends = append(ends, &lab.End{Namespace: n.uplink.Namespace, Index: link.Attrs().Index})
	}
	for _, end := range ends {
		found := labtest.Snapshot(t, end, t.TempDir())
		assert.Zero(t, found.Programs)
		assert.NotRegexp(t, "htb|fq |clsact", strings.Join(found.Qdiscs, ","))
	}

	// The standard plugin has the running pod again, and a new one.
	after := n.run(t, "old/after-"+name, ingress+"7M")
	for _, each := range []*pod{p, after} {
		assert.Contains(t, n.sh(t, `tc qdisc show dev "$(ip route get "$1" | awk '{print $3; exit}')"`, each.IPv4.String()), "tbf", each.name)
		up := each.upload(t)
		labtest.AwaitFloor(t, 5*mbit, up.Meter)
		up.stop()
	}
	n.sh(t, "kubectl delete pod -n old --now "+p.name)
	assert.NotContains(t, n.sh(t, "tc qdisc"), "5Mbit", "the deleted pod's ifb is left")
}
