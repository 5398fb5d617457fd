//go:build containers

package containers

import (
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// rushes returns a container that sends all it can for its first second, and a function that starts
// it and tells how much of that has arrived.
func (e *engine) rushes(t *testing.T, name string, gateway netip.Addr, labels ...string) (*tenant, func() int64) {
	var listener *net.TCPListener
	require.NoError(t, e.host.Do(func() (err error) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: gateway.AsSlice()})
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	c := e.create(t, name, container.Config{Cmd: []string{"rush", listener.Addr().String()}}, container.HostConfig{}, labels...)
	return c, func() int64 {
		arrived := make(chan int64, 1)
		go func() {
			defer close(arrived)
			_ = listener.SetDeadline(time.Now().Add(time.Minute))
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				_ = conn.SetDeadline(time.Now().Add(time.Second))
				bytes, _ := io.Copy(io.Discard, conn) // it ends with a reset, or at the deadline
				arrived <- bytes
			}
		}()
		c.start()
		return <-arrived
	}
}

// testFirstMoment races the runtime, so it takes the best of a few starts.
func testFirstMoment(t *testing.T, e *engine, network string) {
	const due = 2 * tenantRate // a second's worth, and the bursts
	nettb := e.nettb(t)
	_, host := e.run(t, "neighbour", "bridge").ends(network)
	labelled, startLabelled := e.rushes(t, "labelled", host.IPv4, "nettb.rate=8mbit")
	byHand, startByHand := e.rushes(t, "byhand", host.IPv4)
	service := servetest.Serve(t, nettb, "--docker")
	service.AwaitLog("following the container engine", 1)
	assertHeld := func(c *tenant, start func() int64) {
		t.Helper()
		arrived := start()
		for try := 0; try < 3 && arrived > due; try++ {
			c.stop()
			arrived = start()
		}
		assert.Positive(t, arrived)
		assert.LessOrEqual(t, arrived, int64(due))
	}
	assertHeld(labelled, startLabelled)
	labelled.stop()

	assert.Greater(t, startByHand(), int64(5*due), "a container with no limit is left alone")
	nettb.Must("set", "container:byhand", "--rate", "8mbit")
	byHand.stop()
	assertHeld(byHand, startByHand)
	servetest.Await(t, "the limit to be back", func() bool { return nettb.Run("status", "container:byhand").Code == 0 })
	inside, _ := byHand.ends(network)
	assertTenantHeld(t, [2]*lab.End{inside, host})

	// With the writers' lock taken, only the stopgap can hold it.
	unlock, err := state.Dir(nettb.StateDir).Lock(t.Context())
	require.NoError(t, err)
	defer unlock()
	assertHeld(labelled, startLabelled)
	service.Stop(syscall.SIGKILL)
	inside, _ = labelled.ends(network)
	assertTenantFree(t, inside, host)
}
