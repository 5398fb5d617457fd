//go:build cluster

package cluster

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func (n *node) testAnnotations(t *testing.T) {
	p := n.run(t, "default/web")
	up := p.upload(t)
	up.assertHeld(t, 5*mbit, p.annotate(t, egress+"5M").Add(promise))

	changed := p.annotate(t, egress+"40M")
	up.assertLifted(t, 5*mbit, changed)
	up.assertHeld(t, 40*mbit, changed)

	changed = p.annotate(t, "nettb.flow-rate=4mbit", "nettb.ingress.rate=8mbit")
	up.assertHeld(t, 4*mbit, changed.Add(promise))
	p.download(t).assertKeepsTo(t, 8*mbit)

	changed = p.annotate(t, "nettb.flow-rate=100mbps")
	p.awaitEvent(t, "BandwidthInvalid", "nettb.flow-rate 100mbps is ambiguous")
	up.assertHeld(t, 4*mbit, changed)

	up.assertLifted(t, 40*mbit, p.annotate(t, "kubernetes.io/egress-bandwidth-", "nettb.flow-rate-", "nettb.ingress.rate-"))
	up.stop()
	assert.NotContains(t, n.sh(t, "nettb status || true"), p.target())
	assert.Equal(t, "0", n.sh(t, "kubectl get pod web -o 'jsonpath={..restartCount}'"))
}

func (n *node) testBadAnnotation(t *testing.T) {
	p := n.run(t, "default/typo", "nettb.rate=8mbit", "nettb.ingress.rate=fast")
	p.awaitEvent(t, "BandwidthInvalid", "nettb.ingress.rate fast")
	n.awaitOutput(t, "nettb status "+p.target()+" || echo exits $?", "exits 1")
	assert.Contains(t, n.sh(t, "nettb status "+p.target()+" || true"), "Reason: annotation nettb.ingress.rate fast")
	p.upload(t).assertKeepsTo(t, 8*mbit)
	n.awaitOutput(t, "busybox wget -O - http://127.0.0.1:9847/metrics", `namespace="default",pod="typo",state="broken",target="pod:default/typo"} 1`)

	p.annotate(t, "nettb.ingress.rate-")
	n.awaitOutput(t, "nettb status "+p.target()+" && echo exits 0", "exits 0")
}

func (n *node) testCeiling(t *testing.T) {
	n.addNamespace(t, "capped", egress+"8M")
	p := n.run(t, "capped/web")
	up := p.upload(t)
	up.assertHeld(t, 8*mbit, up.began)

	p.annotate(t, egress+"1G", "nettb.exempt=0.0.0.0/0", "nettb.observe=true")
	p.awaitEvent(t, "BandwidthCapped", "kubernetes.io/egress-bandwidth, nettb.exempt, nettb.observe")
	up.assertHeld(t, 8*mbit, up.began)
	up.assertHeld(t, 2*mbit, p.annotate(t, egress+"2M").Add(promise))

	// A bad annotation is no way around a namespace's new limit either.
	p.annotate(t, "nettb.bogus=1")
	p.awaitEvent(t, "BandwidthInvalid", "nettb.bogus")
	n.sh(t, "kubectl annotate namespace capped "+ingress+"4M")
	time.Sleep(promise)
	p.download(t).assertKeepsTo(t, 4*mbit)
	p.annotate(t, "nettb.bogus-")

	n.sh(t, `kubectl run -n capped on-host --image localhost/tenant --image-pull-policy Never --overrides '{"spec":{"hostNetwork":true}}'`)
	(&pod{node: n, namespace: "capped", name: "on-host"}).awaitEvent(t, "BandwidthNotEnforced", "hostNetwork")
}

func (n *node) testOutages(t *testing.T) {
	p := n.run(t, "default/steady")
	p.annotate(t, "nettb.rate=5mbit")
	p.annotate(t, "nettb.rate=fast")
	p.awaitEvent(t, "BandwidthInvalid", "fast")
	defer p.annotate(t, "nettb.rate=5mbit")
	up := p.upload(t)

	// The kubelet starts the agent again, which then knows nothing of the pods.
	n.sh(t, "kill -STOP "+apiServer+"; kill -KILL "+agent)
	n.awaitOutput(t, "busybox wget -S -O - http://127.0.0.1:9847/readyz 2>&1", "503")
	up.assertHeld(t, 5*mbit, time.Now())
	n.sh(t, "kill -CONT "+apiServer)
	n.awaitOutput(t, "busybox wget -O - http://127.0.0.1:9847/readyz", "ok")
	up.assertHeld(t, 5*mbit, time.Now().Add(time.Second))

	// With the agent out of action, the plugin alone holds a new pod to its namespace's limit, and to its own.
	n.sh(t, "kill -STOP "+agent)
	defer n.sh(t, "kill -CONT "+agent)
	greedy := n.run(t, "capped/greedy", egress+"1G")
	greedy.upload(t).assertKeepsTo(t, 8*mbit)
	n.run(t, "default/own", "nettb.ingress.rate=6mbit", "nettb.rate=1gbit", egress+"7M").assertStartsWith(t, 7*mbit, 6*mbit)
	up.assertHeld(t, 5*mbit, up.began)
}

func (p *pod) assertStartsWith(t *testing.T, up, down float64) {
	p.upload(t).assertKeepsTo(t, up)
	p.download(t).assertKeepsTo(t, down)
}

func (n *node) testCommands(t *testing.T) {
	const inAgent = "kubectl -n kube-system exec daemonset/nettb -- "
	p := n.run(t, "default/talker", egress+"1M")
	n.sh(t, `kubectl exec talker -- /bin/busybox sh -c '/bin/busybox nc -l -p 9000 -e /bin/busybox yes </dev/null >/dev/null 2>&1 &'
		busybox timeout 60 busybox nc "$1" 9000 -e /bin/busybox dd of=/dev/null >/dev/null 2>&1 &`, p.IPv4.String())
	n.awaitOutput(t, inAgent+"nettb flows "+p.target(), "busybox")

	n.sh(t, "ip link add spare type veth peer spare-peer")
	defer n.sh(t, "nettb clear spare; ip link delete spare")
	n.sh(t, inAgent+"nettb set spare --rule system --cgroup /init.scope --rate 1mbit")
	for _, command := range []string{"nettb status spare", inAgent + "nettb status spare"} {
		assert.Equal(t, "enforced", n.limits(t, command)[0].State, command)
	}

	const asAgent = " -A --as system:serviceaccount:kube-system:nettb || true"
	for question, answer := range map[string]string{"watch pods": "yes", "patch pods": "no", "list secrets": "no"} {
		assert.Equal(t, answer, strings.TrimSpace(n.sh(t, "kubectl auth can-i "+question+asAgent)), question)
	}
}
