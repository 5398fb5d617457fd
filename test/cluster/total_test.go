//go:build cluster

package cluster

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const (
	apiServer, agent = `$(cat "$HOME/kube-apiserver.pid")`, "$(busybox pidof nettb-agent)"
	totalRate        = 100 * mbit // the manual's
)

// testTotals adds two nodes, and takes them away again.
func (n *node) testTotals(t *testing.T) {
	n.sh(t, "helm upgrade nettb packaging/chart -n kube-system --reset-values")
	nodes := []*node{n, n.addWorker(t, 1), n.addWorker(t, 2)}
	for _, worker := range nodes[1:] {
		worker.awaitBoot(t)
		worker.awaitOutput(t, "busybox wget -O - http://127.0.0.1:9847/readyz", "ok")
	}
	n.sh(t, awaitRollout)
	assert.Empty(t, n.sh(t, "kubectl get budgets,budgetparts -o name"), "with no total, no agent writes")

	n.sh(t, documented(t, "sh", "nettb.total.rate"))
	n.addNamespace(t, "metered", "nettb.total.rate=200mbit", "nettb.total.quota=200MB/month")
	pods := runAll(t, map[string]*node{
		"shop/a": n, "shop/b1": nodes[1], "shop/b2": nodes[1], "shop/c": nodes[2], "metered/a": n, "metered/b": nodes[1], "metered/c": nodes[2],
	})
	t.Run("the rate", func(t *testing.T) { testTotalRate(t, pods["shop/a"], pods["shop/b1"], pods["shop/b2"], pods["shop/c"]) })
	t.Run("no way around", func(t *testing.T) { testTotalBinds(t, pods["shop/a"]) })
	testTotalQuota(t, pods["metered/a"], pods["metered/b"], pods["metered/c"])
	t.Run("downloads, and beyond the quota", func(t *testing.T) { testOtherTotalRates(t, pods["metered/a"], pods["metered/b"]) })

	n.sh(t, "kubectl annotate namespace shop metered nettb.total.rate- nettb.total.quota- nettb.total.over-quota- nettb.total.ingress.rate-")
	for _, each := range nodes[:2] {
		each.awaitOutput(t, `echo "$(nettb status --json | grep -c group:total) groups"`, "0 groups")
	}
	pods["metered/a"].upload(t).assertLifted(t, totalRate, time.Now())
	assert.NotRegexp(t, `node1?\b`, n.sh(t, "kubectl get budgetparts -o name"))
	n.remove(t, nodes[1])
}

func runAll(t *testing.T, where map[string]*node) map[string]*pod {
	pods := map[string]*pod{}
	var mutex sync.Mutex
	var starting sync.WaitGroup
	for name, n := range where {
		starting.Go(func() {
			p := n.run(t, name)
			mutex.Lock()
			defer mutex.Unlock()
			pods[name] = p
		})
	}
	starting.Wait()
	require.Len(t, pods, len(where))
	return pods
}

// remove pulls a node's plug and deletes it. The pods go at once, which a cluster would see to after a minute.
func (n *node) remove(t *testing.T, worker *node) {
	worker.halt()
	n.sh(t, `kubectl delete node "$1"; kubectl delete pods -A --field-selector "spec.nodeName=$1" --force --wait=false`, worker.name())
}

type transfers []transfer

// part returns how much of the total rate they had in a time.
func (all transfers) part(from, to time.Time) (part float64) {
	for _, each := range all {
		part += each.Rate(from, to) / totalRate
	}
	return part
}

// fullest returns the most of the total rate that they had in any 5 s.
func (all transfers) fullest(t *testing.T, began time.Time) (fullest float64) {
	for from := began.Add(-5 * time.Second); time.Since(from) > 5*time.Second; from = from.Add(100 * time.Millisecond) {
		fullest = max(fullest, all.part(from, from.Add(5*time.Second)))
	}
	t.Logf("the fullest 5 s had %.3f of the total", fullest)
	return fullest
}

