package main

import (
	"bytes"
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/nettb/nettb/internal/lab"
)

const cniDir = "/usr/lib/cni"

// containerdBurst is what containerd passes, in bits, for a pod that names no burst.
const containerdBurst = 1<<32 - 1

// plugin is a chained CNI plugin that limits a pod.
type plugin struct {
	name, path string
	// burst is in bits.
	burst int
}

func nettbPlugin() plugin {
	return plugin{"nettb", filepath.Join(*binDir, "nettb-cni"), containerdBurst}
}

func standardPlugin(burst int) plugin {
	return plugin{"bandwidth plugin", filepath.Join(cniDir, "bandwidth"), burst}
}

// againstStandard makes the entries for nettb-cni and for the standard plugin with a given burst.
func againstStandard(burst int, measure func(*trial, plugin) sample) (entries []entry) {
	for i, p := range []plugin{nettbPlugin(), standardPlugin(burst)} {
		entries = append(entries, entry{name: p.name, peer: i > 0, measure: func(t *trial) sample { return measure(t, p) }})
	}
	return entries
}

// pod is a namespace that the ptp plugin has joined to a host.
type pod struct {
	*lab.End
	host *lab.Namespace
	id   string
	// result is what ptp returned.
	result []byte
}

func (t *trial) newPod(host *lab.Namespace, number int) *pod {
	p := &pod{
		End:  &lab.End{Namespace: t.namespace(), Name: "eth0", IPv4: netip.AddrFrom4([4]byte{10, 88, byte(number), 2})},
		host: host, id: fmt.Sprint("pod", number),
	}
	p.result = t.cni(p, "ADD", filepath.Join(cniDir, "ptp"), fmt.Sprintf(
		`"ipam": {"type": "static", "addresses": [{"address": "%s/24", "gateway": "%s"}], "routes": [{"dst": "0.0.0.0/0"}]}`,
		p.IPv4, p.IPv4.Prev()))
	p.Index = must(p.Netlink.LinkByName(p.Name)).Attrs().Index
	return p
}

// chain calls a plugin after ptp, with the same rate in both directions, as a runtime would.
func (t *trial) chain(p *pod, verb string, with plugin, rate float64) {
	t.cni(p, verb, with.path, fmt.Sprintf(`"prevResult": %s, "runtimeConfig": {"bandwidth":
		{"ingressRate": %.0[2]f, "ingressBurst": %[3]d, "egressRate": %.0[2]f, "egressBurst": %[3]d}}`, p.result, rate, with.burst))
}

func (t *trial) cni(p *pod, verb, program, settings string) []byte {
	cmd := t.command(program)
	cmd.Env = append(cmd.Env, "CNI_COMMAND="+verb, "CNI_CONTAINERID="+p.id, "CNI_NETNS="+p.Path(), "CNI_IFNAME="+p.Name,
		"CNI_PATH="+cniDir, "CNI_ARGS=IgnoreUnknown=1;K8S_POD_NAMESPACE=bench;K8S_POD_NAME="+p.id)
	cmd.Stdin = bytes.NewReader(fmt.Appendf(nil, `{"cniVersion": "1.0.0", "name": "bench", "type": %q, %s}`, filepath.Base(program), settings))
	output, err := p.host.Output(cmd)
	if err != nil {
		check(fmt.Errorf("%s %w %s", verb, err, output))
	}
	return output
}

// cappedPod makes a host with one capped pod, and returns the pod and a machine beyond the host.
func (t *trial) cappedPod(with plugin, rate float64) (inside, outside *lab.End) {
	n, host := t.network(false)
	p := t.newPod(host.Namespace, 0)
	t.chain(p, "ADD", with, rate)
	t.ready()
	return p.End, n.Receiver
}
