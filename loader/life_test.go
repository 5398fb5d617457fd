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

func TestSetChangeAndClear(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	attach, qdiscKind := "clsact", policy.HTB
	if labtest.HasTCX(t) {
		attach = "tcx"
	}
	if labtest.HasFQ(t) {
		qdiscKind = policy.FQ
	}

	assert.Equal(t, loader.Created, eth0.set("rate=1mbit").Action)
	status := eth0.requireState(loader.Enforced)
	assert.Equal(t, attach, status.Attach)
	assert.Equal(t, qdiscKind, status.Resolved.Qdisc)
	send(t, lab.UDP{Count: 200}, n.Sender, sink)
	first := eth0.drain(sink)
	assert.EqualValues(t, 200, first.Passed.Packets+first.Dropped.Packets)
	assert.NotZero(t, first.Delayed.Packets)

	assert.Equal(t, loader.Unchanged, eth0.set("rate=1mbit").Action)
	for _, settings := range []string{"rate=2mbit", "rate=2mbit mode=police"} {
		assert.Equal(t, loader.Updated, eth0.set(settings).Action)
		assert.Equal(t, limitOf(t, settings), eth0.requireState(loader.Enforced).Limit)
		assert.Equal(t, first.Counters, eth0.stats().Counters)
	}

	assertReaches(t, eth0.status().Resolved.Shared, n.Sender, sink)
	eth0.drain(sink)

	eth0.clear()
	require.Empty(t, eth0.listed())
	before := sink.Count()
	send(t, lab.UDP{Count: 1000}, n.Sender, sink)
	await(t, "all has arrived", func() bool { return sink.Count() == before+1000 })
}
