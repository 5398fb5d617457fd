//go:build containers

package containers

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func testLabels(t *testing.T, e *engine, network string) {
	nettb := e.nettb(t)
	early := e.run(t, "early", "bridge", "nettb.ingress.rate=4mbit")
	onHost := e.run(t, "onhost", "host", "nettb.rate=1mbit")
	neighbour, host := e.run(t, "neighbour", "bridge").ends(network)
	service := servetest.Serve(t, nettb, "--docker")
	limits := []string{"container:early ingress label enforced 4mbit", "container:web egress label enforced 8mbit"}
	assert.Equal(t, []string{limits[0], "container:onhost egress label broken 0mbit"}, servetest.Limits(t, nettb))
	onHost.remove()

	web := e.run(t, "web", "bridge", "nettb.rate=8mbit", "nettb.exempt=fd00::/8, "+neighbour.IPv4.String())
	servetest.AwaitLimits(t, nettb, limits...)
	web.restart()
	servetest.AwaitLimits(t, nettb, limits...)
	inside, _ := web.ends(network)
	assertTenantHeld(t, [2]*lab.End{inside, host})
	assertTenantFree(t, inside, neighbour)
	inside.Close()

	web.remove()
	early.stop()
	servetest.AwaitLimits(t, nettb)
	assertNoContainerState(t, nettb)
	assert.Equal(t, 1, service.Count("container:onhost is on the host's network"))
}

func (e *engine) testConfigFile(t *testing.T) {
	e.addNetwork(t, "second", 20, client.NetworkCreateOptions{})
	nettb, path := e.nettb(t), filepath.Join(t.TempDir(), "nettb.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`{version: 1, limits: [{target: "container:web", rate: 2mbit}]}`), 0o600))
	servetest.Serve(t, nettb, "--docker", "--config", path)
	const pending, fromFile = "container:web egress file pending 2mbit", "container:web egress file enforced 2mbit"
	servetest.AwaitLimits(t, nettb, pending)

	defer servetest.AssertEventsLed(t, time.Now())
	web := e.run(t, "web", "bridge", "nettb.rate=8mbit")
	servetest.AwaitLimits(t, nettb, fromFile)
	web.join("second")
	servetest.AwaitLimits(t, nettb, fromFile)
	web.rename("old")
	servetest.AwaitLimits(t, nettb, "container:old egress label enforced 8mbit", pending)
	web.rename("web")
	servetest.AwaitLimits(t, nettb, fromFile)
	web.remove()
	servetest.AwaitLimits(t, nettb, pending)
	assertNoContainerState(t, nettb)
}

func (e *engine) testSetByHand(t *testing.T) {
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	service := servetest.Serve(t, nettb, "--docker")
	nettb.Must("set", "container:web", "--rate", "8mbit")
	web.stop()
	service.Reload()
	web.rename("new")
	web.start()
	servetest.AwaitLimits(t, nettb, "container:new egress set enforced 8mbit")
	inside, host := web.ends("bridge")
	assertTenantHeld(t, [2]*lab.End{inside, host})
	inside.Close()

	web.remove()
	e.run(t, "new", "bridge")
	servetest.AwaitLimits(t, nettb)
}

func (e *engine) testEngineRestart(t *testing.T) {
	nettb := e.nettb(t)
	labelled, byHand := e.run(t, "labelled", "bridge", "nettb.rate=8mbit"), e.run(t, "byhand", "bridge")
	service := servetest.Serve(t, nettb, "--docker")
	nettb.Must("set", "container:byhand", "--rate", "4mbit")
	limits := []string{"container:byhand egress set enforced 4mbit", "container:labelled egress label enforced 8mbit"}

	e.daemon.Signal(syscall.SIGSTOP)
	hung := nettb.Run("set", "container:byhand", "--rate", "1mbit")
	e.daemon.Signal(syscall.SIGCONT)
	assert.Equal(t, 1, hung.Code)
	assert.Contains(t, hung.Stderr, "does not answer within 2s")
	assert.Equal(t, limits, servetest.Limits(t, nettb))

	e.daemon.Stop(syscall.SIGTERM)
	service.AwaitLog("waiting for the container engine", 1)
	service.Reload()
	e.start()
	labelled.start()
	byHand.start()
	servetest.AwaitLimits(t, nettb, limits...)
	service.AwaitLog("following the container engine", 2)
}
