package queue_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/maps"
)

// install gives an interface the queue of a config file's entry, with no program.
func install(t *testing.T, end *lab.End, settings string) (*queue.Queue, maps.Config) {
	file, err := config.Parse("limit", []byte("version: 1\nlimits: [{target: eth0, "+settings+"}]"))
	require.NoError(t, err)
	device := labtest.Device(t, end)
	queueing, _, err := queue.Survey(device)
	require.NoError(t, err)
	resolved, err := file.Entries[0].Limit.Resolve(queueing.Explained())
	require.NoError(t, err)
	c := maps.Config{Resolved: resolved}
	for i := range resolved.Rules {
		c.Rules = append(c.Rules, maps.RuleConfig{Slot: uint32(1 + i)})
	}
	q := queue.For(c)
	_, err = q.Prepare(device)
	require.NoError(t, err)
	_, err = q.Finish(device)
	require.NoError(t, err)
	require.Empty(t, faultOf(t, q, end))
	return q, c
}

func faultOf(t *testing.T, q *queue.Queue, end *lab.End) string {
	report, err := q.Inspect(labtest.Device(t, end))
	require.NoError(t, err)
	return report.Fault
}

func kindsOn(t *testing.T, end *lab.End) (kinds []string) {
	all, err := end.Netlink.QdiscList(end.Link())
	require.NoError(t, err)
	for _, each := range all {
		kinds = append(kinds, each.Type())
	}
	return kinds
}

func classOf(t *testing.T, end *lab.End, id uint32) *netlink.HtbClass {
	classes, err := end.Netlink.ClassList(end.Link(), 0)
	require.NoError(t, err)
	for _, class := range classes {
		if htb, isHTB := class.(*netlink.HtbClass); isHTB && htb.Handle == id {
			return htb
		}
	}
	require.FailNow(t, "there is no class "+netlink.HandleStr(id))
	return nil
}

func TestEachLimitGetsItsQdiscsInPlaceOfTheLast(t *testing.T) {
	labtest.NeedFQ(t)
	end := labtest.Pair(t).Sender
	for _, step := range [][2]string{
		{"rate: 10mbit", "htb bfifo tbf fq"}, {"rate: 20mbit", "htb bfifo tbf fq"}, {"rate: 1gbit", "htb bfifo fq"}, {"rate: 10gbit", "fq"},
		{"rate: 10mbit, overhead: docsis", "htb bfifo fq"}, {"rate: 10mbit", "htb bfifo tbf fq"}, {"rate: 1000pps", "fq"},
		{"flow-rate: 1mbit", "fq"}, {"rate: 10mbit, mode: leaky", "fq"},
	} {
		install(t, end, step[0])
		assert.ElementsMatch(t, strings.Fields(step[1]), kindsOn(t, end), step[0])
	}
}

func TestOnlyADefaultBurstLeavesSlowly(t *testing.T) {
	labtest.NeedFQ(t)
	end := labtest.Pair(t).Sender
	_, c := install(t, end, "rate: 8mbit")
	target, _ := queue.LeavesOf(c)
	assert.InEpsilon(t, 1e6, classOf(t, end, target.Parent).Ceil, 0.04)
	install(t, end, "rate: 8mbit, burst: 10ms")
	assert.Greater(t, classOf(t, end, target.Parent).Ceil, uint64(1e9))
}

func TestARaisedMTULosesNoPacket(t *testing.T) {
	labtest.NeedFQ(t)
	n := labtest.Pair(t, labtest.Silent)
	q, _ := install(t, n.Sender, "rate: 10mbit")
	for _, end := range []*lab.End{n.Sender, n.Receiver} {
		require.NoError(t, end.Netlink.LinkSetMTU(end.Link(), 9000))
	}
	sink := labtest.Sink(t, n.Receiver)
	_, err := lab.UDP{Size: 8000, Count: 3}.Send(t.Context(), n.Sender, sink.Addr)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return sink.Count() == 3 }, time.Minute, 10*time.Millisecond)
	assert.Contains(t, faultOf(t, q, n.Sender), "MTU")
	install(t, n.Sender, "rate: 10mbit")
}