// awaitParts waits for a span in which each transfer has its part, and returns when that began.
func (all transfers) awaitParts(t *testing.T, span time.Duration, least, most float64) (from time.Time) {
	t.Helper()
	var parts []float64
	defer func() { t.Logf("parts of the total: %.3f", parts) }()
	await(t, fmt.Sprintf("each pod to have %.2f of the total", least), func() bool {
		from, parts = time.Now().Add(-span), nil
		for _, each := range all {
			parts = append(parts, transfers{each}.part(from, time.Now()))
		}
		return slices.Min(parts) >= least && slices.Max(parts) <= most
	})
	return from
}

func testTotalRate(t *testing.T, a, b1, b2, c *pod) {
	var all transfers
	upload := func(p *pod) transfer {
		all = append(all, p.upload(t))
		return all[len(all)-1]
	}
	began, first := time.Now(), upload(a)
	transfers{first}.awaitParts(t, 2*time.Second, 0.9, 2)

	first.stop()
	moved := upload(c)
	took := transfers{moved}.awaitParts(t, time.Second, 0.9, 2).Sub(moved.began)
	t.Logf("the rate has followed in %.1f s", took.Seconds())
	assert.Less(t, took, 5*time.Second)

	busy := transfers{upload(a), upload(b1), upload(b2), moved}
	busy.awaitParts(t, 3*time.Second, 0.2, 0.3)

	a.node.sh(t, "kill -STOP "+apiServer)
	time.Sleep(3 * time.Second)
	busy.awaitParts(t, 3*time.Second, 0.15, 0.35)
	a.node.sh(t, "kill -CONT "+apiServer)

	// The node that is cut off keeps its quarter, idle or not.
	c.node.sh(t, "ip route add blackhole 10.96.0.1")
	busy[1].stop()
	busy[2].stop()
	moved.stop()
	busy[:1].awaitParts(t, 4*time.Second, 0.4, 0.8)
	moved = upload(c)
	transfers{moved}.awaitParts(t, time.Second, 0.15, 0.35)
	c.node.sh(t, "ip route delete blackhole 10.96.0.1")
	transfers{busy[0], moved}.awaitParts(t, 2*time.Second, 0.43, 0.55)

	assert.LessOrEqual(t, all.fullest(t, began), 1.05)
}

func testTotalBinds(t *testing.T, p *pod) {
	p.annotate(t, "nettb.total.rate=1gbit", "nettb.group=other", "nettb.exempt=0.0.0.0/0", "nettb.observe=true", "nettb.rate=1gbit")
	p.awaitEvent(t, "BandwidthInvalid", "nettb.total.rate is unknown")
	p.node.sh(t, "kubectl annotate --overwrite namespace shop nettb.total.rate=fast")
	p.awaitEvent(t, "BandwidthInvalid", "nettb.total.rate fast")
	p.upload(t).assertKeepsTo(t, totalRate)

	p.node.sh(t, "kubectl create rolebinding owner -n shop --clusterrole admin --user owner")
	const owner, ownAccount = " -n shop --as owner", " -n shop --as system:serviceaccount:kube-system:nettb"
	for question, answer := range map[string]string{
		"create pods" + owner: "yes", "create budgetparts" + owner: "no", "update budgets" + owner: "no",
		"update budgetparts" + owner: "no", "delete budgetparts" + owner: "no",
		"patch namespaces/shop" + owner: "no", "update budgetparts" + ownAccount: "yes", "update leases" + ownAccount: "no", "update namespaces" + ownAccount: "no",
	} {
		assert.Equal(t, answer, p.node.sh(t, "kubectl auth can-i "+question+" 2>/dev/null || true"), question)
	}
}

