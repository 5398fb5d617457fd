package e2e

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const unattended = "nobody is looking after it"

func TestOneBackgroundServiceRunsWhileThereIsWork(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 2mbit")...)
	assert.Empty(t, labtest.Background(t, nettb.StateDir), "a rate needs none")
	nettb.Must(words("set eth0 --quota 1GB/day")...)
	nettb.Must(words("set eth0 --ingress --mode police --rate 2mbit --for 1h")...)
	first := labtest.Background(t, nettb.StateDir)
	assert.Len(t, first, 1)
	assert.NotContains(t, nettb.Must("status").Stdout, unattended)

	nettb.Must("upgrade")
	servetest.Await(t, "a new one in its place", func() bool {
		now := labtest.Background(t, nettb.StateDir)
		return len(now) == 1 && now[0] != first[0]
	})
	nettb.Must("clear", "eth0")
	awaitNoBackground(t, nettb)
}

func TestTheRealServiceTakesOver(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --quota 1GB/day")...)
	service := servetest.Serve(t, nettb)
	awaitNoBackground(t, nettb)
	nettb.Must(words("set eth0 --quota 2GB/day")...)
	assert.Empty(t, labtest.Background(t, nettb.StateDir))
	assert.NotContains(t, nettb.Must("status").Stdout, unattended)

	service.Stop(syscall.SIGTERM)
	assert.Contains(t, nettb.Must("status").Stdout, unattended)
	assert.Contains(t, nettb.Must("status", "--json").Stdout, unattended)
}

func TestTheBackgroundServiceSavesAsItIsStopped(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --quota 1GB/30d")...)
	_, err := lab.UDP{Count: 15}.Send(t.Context(), n.Sender, labtest.Sink(t, n.Receiver).Addr)
	require.NoError(t, err)
	labtest.SignalBackground(t, nettb.StateDir, syscall.SIGTERM)

	rebooted, _ := onPair(t)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must(words("set eth0 --quota 1GB/30d")...)
	assert.Contains(t, rebooted.Must("usage", "--json").Stdout, `"used_bytes": 15000`)
}

func TestAServiceThatStopsHandsATrialOver(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	service := servetest.Serve(t, nettb)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	nettb.Must(words("set eth0 --rate 1kbit --for 2s")...)
	service.Stop(syscall.SIGTERM)
	awaitNoBackground(t, nettb)
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
}

func TestTheBackgroundServiceKeepsNoLockOfItsCaller(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Follow(labtest.Step{Line: "(flock 9; nettb set eth0 --quota 1GB/day) 9>lock; flock --nonblock lock true"}, t.TempDir())
	assert.Len(t, labtest.Background(t, nettb.StateDir), 1)
}

func TestATrialOutlastsTheNamespaceOfTheBackgroundService(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir).Qdiscs
	// The shell is the first process, so "outside" is the test's namespace, and all ends with the shell.
	cmd := exec.CommandContext(t.Context(), "unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", `
		mount -t tmpfs tmpfs /run; mount -m -t bpf bpf "$NETTB_STATE_DIR/bpf"; ip netns add z
		nsenter --net=/run/netns/z "$0" set lo --quota 1GB/day
		"$0" set eth0 --rate 1kbit --for 2s
		ip netns del z
		timeout 30 sh -c 'while tc qdisc show dev eth0 | grep -q 7462:; do sleep 0.1; done'`, nettb.Binary("nettb"))
	cmd.Env = nettb.Command().Env
	result := nettb.Exec(cmd)
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir).Qdiscs)
}