func TestAPacketWithNoNoteWaitsInTheTargetsLeaf(t *testing.T) {
	n := labtest.Pair(t, labtest.Silent)
	q, c := install(t, n.Sender, "rate: 10mbit")
	sink := labtest.Sink(t, n.Receiver)
	_, err := lab.UDP{Count: 3}.Send(t.Context(), n.Sender, sink.Addr)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return sink.Count() == 3 }, time.Minute, 10*time.Millisecond)
	target, _ := queue.LeavesOf(c)
	assert.EqualValues(t, 3, classOf(t, n.Sender, target.Bulk).Statistics.Basic.Packets)

	_, err = n.Sender.Output(exec.Command("tc", "filter", "del", "dev", n.Sender.Name, "parent", netlink.HandleStr(queue.Handle)))
	require.NoError(t, err)
	assert.Contains(t, faultOf(t, q, n.Sender), "filter is gone")
}

func TestEveryRuleWithShareByHasLanes(t *testing.T) {
	var rules []string
	for i := range 18 {
		rules = append(rules, fmt.Sprintf("{name: r%d, dport: %d, rate: 1mbit}", i, 1+i))
	}
	end := labtest.Pair(t).Sender
	_, c := install(t, end, "rate: 20mbit, share-by: src, rules: ["+strings.Join(rules, ", ")+"]")
	_, leaves := queue.LeavesOf(c)
	last := leaves[len(leaves)-1]
	require.Greater(t, last.Lanes, uint32(1))
	assert.Equal(t, last.Parent, classOf(t, end, last.Bulk+last.Lanes-1).Parent)
}

func TestSharesOwnWhatACeilingLeavesOver(t *testing.T) {
	end := labtest.Pair(t).Sender
	_, c := install(t, end, "rate: 88mbit, share-by: src, rules: [{name: a, dport: 1, weight: 50, rate: 8mbit}, {name: b, dport: 2, weight: 4}]")
	_, leaves := queue.LeavesOf(c)
	assert.InEpsilon(t, 64e6/8, classOf(t, end, leaves[1].Parent).Rate, 0.001)
}

func TestPlainSharesGoByTheirTurnsAlone(t *testing.T) {
	end := labtest.Pair(t).Sender
	_, c := install(t, end, "rate: 88mbit, rules: [{name: a, dport: 1, weight: 1}, {name: b, dport: 2, weight: 4}]")
	_, leaves := queue.LeavesOf(c)
	assert.EqualValues(t, 1, classOf(t, end, leaves[1].Parent).Rate)
	light, heavy := classOf(t, end, leaves[0].Bulk).Quantum, classOf(t, end, leaves[1].Bulk).Quantum
	assert.Equal(t, 4*light, heavy)
	assert.Equal(t, c.Resolved.HasTree, light == 1514, "a turn of %d bytes", light)
}

func TestSharesThatArePassedOverBorrowOneTrickle(t *testing.T) {
	end := labtest.Pair(t).Sender
	const rules = "{name: a, dport: 1, priority: high}, {name: b, dport: 2, weight: 1}, {name: c, dport: 3, priority: low}"
	_, c := install(t, end, "rate: 8mbit, rules: ["+rules+"]")
	target, leaves := queue.LeavesOf(c)
	assert.Equal(t, target.Parent, classOf(t, end, leaves[0].Parent).Parent)
	trickle := classOf(t, end, classOf(t, end, leaves[1].Parent).Parent)
	assert.EqualValues(t, 160e3/8, trickle.Rate)
	assert.Equal(t, trickle.Handle, classOf(t, end, leaves[2].Parent).Parent)
	assert.InDelta(t, trickle.Rate/3, classOf(t, end, leaves[2].Parent).Rate, 1, "the lowest is sure of its part")

	install(t, end, "rate: 8mbit, rules: [{name: a, dport: 1, priority: low}]")
	install(t, end, "rate: 8mbit, rules: [{name: a, dport: 2, weight: 1}]")
}
