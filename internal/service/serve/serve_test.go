package serve_test

import (
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// host is a namespace with an eth0, and a config file for it.
type host struct {
	t     *testing.T
	eth0  *lab.End
	nettb *labtest.Runner
	file  string
}

func newHost(t *testing.T, entries ...string) host {
	t.Parallel()
	eth0 := labtest.Pair(t, labtest.Silent).Sender
	h := host{t, eth0, labtest.Nettb(t, eth0.Namespace), filepath.Join(t.TempDir(), "nettb.yaml")}
	h.save(entries...)
	return h
}

func (h host) save(entries ...string) {
	draft := h.file + ".draft"
	require.NoError(h.t, os.WriteFile(draft, []byte("{version: 1, limits: ["+strings.Join(entries, ", ")+"]}"), 0o644))
	require.NoError(h.t, os.Rename(draft, h.file))
}

func (h host) connect(name string, subnet byte) *lab.End {
	end, _, err := lab.Connect(h.eth0.Namespace, name, labtest.Namespace(h.t), "eth0", subnet, lab.Options{Silent: true})
	require.NoError(h.t, err)
	return end
}

const (
	onEth0, eth0Enforced = "{target: eth0, rate: 1mbit, mode: police}", "eth0 egress file enforced 1mbit"
	onLate, lateEnforced = "{target: late0, rate: 2mbit, mode: police, optional: true}", "late0 egress file enforced 2mbit"
)

func TestAnApplyThatOnlyRemovesIsNotUndone(t *testing.T) {
	h := newHost(t, onEth0, onLate)
	servetest.Serve(t, h.nettb, "--config", h.file)
	h.save(onLate)
	h.nettb.Must("apply", "--prune", "-f", h.file)
	h.connect("late0", 2) // which starts a pass over all interfaces
	servetest.AwaitLimits(t, h.nettb, lateEnforced)
}

func TestAnApplyThatOvertakesAPassIsNotUndone(t *testing.T) {
	h := newHost(t, onEth0, onLate)
	service := servetest.Serve(t, h.nettb, "--config", h.file)
	unlock, err := record.NewStore(state.Dir(h.nettb.StateDir)).Lock(t.Context())
	require.NoError(t, err)
	h.connect("late0", 2)
	time.Sleep(300 * time.Millisecond) // the service has checked the file, and waits for the lock
	service.Signal(syscall.SIGSTOP)
	time.Sleep(100 * time.Millisecond)
	unlock()

	h.save("{target: eth0, rate: 3mbit, mode: police}", onLate)
	applied := h.nettb.Run("apply", "-f", h.file)
	service.Signal(syscall.SIGCONT)
	require.Zero(t, applied.Code, applied.Stderr)
	service.AwaitLog("took up the new version", 1)
	servetest.AwaitLimits(t, h.nettb, "eth0 egress file enforced 3mbit", lateEnforced)
}

func TestARemovalThatIsOnlySavedWaitsForAReload(t *testing.T) {
	h := newHost(t, onEth0, onLate)
	service := servetest.Serve(t, h.nettb, "--config", h.file)
	h.save(onEth0)
	late := h.connect("late0", 2)
	servetest.AwaitLimits(t, h.nettb, eth0Enforced, lateEnforced)
	require.NoError(t, late.Netlink.LinkDel(late.Link()))
	servetest.AwaitLimits(t, h.nettb, eth0Enforced, "late0 egress file pending 2mbit")
	service.Reload()
	assert.Equal(t, []string{eth0Enforced}, servetest.Limits(t, h.nettb))
}

func (h host) awaitMetrics(address string) {
	servetest.Await(h.t, "the metrics", func() bool {
		page, _ := metricstest.Get(h.eth0.Namespace, "http://"+address+"/metrics")
		return strings.Contains(page, `nettb_enforced{direction="egress",target="eth0"} 1`)
	})
}

func TestLimitsDoNotWaitForTheMetricsAddress(t *testing.T) {
	h := newHost(t, onEth0)
	service := servetest.Serve(t, h.nettb, "--config", h.file, "--listen", "10.0.7.1:9847")
	assert.Equal(t, []string{eth0Enforced}, servetest.Limits(t, h.nettb))
	service.AwaitLog("cannot assign requested address", 1)
	require.NoError(t, h.eth0.AddAddress(netip.MustParsePrefix("10.0.7.1/24")))
	h.awaitMetrics("10.0.7.1:9847")
	assert.Equal(t, 1, service.Count("no metrics yet"))
}

func TestLimitsDoNotWaitForTheMetricsPort(t *testing.T) {
	const address = "127.0.0.1:9847"
	h := newHost(t, onEth0)
	var rival net.Listener
	require.NoError(t, h.eth0.Do(func() (err error) {
		rival, err = net.Listen("tcp", address)
		return err
	}))
	alone := h.nettb.Run("serve", "--config=", "--listen", address)
	assert.Equal(t, 1, alone.Code, "with only metrics to serve, it gives up")
	assert.Contains(t, alone.Stderr, "address already in use")

	servetest.Serve(t, h.nettb, "--config", h.file, "--listen", address)
	require.NoError(t, rival.Close())
	h.awaitMetrics(address)
}

func TestTheServiceOutlivesTheReaderOfItsLog(t *testing.T) {
	h := newHost(t, onEth0, onLate)
	cmd := h.nettb.Command("serve", "--config", h.file)
	log, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, h.eth0.Start(cmd))
	_, err = io.ReadFull(log, make([]byte, 1))
	require.NoError(t, err)
	require.NoError(t, log.Close())

	h.connect("late0", 2)
	servetest.AwaitLimits(t, h.nettb, eth0Enforced, lateEnforced)
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, cmd.Wait())
}
