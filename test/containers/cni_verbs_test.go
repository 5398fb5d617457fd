//go:build containers

package containers

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
)

const cniBothWays = `"egressRate": 10000000, "ingressRate": 20000000`

// call runs nettb-cni alone, with $NETTB_STATE_DIR for its state folder.
func (p *cniPod) call(verb, version, keys string) (stdout string, err error) {
	t := p.node.t
	cmd := exec.CommandContext(t.Context(), labtest.Binary(t, "nettb-cni"))
	cmd.Env = []string{
		"CNI_COMMAND=" + verb, "CNI_CONTAINERID=" + p.args.ContainerID, "CNI_NETNS=" + p.args.NetNS, "CNI_IFNAME=" + p.args.IfName,
		"CNI_PATH=" + cniStandardPlugins, "NETTB_STATE_DIR=" + p.node.nettb.StateDir,
	}
	cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion": %q, "name": "pods", "type": "nettb-cni", %s}`, version, keys))
	result := p.node.nettb.Exec(cmd)
	if result.Code != 0 {
		return "", labtest.Decode[*types.Error](t, result)
	}
	return result.Stdout, nil
}

// unlimitedPod has an interface, and has not met nettb-cni.
func (n *cniNode) unlimitedPod() *cniPod {
	return n.pod("web", n.list("1.0.0", n.maker("ptp"))).start()
}

// qdiscs lists those of the pod and of its node.
func (p *cniPod) qdiscs() (all []string) {
	for _, handle := range []*netlink.Handle{p.Netlink, p.node.host.Netlink} {
		qdiscs, err := handle.QdiscList(nil)
		require.NoError(p.node.t, err)
		for _, qdisc := range qdiscs {
			all = append(all, fmt.Sprint(qdisc.Attrs().LinkIndex, qdisc.Type()))
		}
	}
	return all
}

