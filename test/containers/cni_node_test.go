//go:build containers

package containers

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const cniStandardPlugins = "/usr/lib/cni"

// cniNode is a namespace that plays a Kubernetes node, with a machine beyond it.
type cniNode struct {
	t             *testing.T
	host, outside *lab.End
	nettb         *labtest.Runner
	runtime       *libcni.CNIConfig
	ipamDir       string
}

func newCNINode(t *testing.T) *cniNode {
	t.Helper()
	require.DirExists(t, cniStandardPlugins, "run make test-containers, which installs the standard plugins")
	network := labtest.Pair(t)
	n := &cniNode{t: t, host: network.Sender, outside: network.Receiver, ipamDir: t.TempDir()}
	n.nettb = labtest.Nettb(t, n.host.Namespace)
	n.forgetPods()
	return n
}

// forgetPods gives the runtime an empty cache, as after a crash.
func (n *cniNode) forgetPods() {
	path := []string{filepath.Dir(labtest.Binary(n.t, "nettb-cni")), cniStandardPlugins}
	n.runtime = libcni.NewCNIConfigWithCacheDir(path, n.t.TempDir(), nil)
}

// entry is nettb-cni's entry in a list, with more keys.
func (n *cniNode) entry(keys ...string) string {
	own := fmt.Sprintf(`"type": "nettb-cni", "capabilities": {"bandwidth": true}, "stateDir": %q`, n.nettb.StateDir)
	return "{" + strings.Join(append([]string{own}, keys...), ", ") + "}"
}

// maker is the entry of the plugin that makes the pod's interface: "bridge" or "ptp".
func (n *cniNode) maker(kind string) string {
	return fmt.Sprintf(`{"type": %q, "isGateway": true, "ipam": {"type": "host-local", "subnet": "10.88.0.0/24",
		"routes": [{"dst": "0.0.0.0/0"}], "dataDir": %q}}`, kind, n.ipamDir)
}

func (n *cniNode) list(version string, entries ...string) *libcni.NetworkConfigList {
	list, err := libcni.NetworkConfFromBytes(fmt.Appendf(nil, `{"cniVersion": %q, "name": "pods", "plugins": [%s]}`, version, strings.Join(entries, ", ")))
	require.NoError(n.t, err)
	return list
}

// chain lists nettb-cni, with these keys, after a standard plugin.
func (n *cniNode) chain(kind string, keys ...string) *libcni.NetworkConfigList {
	return n.list("1.0.0", n.maker(kind), n.entry(keys...))
}

type cniPod struct {
	*lab.End
	node *cniNode
	list *libcni.NetworkConfigList
	args libcni.RuntimeConf
}

// cniBandwidth is what containerd makes of a pod's annotations.
type cniBandwidth struct{ IngressRate, IngressBurst, EgressRate, EgressBurst uint64 }

// pod makes the empty namespace of pod:shop/NAME.
func (n *cniNode) pod(name string, list *libcni.NetworkConfigList) *cniPod {
	ns := labtest.Namespace(n.t)
	return &cniPod{End: &lab.End{Namespace: ns, Name: "eth0"}, node: n, list: list, args: libcni.RuntimeConf{
		ContainerID: "id-of-" + name, NetNS: ns.Path(), IfName: "eth0",
		Args: [][2]string{{"IgnoreUnknown", "1"}, {"K8S_POD_NAMESPACE", "shop"}, {"K8S_POD_NAME", name}},
	}}
}

func (p *cniPod) annotated(bandwidth cniBandwidth) *cniPod {
	p.args.CapabilityArgs = map[string]any{"bandwidth": bandwidth}
	return p
}

func (p *cniPod) add() (result types.Result, err error) {
	err = p.node.host.Do(func() (err error) {
		result, err = p.node.runtime.AddNetworkList(p.node.t.Context(), p.list, &p.args)
		return err
	})
	return result, err
}

