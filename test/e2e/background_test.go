package e2e

import (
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
	nettb.Must(words("set eth0 --mode police --rate 1kbit --for 1s")...)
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
