package loader_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// joinRouter connects one more host to the router, by an interface of the given name.
func joinRouter(t *testing.T, n *lab.Network, name string, subnet byte) *lab.End {
	host, _, err := lab.Connect(labtest.Namespace(t), "eth0", n.RouterIn.Namespace, name, subnet, lab.Options{Silent: true})
	require.NoError(t, err)
	require.NoError(t, host.RouteViaPeer())
	return host
}

// ruleOf sends from an end, and returns the name of the rule that counted it.
func (s subject) ruleOf(from *lab.End, sink *lab.Sink) string {
	s.t.Helper()
	before, arrived := s.stats(), sink.Count()
	send(s.t, lab.UDP{Count: 3}, from, sink)
	await(s.t, "the packets arrive", func() bool { return sink.Count() == arrived+3 })
	for i, rule := range s.stats().Rules {
		if counted := rule.Passed.Packets - before.Rules[i].Passed.Packets; counted > 0 {
			assert.EqualValues(s.t, 3, counted)
			return rule.Name
		}
	}
	return ""
}

func TestFromAnInterface(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	out0, sink := egressOf(t, n.RouterOut), labtest.Sink(t, n.Receiver)
	clean := labtest.Snapshot(t, n.RouterIn, out0.StateDir())
	const settings = "rate=10mbit rule=office from=in0 rate=5mbit rule=guests from=guest* rate=1mbit"
	assert.Contains(t, out0.set(settings).Warnings[0], "rule guests: interface guest* does not exist")
	out0.requireState(loader.Pending)

	guest := joinRouter(t, n, "guest0", 3)
	assert.Contains(t, out0.requireState(loader.Broken).Reason, "new interface guest0")
	assert.Empty(t, out0.ruleOf(guest, sink))
	assert.Equal(t, loader.Repaired, out0.set(settings).Action)
	out0.requireState(loader.Enforced)
	assert.Equal(t, "guests", out0.ruleOf(guest, sink))
	assert.Equal(t, "office", out0.ruleOf(n.Sender, sink))
	assert.Empty(t, out0.ruleOf(n.RouterOut, sink), "the router's own traffic")
	assert.Equal(t, loader.Unchanged, out0.set(settings).Action)

	out0.clear()
	assert.Equal(t, clean, labtest.Snapshot(t, n.RouterIn, out0.StateDir()))
}

func TestFromPodsThatHaveLimitsOfTheirOwn(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	out0, sink := egressOf(t, n.RouterOut), labtest.Sink(t, n.Receiver)
	pods := map[string]*lab.End{"shop/web": n.Sender, "shop/db": joinRouter(t, n, "db", 3), "blog/web": joinRouter(t, n, "blog", 4)}
	for name, end := range pods {
		pod := loader.Pod{Sandbox: loader.Sandbox{ID: name, Name: name, Netns: end.Path(), Interface: end.Name}}
		limits := map[policy.Direction]policy.Limit{}
		if name == "shop/web" {
			limits[policy.Egress] = limitOf(t, "rate=5mbit")
		}
		require.NoError(t, out0.from.Do(func() error {
			_, err := out0.AddPod(t.Context(), pod, limits)
			return err
		}))
	}
	out0.set("rule=db from=pod:shop/db rule=shop from=pod:shop/*")
	assert.Equal(t, "db", out0.ruleOf(pods["shop/db"], sink))
	assert.Equal(t, "shop", out0.ruleOf(pods["shop/web"], sink))
	assert.Empty(t, out0.ruleOf(pods["blog/web"], sink))

	guarded := out0
	guarded.target = policy.Target{Kind: policy.Pod, Owner: "shop/web"}
	assert.Empty(t, guarded.requireState(loader.Enforced).Notes)
}