func (p *cniPod) check() error {
	return p.node.host.Do(func() error { return p.node.runtime.CheckNetworkList(p.node.t.Context(), p.list, &p.args) })
}

func (p *cniPod) del() error {
	return p.node.host.Do(func() error { return p.node.runtime.DelNetworkList(p.node.t.Context(), p.list, &p.args) })
}

// start adds the pod, and learns its address.
func (p *cniPod) start() *cniPod {
	t := p.node.t
	t.Helper()
	result, err := p.add()
	require.NoError(t, err)
	made, err := current.NewResultFromResult(result)
	require.NoError(t, err)
	require.Len(t, made.IPs, 1)
	p.IPv4 = netip.MustParseAddr(made.IPs[0].Address.IP.String())
	link, err := p.Netlink.LinkByName(p.Name)
	require.NoError(t, err)
	p.Index = link.Attrs().Index
	return p
}

// cniLimit holds the fields of status, stats and flows that these tests read.
type cniLimit struct {
	Target, Direction, Source, State string
	Rate                             uint64 `json:"rate_bits_per_second"`
	Passed, Dropped                  struct{ Bytes int64 }
	DroppedLater                     struct{ Packets int64 } `json:"dropped_later"`
}

func (n *cniNode) report(args ...string) []cniLimit {
	n.t.Helper()
	report := labtest.JSON[struct{ Targets, Flows []cniLimit }](n.nettb, args...)
	return append(report.Targets, report.Flows...)
}

// limits lists each limit as "TARGET DIRECTION RATE STATE".
func (n *cniNode) limits() (lines []string) {
	n.t.Helper()
	for _, limit := range n.report("status") {
		lines = append(lines, fmt.Sprint(limit.Target, " ", limit.Direction, " ", limit.Rate, " ", limit.State))
	}
	return lines
}

// assertNoState looks in the state folder itself, as a nettb command might tidy up first.
func (n *cniNode) assertNoState() {
	n.t.Helper()
	for _, pattern := range []string{"limits/*", "pods/*", "bpf/pod-*"} {
		left, err := filepath.Glob(filepath.Join(n.nettb.StateDir, pattern))
		require.NoError(n.t, err)
		assert.Empty(n.t, left)
	}
}

// breakStateDir puts a file where the plugin's state folder should be.
func (n *cniNode) breakStateDir() {
	n.nettb.StateDir = filepath.Join(n.t.TempDir(), "file")
	require.NoError(n.t, os.WriteFile(n.nettb.StateDir, nil, 0o600))
}

// transferRate sends so many bytes on each of some TCP flows, and returns their wire rate together.
func transferRate(t *testing.T, from, to *lab.End, flows int, bytes int64) (bitsPerSecond float64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	meter, start := lab.NewMeter(), time.Now()
	started, err := lab.TCP{Bytes: bytes, Meter: meter}.StartMany(ctx, from, to, flows)
	require.NoError(t, err)
	for _, flow := range started {
		require.NoError(t, flow.Wait())
	}
	require.NoError(t, ctx.Err(), "the transfer did not finish")
	return float64(8*meter.Total()) / time.Since(start).Seconds()
}

// assertCNIHeld leaves a margin for the burst and for one offloaded packet.
func assertCNIHeld(t *testing.T, from, to *lab.End, rate float64) {
	t.Helper()
	labtest.AssertTCPKeepsTo(t, rate, int64(rate/8/4)+70<<10, lab.TCP{}, [2]*lab.End{from, to})
}

// assertCNIFree sends what would take 20 seconds at the rate.
func assertCNIFree(t *testing.T, from, to *lab.End, rate float64) {
	t.Helper()
	assert.Greater(t, transferRate(t, from, to, 1, int64(20*rate/8)), 3*rate)
}

func assertCNIError(t *testing.T, err error, code uint, message string) {
	t.Helper()
	var refusal *types.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, code, refusal.Code, refusal.Msg)
	assert.Contains(t, refusal.Msg, message)
}
