package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// serveRunner returns a runner whose container engine does not exist.
func serveRunner(t *testing.T, ns *lab.Namespace) *labtest.Runner {
	nettb := labtest.Nettb(t, ns)
	nettb.Env = append(nettb.Env, "DOCKER_HOST=unix://"+filepath.Join(nettb.StateDir, "no-engine"))
	return nettb
}

// assertServedLimitHolds checks the floor and the bound of a policer of 1 Mbit/s with a burst of 10 kB.
func assertServedLimitHolds(t *testing.T, nettb *labtest.Runner, from *lab.End) {
	t.Helper()
	before, start := onlyStats(t, nettb, from.Name), time.Now()
	sink := labtest.Sink(t, from.Peer)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var sender errgroup.Group
	sender.Go(func() error {
		_, err := lab.UDP{Rate: 3e6}.Send(ctx, from, sink.Addr)
		return err
	})
	labtest.AwaitFloor(t, 1e6, sink.Meter)
	stop()
	require.NoError(t, sender.Wait())
	allowed := 1e6/8*time.Since(start).Seconds() + 10_000 + 1000
	assert.LessOrEqual(t, float64(sink.Total()), allowed)
	assert.Greater(t, onlyStats(t, nettb, from.Name).Dropped.Packets, before.Dropped.Packets)
}

const servedPolicer = "rate: 1mbit, burst: 10kB, mode: police"

func TestServeLeavesItsLimitsHoweverItEnds(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		n := labtest.Pair(t, labtest.Silent)
		nettb := serveRunner(t, n.Sender.Namespace)
		service := servetest.Serve(t, nettb, "--config", configFile(t, "{target: eth0, "+servedPolicer+"}"))
		assert.Equal(t, code, service.Stop(signal))
		assert.Equal(t, []string{"eth0 egress file enforced 1mbit"}, servetest.Limits(t, nettb))
		assertServedLimitHolds(t, nettb, n.Sender)
	}
}

func TestServeReloads(t *testing.T) {
	t.Parallel()
	nettb := serveRunner(t, labtest.Pair(t).Sender.Namespace)
	path := configFile(t, "{target: eth0, rate: 1mbit}", "{target: eth0, ingress: true, rate: 2mbit}")
	nettb.Must("set", "lo", "--rate", "9mbit")
	service := servetest.Serve(t, nettb, "--config", path)
	first := []string{"eth0 egress file enforced 1mbit", "eth0 ingress file enforced 2mbit", "lo egress set enforced 9mbit"}
	assert.Equal(t, first, servetest.Limits(t, nettb))

	saveConfig(t, path, "{target: eth0, rate: 3mbit}", `{target: eth0, ingress: true, rate: "\e[2J\nlevel=INFO"}`)
	service.Reload()
	assert.Equal(t, first, servetest.Limits(t, nettb))
	assert.Contains(t, service.Log(), path+":4: rate")
	assert.NotContains(t, service.Log(), "\x1b")
	assert.NotContains(t, service.Log(), "\nlevel=INFO")

	saveConfig(t, path, "{target: eth0, rate: 3mbit}")
	service.Reload()
	assert.Equal(t, []string{"eth0 egress file enforced 3mbit", first[2]}, servetest.Limits(t, nettb))
}

func TestServeKeepsChangesByHandUntilAReload(t *testing.T) {
	t.Parallel()
	ns := labtest.Pair(t).Sender.Namespace
	nettb := serveRunner(t, ns)
	path := configFile(t, "{target: eth0, rate: 1mbit}", "{target: late0, rate: 2mbit}")
	service := servetest.Serve(t, nettb, "--config", path)

	nettb.Must("set", "eth0", "--rate", "5mbit")
	saveConfig(t, path, "{target: eth0, rate: 3mbit}", "{target: late0, rate: 4mbit}")
	late := connectLate(t, ns, "late0")
	servetest.AwaitLimits(t, nettb, "eth0 egress set enforced 5mbit", "late0 egress file enforced 2mbit")
	service.Reload()
	assert.Equal(t, []string{"eth0 egress file enforced 3mbit", "late0 egress file enforced 4mbit"}, servetest.Limits(t, nettb))

	saveConfig(t, path, "{target: eth0, rate: 6mbit}", "{target: late0, rate: 7mbit}")
	nettb.Must("apply", "-f", path)
	require.NoError(t, ns.Netlink.LinkDel(late.Link()))
	servetest.AwaitLimits(t, nettb, "eth0 egress file enforced 6mbit", "late0 egress file pending 7mbit")
}

func TestServeGoesOnPastTargetsThatFail(t *testing.T) {
	t.Parallel()
	ns := labtest.Pair(t).Sender.Namespace
	nettb := serveRunner(t, ns)
	service := servetest.Serve(t, nettb, "--docker", "--config", configFile(t,
		`{target: "container:web", rate: 1mbit}`, `{target: "e*", rate: 2mbit, mode: shape}`))
	foreign := connectLate(t, ns, "x0")
	blockShaping(t, foreign)
	renameLink(t, foreign, "e1")
	connectLate(t, ns, "e2")
	servetest.AwaitLimits(t, nettb,
		"e2 egress file enforced 2mbit", "eth0 egress file enforced 2mbit", "container:web egress file broken 0mbit", "e1 egress file broken 0mbit")
	assert.Equal(t, 1, nettb.Run("status", "e1").Code)
	assert.Contains(t, onlyStatus(t, nettb, "e1").Reason, "cannot be applied")
	assert.Equal(t, 1, service.Count(`error="e1: `))
	assert.Equal(t, 1, service.Count(`error="container:web: `))
}

func TestServeTellsSystemdOnceTheLimitsHold(t *testing.T) {
	t.Parallel()
	nettb := serveRunner(t, labtest.Pair(t).Sender.Namespace)
	socket := filepath.Join(nettb.StateDir, "n")
	manager, err := net.ListenPacket("unixgram", socket)
	require.NoError(t, err)
	defer manager.Close()
	nettb.Env = append(nettb.Env, "NOTIFY_SOCKET="+socket)
	service := servetest.Launch(t, nettb, nettb.Command("serve", "--config", configFile(t, "{target: eth0, rate: 1mbit}")))

	require.NoError(t, manager.SetDeadline(time.Now().Add(time.Minute)))
	message := make([]byte, 64)
	length, _, err := manager.ReadFrom(message)
	require.NoError(t, err)
	assert.Equal(t, "READY=1", string(message[:length]))
	assert.Contains(t, service.Log(), "msg=limited target=eth0")
	for _, table := range []string{"tcp", "tcp6"} {
		sockets, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", service.Pid(), table))
		require.NoError(t, err)
		assert.Equal(t, 1, bytes.Count(sockets, []byte("\n")), "nothing listens unless asked")
	}
}

func TestServeRefusesToStartOnBadInput(t *testing.T) {
	t.Parallel()
	nettb := serveRunner(t, labtest.Pair(t).Sender.Namespace)
	good := configFile(t, "{target: eth0, rate: 1mbit}")
	assertRefused(t, nettb.Run("serve", "--config", configFile(t, "{target: eth0, rate: 1mbps}")), 2, ":3: rate 1mbps")
	assertRefused(t, nettb.Run("serve", "--config", good+".absent"), 2, ".absent")
	assertRefused(t, nettb.Run("serve", "--config", "-"), 2, "name a file")
	assertRefused(t, nettb.Run("serve", "--config", good, "--listen", "9847"), 2, "127.0.0.1:9847")
	assert.Empty(t, servetest.Limits(t, nettb))
}