// testTotalQuota spends 200 MB, while one agent is restarted, one node rebooted and one deleted.
func testTotalQuota(t *testing.T, a, b, c *pod) {
	const quota, size = 200e6, 1400
	n, sink := a.node, labtest.Sink(t, a.node.outside)
	send := func(ctx context.Context, count int, pods ...*pod) (wait func()) {
		var sending sync.WaitGroup
		for _, p := range pods {
			sending.Go(func() {
				_, err := lab.UDP{Size: size, Count: count, Rate: 60 * mbit}.Send(ctx, p.End, sink.Addr)
				assert.NoError(t, err)
			})
		}
		return sending.Wait
	}
	counted := func() float64 {
		used, _ := strconv.ParseFloat(n.sh(t, "kubectl get budget metered.egress --no-headers | awk '{ print $2 }'"), 64)
		return used
	}
	send(t.Context(), 20_000, a, b, c)()
	assert.Greater(t, float64(sink.Total()), quota/4)

	n.sh(t, "kill -KILL "+agent)
	n.remove(t, c.node)
	b.rebootNode(t, n)

	ctx, stop := context.WithCancel(t.Context())
	wait := send(ctx, 0, a, b)
	defer wait()
	defer stop()
	await(t, "the quota to be used up", func() bool {
		return float64(sink.Total()) > 0.98*quota && sink.Bytes(time.Now().Add(-3*time.Second), time.Now()) == 0
	})
	t.Logf("%d bytes of the quota have arrived, and kubectl shows %.0f", sink.Total(), counted())
	assert.InEpsilon(t, quota, sink.Total(), 0.02)
	assert.InEpsilon(t, sink.Total(), counted(), 0.02)
	_, text, _ := strings.Cut(n.sh(t, "busybox wget -O - http://127.0.0.1:9847/metrics"), `nettb_namespace_quota_used_bytes{direction="egress",namespace="metered"} `)
	inMetrics, err := strconv.ParseFloat(strings.Split(text, "\n")[0], 64)
	require.NoError(t, err)
	assert.InEpsilon(t, sink.Total(), inMetrics, 0.02)
}

// testOtherTotalRates takes two pods on different nodes, whose quota is used up.
func testOtherTotalRates(t *testing.T, a, b *pod) {
	a.node.sh(t, "kubectl annotate namespace metered nettb.total.over-quota=40mbit nettb.total.ingress.rate=40mbit")
	for _, p := range []*pod{a, b} {
		p.node.awaitOutput(t, "nettb status "+p.target(), "ingress: enforced")
	}
	began, up, down := time.Now(), transfers{a.upload(t), b.upload(t)}, transfers{a.download(t), b.download(t)}
	time.Sleep(5 * time.Second) // or an average that is still rising would pass at any rate
	slices.Concat(up, down).awaitParts(t, 5*time.Second, 0.16, 0.23)
	assert.LessOrEqual(t, up.fullest(t, began), 0.42)
	assert.LessOrEqual(t, down.fullest(t, began), 0.42)
}

// rebootNode has the pod start again before the agent, whose image the node has lost.
func (p *pod) rebootNode(t *testing.T, first *node) {
	n := p.node
	n.halt()
	servetest.RemoveCgroups(t, filepath.Base(n.dir))
	// The test holds the old pods' namespaces, and so their veths.
	links, err := n.uplink.Netlink.LinkList()
	require.NoError(t, err)
	for _, link := range links {
		if strings.HasPrefix(link.Attrs().Name, "veth") {
			_ = n.uplink.Netlink.LinkDel(link) // it may be going already
		}
	}
	require.NoError(t, os.Remove(filepath.Join(n.dir, "today.tar")))
	n.boot(t)
	n.awaitBoot(t)
	await(t, "the pod to run again", func() bool {
		address, _ := n.try(`nsenter --net="$(grep -ho '"netns":"[^"]*' $(grep -l "\"$1\"" /run/nettb/pods/*) | cut -d'"' -f4)" \
			ip -4 -brief address show eth0 | grep -o '10[0-9.]*'`, p.namespace+"/"+p.name)
		if parsed, err := netip.ParseAddr(address); err == nil {
			p.End = n.findEnd(t, parsed)
			return p.End != nil
		}
		return false
	})
	await(t, "its limit", func() bool {
		_, err := n.try("nettb status " + p.target())
		return err == nil
	})
	assert.Contains(t, n.sh(t, "nettb status group:total.metered"), "of 200kbit")

	n.sh(t, `ctr --namespace k8s.io images import "$1"
		kubectl delete pods -n kube-system --field-selector "spec.nodeName=$2" --force --wait=false`, filepath.Join(first.dir, "today.tar"), n.name())
	n.awaitOutput(t, "busybox wget -O - http://127.0.0.1:9847/readyz", "ok")
}
