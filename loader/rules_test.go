package loader_test

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
)

func TestRulesLimitAndExempt(t *testing.T) {
	inEachMode(t, []string{"police", "shape"}, func(t *testing.T, n *lab.Network, eth0 subject, mode string) {
		const backupRule = " rule=backup mark=7 rate=200kbit"
		resolved := eth0.set("rate=1mbit" + mode + " rule=lan dst=fd00::/8 exempt=true" + backupRule).Resolved
		lan, backup, rest := listen(t, n.Receiver, n.Receiver.IPv6), labtest.Sink(t, n.Receiver), labtest.Sink(t, n.Receiver)

		send(t, lab.UDP{Count: 1000}, n.Sender, lan)
		send(t, lab.UDP{Count: 1}, n.Sender, rest)
		stats := eth0.drain(lan, rest)
		assert.Equal(t, 1000, lan.Count())
		assert.Zero(t, stats.Dropped.Plus(stats.Delayed), "exempt traffic spends nothing")

		start := time.Now()
		stop := stream(t, lab.UDP{Rate: 1e6, Mark: 7}, n.Sender, backup)
		awaitFloor(t, resolved.Rules[1].Shared, backup)
		stopRest := stream(t, lab.UDP{Rate: 3e6}, n.Sender, rest)
		awaitFloor(t, resolved.Shared, backup, rest)
		offered := stop()
		stopRest()
		stats = eth0.drain(lan, backup, rest)
		assert.LessOrEqual(t, backup.Total(), allowance(resolved.Rules[1].Shared, start)+frameBytes)
		assert.LessOrEqual(t, backup.Total()+rest.Total(), allowance(resolved.Shared, start)+3*frameBytes)
		assert.Equal(t, offered, stats.Rules[1].Passed.Packets+stats.Rules[1].Dropped.Packets)

		eth0.set("rate=1mbit" + mode + backupRule + " rule=new proto=tcp")
		rules := eth0.stats().Rules
		assert.Equal(t, stats.Rules[1].Counters, rules[0].Counters, "a rule keeps its counters")
		assert.Zero(t, rules[1].Counters, "a new rule starts with none")
	})
}

// sendToVariable makes the test binary send one datagram and end.
const sendToVariable = "NETTB_TEST_SEND_TO"

func TestMain(m *testing.M) {
	if to := os.Getenv(sendToVariable); to != "" {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(to)))
		if err == nil {
			_, err = conn.Write(make([]byte, 100))
		}
		if err != nil {
			panic(err)
		}
		return
	}
	if port := os.Getenv(listenVariable); port != "" {
		holdPort(port)
		return
	}
	m.Run()
}

func sendFromCgroup(t *testing.T, folder string, from *lab.End, to *lab.Sink) {
	group, err := os.Open(folder)
	require.NoError(t, err)
	defer group.Close()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), sendToVariable+"="+to.Addr.String())
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	_, err = from.Output(cmd)
	require.NoError(t, err)
}

func TestCgroupRule(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	eth0, sink := egressOf(t, n.Sender), labtest.Sink(t, n.Receiver)
	root, err := cgroup.Root()
	require.NoError(t, err)
	top, err := os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	slice, service := filepath.Join(top, "slice"), filepath.Join(top, "slice", "service")
	removeSlice := func() { _, _ = os.Remove(service), os.Remove(slice) }
	t.Cleanup(func() {
		removeSlice()
		assert.NoError(t, os.Remove(top))
	})
	settings := "rule=job cgroup=/" + filepath.Base(top) + "/slice rate=1mbit"
	matches := func(folder string) bool {
		before := eth0.stats()
		sendFromCgroup(t, folder, n.Sender, sink)
		after := eth0.stats()
		require.Equal(t, before.Passed.Packets+1, after.Passed.Packets)
		return after.Rules[0].Passed.Packets > before.Rules[0].Passed.Packets
	}

	eth0.set(settings)
	assert.Equal(t, loader.Pending, eth0.requireState(loader.Pending).Rules[0].State)

	require.NoError(t, os.MkdirAll(service, 0o755))
	eth0.requireState(loader.Broken)
	assert.Equal(t, loader.Repaired, eth0.set(settings).Action)
	eth0.requireState(loader.Enforced)
	assert.True(t, matches(service))
	assert.False(t, matches(top))

	removeSlice()
	require.NoError(t, os.MkdirAll(service, 0o755))
	assert.False(t, matches(service))
	assert.Contains(t, eth0.requireState(loader.Broken).Reason, "newer than the rule")
}