func TestCNIPassesTheResultThroughInEveryVersion(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	pod := n.unlimitedPod()
	before := pod.qdiscs()
	stdout, err := pod.call("VERSION", "1.1.0", cniBothWays)
	require.NoError(t, err)
	var info struct{ SupportedVersions []string }
	require.NoError(t, json.Unmarshal([]byte(stdout), &info))
	require.Equal(t, []string{"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"}, info.SupportedVersions)

	for _, version := range info.SupportedVersions {
		family := ""
		if version < "1" {
			family = `"version": "4",`
		}
		previous := fmt.Sprintf(`{"cniVersion": %q, "interfaces": [{"name": "eth0", "sandbox": %q}], "routes": [{"dst": "0.0.0.0/0"}],
			"ips": [{%s "interface": 0, "address": "10.88.0.2/24"}], "dns": {"domain": "shop.test"}}`, version, pod.args.NetNS, family)
		stdout, err := pod.call("ADD", version, cniBothWays+`, "prevResult": `+previous)
		require.NoError(t, err, version)
		assert.JSONEq(t, previous, stdout)
	}
	assert.Equal(t, []string{"pod:cni/id-of-web egress 10000000 enforced", "pod:cni/id-of-web ingress 20000000 enforced"}, n.limits())

	_, err = pod.call("ADD", "1.1.0", `"egressRate": 5000000, "prevResult": {"cniVersion": "1.1.0"}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"pod:cni/id-of-web egress 5000000 enforced"}, n.limits(), "the last ADD decides")

	_, err = pod.call("DEL", "1.1.0", `"egressRate": "fast"`)
	require.NoError(t, err, "a bad bandwidth does not keep a pod from going")
	n.assertNoState()
	assert.Equal(t, before, pod.qdiscs())
	assertCNIFree(t, pod.End, n.outside, 10e6)
}

func TestCNIFailedAddLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	pod := n.unlimitedPod()
	before := pod.qdiscs()
	const chained = `, "prevResult": {"cniVersion": "1.0.0"}`
	for _, c := range []struct {
		version, keys, netns, ifName string
		code                         uint
		message                      string
	}{
		{"0.2.0", cniBothWays, pod.Path(), "eth0", types.ErrIncompatibleCNIVersion, "incompatible"},
		{"1.0.0", cniBothWays, pod.Path(), "eth0", types.ErrInvalidNetworkConfig, "no prevResult"},
		{"1.0.0", `"egressRate": 10000000, "ingressRate": 8` + chained, pod.Path(), "eth0", types.ErrInvalidNetworkConfig, "ingressRate"},
		{"1.0.0", cniBothWays + chained, pod.Path(), "eth7", types.ErrInvalidEnvironmentVariables, "CNI_IFNAME eth7"},
		{"1.0.0", cniBothWays + chained, t.TempDir() + "/gone", "eth0", types.ErrInvalidNetNS, "CNI_NETNS"},
		{"1.0.0", cniBothWays + chained, n.host.Path(), "eth0", types.ErrInvalidNetNS, "host's own"},
	} {
		pod.args.NetNS, pod.args.IfName = c.netns, c.ifName
		_, err := pod.call("ADD", c.version, c.keys)
		assertCNIError(t, err, c.code, c.message)
		n.assertNoState()
		assert.Equal(t, before, pod.qdiscs())
	}
}

func TestCNIWithoutAStateFolderStopsOnlyPodsThatWantALimit(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	status := func() error {
		return n.host.Do(func() error { return n.runtime.GetStatusNetworkList(t.Context(), n.list("1.1.0", n.entry())) })
	}
	require.NoError(t, status())
	n.assertNoState()
	n.breakStateDir()
	assertCNIError(t, status(), types.ErrPluginNotAvailable, n.nettb.StateDir)

	plain := n.pod("plain", n.chain("ptp")).start()
	assert.NoError(t, plain.check())
	assert.NoError(t, plain.del())

	limited := n.pod("limited", n.chain("ptp", cniBothWays))
	_, err := limited.add()
	assertCNIError(t, err, types.ErrInternal, n.nettb.StateDir)
	assert.NoError(t, limited.del())
}

func TestCNICheckAsksTheKernel(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	pod := n.pod("web", n.chain("ptp", cniBothWays)).start()
	require.NoError(t, pod.check())

	pod.list = n.chain("ptp", `"egressRate": 30000000`)
	assertCNIError(t, pod.check(), 100, "not the one in the network's config")

	pod.list = n.chain("ptp", cniBothWays)
	n.nettb.Must("clear", "pod:shop/web", "--ingress")
	assertCNIError(t, pod.check(), 100, "pod:shop/web ingress: it has no limit")
}

func TestCNIDelAlwaysSucceeds(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	for name, prepare := range map[string]func(*cniPod){
		"running":     func(p *cniPod) { p.start() },
		"never-added": func(*cniPod) {},
		"unlimited":   func(p *cniPod) { p.list = n.chain("bridge"); p.start() },
		"bad-config":  func(p *cniPod) { p.start().list = n.chain("bridge", `"egressRate": -1`) },
		"path-gone":   func(p *cniPod) { p.start().Close(); p.args.NetNS = t.TempDir() + "/gone" },
		"no-path":     func(p *cniPod) { p.start().Close(); p.args.NetNS = "" },
	} {
		pod := n.pod(name, n.chain("bridge", cniBothWays))
		prepare(pod)
		for range 2 {
			require.NoError(t, pod.del(), name)
			n.assertNoState()
		}
	}
}

func TestCNIGCRemovesOnlyThisNetworksStalePods(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	elsewhere := n.chain("bridge", `"egressRate": 30000000`)
	elsewhere.Name = "other"
	n.pod("elsewhere", elsewhere).start()
	for _, name := range []string{"valid", "stale"} {
		n.pod(name, n.chain("bridge", `"egressRate": 10000000`)).start()
	}
	n.pod("gone", n.chain("bridge", cniBothWays)).start().Close()
	n.pod("unlimited", n.chain("bridge")).start()
	n.forgetPods()
	collect := func(network string, valid ...types.GCAttachment) {
		list := n.list("1.1.0", n.entry())
		list.Name = network
		require.NoError(t, n.host.Do(func() error {
			return n.runtime.GCNetworkList(t.Context(), list, &libcni.GCArgs{ValidAttachments: valid})
		}))
	}

	collect("pods", types.GCAttachment{ContainerID: "id-of-valid", IfName: "eth0"}, types.GCAttachment{ContainerID: "id-of-stale", IfName: "net1"})
	assert.Equal(t, []string{"pod:shop/elsewhere egress 30000000 enforced", "pod:shop/valid egress 10000000 enforced"}, n.limits())
	collect("pods")
	collect("other")
	n.assertNoState()
}

func TestCNICleansUpAfterTheStandardPlugin(t *testing.T) {
	t.Parallel()
	n := newCNINode(t)
	kinds := func() (all []string) {
		links, err := n.host.Netlink.LinkList()
		require.NoError(t, err)
		for _, link := range links {
			all = append(all, link.Type())
		}
		return all
	}
	const keys = `"egressRate": 10000000, "egressBurst": 1000000`
	pod := n.pod("old", n.list("1.0.0", n.maker("ptp"), `{"type": "bandwidth", `+keys+`}`)).start()
	require.Contains(t, kinds(), "ifb")

	pod.list = n.chain("ptp", keys)
	require.NoError(t, pod.del())
	assert.NotContains(t, kinds(), "ifb")
}
