package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

const policedQuota = " --mode police --quota 1GB/30d"

// assertCounts checks a target's only quota, and its history.
func assertCounts(t *testing.T, nettb *labtest.Runner, target string, used, history uint64) {
	t.Helper()
	assert.Equal(t, []uint64{used}, usedBytes(nettb, target), target)
	assert.Equal(t, history, nettb.HistoryBytes(target, "--by", "day"), target)
}

func TestCountsFollowARenamedInterface(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0" + policedQuota)...)
	spend(t, n.Sender, 5, 53)
	require.NoError(t, n.Sender.Rename("wan0"))
	nettb.Must("clear", "wan0")
	nettb.Must(words("set wan0" + policedQuota)...)
	spend(t, n.Sender, 2, 53)
	require.NoError(t, n.Sender.Rename("wan1"))

	nettb, n = shutDown(t, nettb)
	assert.EqualValues(t, 7000, nettb.HistoryBytes("wan1", "--by", "month"))
	nettb.Must(words("set eth0" + policedQuota)...)
	spend(t, n.Sender, 1, 53)
	assertCounts(t, nettb, "eth0", 1000, 1000)

	require.NoError(t, n.Sender.Rename("wan1"))
	nettb.Must("save-usage")
	spend(t, n.Sender, 3, 53)
	assertCounts(t, nettb, "wan1", 10_000, 11_000)
	assert.NotContains(t, nettb.Must("usage").Stdout, "carry")
	assert.Zero(t, nettb.HistoryBytes("eth0", "--by", "day"))

	nettb, _ = shutDown(t, nettb)
	connectLate(t, nettb.Namespace, "wan1")
	nettb.Must(words("set wan1" + policedQuota)...)
	assertCounts(t, nettb, "wan1", 10_000, 11_000)
}

func TestARenamedRulesCountShowsBesideItsNamesakeInTheOtherDirection(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	for _, line := range []string{"set eth0 --rule old --proto udp", "set eth0 --ingress --rule old --proto udp"} {
		nettb.Must(words(line + policedQuota)...)
	}
	spend(t, n.Sender, 5, 53)
	nettb.Must(words("set eth0 --rule new --proto udp" + policedQuota)...)
	nettb.Must(words("clear eth0 --egress --rule old")...)
	assert.Contains(t, nettb.Must("usage").Stdout, "nettb usage eth0 --egress --rule new --set 5000B")
}

func TestTheCountsOfAProcesssNamespaceAreNoOthers(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	resident := func(ns *lab.Namespace) (target string, end func()) {
		cmd := exec.CommandContext(t.Context(), "sleep", "600")
		require.NoError(t, ns.Start(cmd))
		end = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
		t.Cleanup(end)
		return fmt.Sprintf("pid:%d/eth0", cmd.Process.Pid), end
	}
	first, endFirst := resident(n.Receiver.Namespace)
	second, _ := resident(n.Receiver.Namespace)
	nettb.Must(words("set " + first + policedQuota)...)
	spend(t, n.Receiver, 4, 53)
	nettb.Must("clear", first)
	assert.EqualValues(t, 4000, nettb.HistoryBytes(first, "--by", "day"))
	nettb.Must(words("set " + second + policedQuota)...)
	spend(t, n.Receiver, 1, 53)
	assertCounts(t, nettb, second, 5000, 5000)

	endFirst()
	nettb, n = shutDown(t, nettb)
	assert.Regexp(t, "^"+first+`@\S+ egress: 5.00 kB`, nettb.Must("usage", first, "--by", "month").Stdout)
	other, _ := resident(n.Receiver.Namespace)
	nettb.Must(words("set " + other + policedQuota)...)
	assertCounts(t, nettb, other, 0, 0)
}

func TestInterfacesOfOneNameKeepTheirOwnCounts(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	inBlue := func(line string) string {
		result := runInPrivateMounts(t, nettb.In(n.Receiver.Namespace), n.Receiver.Namespace, words(line)...)
		require.Zero(t, result.Code, result.Stderr)
		return result.Stdout
	}
	nameless := connectLate(t, labtest.Namespace(t), "eth0")
	third := nettb.In(nameless.Namespace)
	nettb.Must(words("set eth0" + policedQuota)...)
	inBlue("set eth0" + policedQuota)
	third.Must(words("set eth0" + policedQuota)...)
	spend(t, n.Sender, 1, 53)
	spend(t, n.Receiver, 2, 53)
	spend(t, nameless, 3, 53)
	nettb.Must("clear", "eth0")
	third.Must("clear", "eth0")
	third.Must(words("set eth0" + policedQuota)...)
	assertCounts(t, third, "eth0", 3000, 3000)

	nettb, n = shutDown(t, nettb)
	nettb.Must("set", "lo", "--history") // mounts the bpffs outside
	inBlue("set eth0" + policedQuota)
	nettb.Must(words("set eth0" + policedQuota)...)
	assertCounts(t, nettb, "eth0", 1000, 1000)
	assert.Contains(t, inBlue("usage eth0"), " 2.00 kB")
	assert.True(t, strings.HasPrefix(inBlue("usage eth0 --by day"), "eth0 egress: 2.00 kB"))
	assert.EqualValues(t, 2000, nettb.HistoryBytes("netns:blue/eth0", "--by", "day"))
	assert.EqualValues(t, 3000, nettb.HistoryBytes("eth0@*", "--by", "day"))
}
