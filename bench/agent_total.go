package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nettb/nettb/internal/service/kube/budget"
	"github.com/nettb/nettb/policy"
)

const totalRate, steadyTime = 10e9, 20 * time.Second

var totalSuite = suite{
	name: "total",
	method: "200 nodes run the agent's own code for one namespace's total of 10 Gbit/s, each with its own connection to a real kube-apiserver and etcd, all on this machine. " +
		"Their groups are simulated: a busy node passes what it may, and drops more. They have settled once each busy node has at least 90% of an equal part. " +
		"All start at once; their writes to their own parts are counted over 20 steady seconds; then half fall idle. \"Fullest\" is the most that they passed in any 5 s.",
	rows: func() []row {
		return []row{totalRow("a rate", "none", 0), totalRow("a rate and a quota", "500TB/month", 0.11)}
	},
}

func totalRow(name, quota string, mostWrites float64) row {
	return row{
		name: "200 nodes, " + name, entries: []entry{{name: "nettb", measure: func(t *trial) sample { return manyNodes(t, quota) }}},
		show: func(s sample) string {
			return fmt.Sprintf("settled in %.1f s, and again in %.1f s; %.2f writes a second for each node; fullest %.1f%%", s[0], s[1], s[2], 100*s[3])
		},
		targets: []target{
			between("settled within 10 s", 0, 0, 10), between("again", 1, 0, 10),
			between("no writes but a count every 10 s", 2, 0, mostWrites), between("at most 105%", 3, 0, 1.05),
		},
	}
}

// simulatedGroup passes all that its limit allows while it is busy.
type simulatedGroup struct {
	mutex   sync.Mutex
	reading budget.Reading
	isIdle  bool
	at      time.Time
}

// change brings the counters up to date first.
func (g *simulatedGroup) change(edit func()) budget.Reading {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	r, now := &g.reading, time.Now()
	if r.IsFull = r.IsThere && !g.isIdle; r.IsFull {
		r.Passed.Bytes += uint64(float64(r.Limit.Shared.Rate.PerSecond) / 8 * now.Sub(g.at).Seconds())
		r.Dropped.Packets++
	}
	if !r.Limit.Quota.IsZero() {
		r.Used, r.Resets = r.Passed.Bytes, time.Date(now.Year(), now.Month()+1, 1, 0, 0, 0, 0, time.UTC)
	}
	g.at = now
	edit()
	return *r
}

func (g *simulatedGroup) now() budget.Reading { return g.change(func() {}) }

func (g *simulatedGroup) Read(context.Context) (budget.Reading, error) { return g.now(), nil }

func (*simulatedGroup) ReadPods(context.Context) map[string]uint64 { return nil }

func (g *simulatedGroup) Set(_ context.Context, limit policy.Limit) error {
	g.change(func() { g.reading.IsThere, g.reading.Limit = true, limit })
	return nil
}

func (g *simulatedGroup) SetUsed(_ context.Context, used uint64) error {
	g.change(func() { g.reading.Passed.Bytes = used })
	return nil
}

type writeCounter struct {
	http.RoundTripper
	writes *atomic.Int64
}

func (c writeCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && strings.Contains(request.URL.Path, "budgetparts") {
		c.writes.Add(1)
	}
	return c.RoundTripper.RoundTrip(request)
}

func manyNodes(t *trial, quota string) sample {
	_, uplink := t.network(false)
	kubectl := t.apiServer(uplink)
	kubectl(string(must(os.ReadFile("packaging/chart/templates/budgets.yaml"))), "create", "-f", "-")
	kubectl("", "wait", "--for", "condition=Established", "crd", "--all")
	groups, writes := make([]*simulatedGroup, shortened(200, 10)), new(atomic.Int64)
	asked := budget.Asked{UID: "bench", HasPods: true}
	asked.Total.Shared.Rate.PerSecond = totalRate
	check(asked.Total.Set("quota", quota))
	objects := `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "bench"}}
		{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "bench", "name": "default"}}`
	for i := range groups {
		objects += fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "bench", "name": "pod%d"},
			"spec": {"nodeName": "node%[1]d", "containers": [{"name": "app", "image": "app"}]}}`, i)
	}
	kubectl(objects, "create", "--validate=false", "-f", "-")
	kubectl("", "get", "budgets,budgetparts")

	for i := range groups {
		config := must(clientcmd.BuildConfigFromFlags("", filepath.Join(t.dir, "kubeconfig")))
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return writeCounter{next, writes} })
		config.Dial = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			err = uplink.Do(func() error {
				conn, err = new(net.Dialer).DialContext(ctx, network, address)
				return err
			})
			return conn, err
		}
		groups[i] = new(simulatedGroup)
		node := &budget.Budget{Key: budget.Key{Namespace: "bench", Direction: policy.Egress}, Node: fmt.Sprint("node", i), Client: must(budget.NewClient(config)), Group: groups[i]}
		node.Ask(asked)
		t.background.Go(func() error { node.Run(t.ctx); return nil })
	}
	watch := totalWatch{trial: t, groups: groups}
	first := watch.untilSettled(groups)
	watch.during(steadyTime / 2)
	before := writes.Load()
	watch.during(shortened(steadyTime, time.Second))
	steady := float64(writes.Load()-before) / float64(len(groups)) / shortened(steadyTime, time.Second).Seconds()
	for _, g := range groups[len(groups)/2:] {
		g.change(func() { g.isIdle = true })
	}
	return sample{first, watch.untilSettled(groups[:len(groups)/2]), steady, watch.fullest}
}

// totalWatch notes the most that all groups pass in 5 s.
type totalWatch struct {
	*trial
	groups  []*simulatedGroup
	times   []time.Time
	bytes   []uint64
	fullest float64
}

func (w *totalWatch) look() {
	w.sleep(100 * time.Millisecond)
	var passed uint64
	for _, g := range w.groups {
		passed += g.now().Passed.Bytes
	}
	for w.times, w.bytes = append(w.times, time.Now()), append(w.bytes, passed); time.Since(w.times[0]) >= 5*time.Second; {
		w.fullest = max(w.fullest, 8*float64(passed-w.bytes[0])/time.Since(w.times[0]).Seconds()/totalRate)
		w.times, w.bytes = w.times[1:], w.bytes[1:]
	}
}

func (w *totalWatch) during(span time.Duration) {
	for start := time.Now(); time.Since(start) < span; {
		w.look()
	}
}

// untilSettled returns the seconds until each busy node has had its part for good, which is for 5 s. It gives up after 40.
func (w *totalWatch) untilSettled(busy []*simulatedGroup) float64 {
	start := time.Now()
	since := start
	for time.Since(since) < 5*time.Second && time.Since(start) < 40*time.Second {
		w.look()
		for _, g := range busy {
			if part := float64(g.now().Limit.Shared.Rate.PerSecond) * float64(len(busy)) / totalRate; part < 0.9 || part > 1.1 {
				since = time.Now()
			}
		}
	}
	return since.Sub(start).Seconds()
}
