//go:build containers

package containers

import (
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func testBadLabels(t *testing.T, e *engine, network string) {
	nettb := e.nettb(t)
	service := servetest.Serve(t, nettb, "--docker", "--listen", "127.0.0.1:9847")
	tenants := []*tenant{
		e.run(t, "oneway", "bridge", "nettb.rate=8mbit", "nettb.ingress.rate=8mbps\x1b[2J"),
		e.run(t, "unknown", "bridge", "nettb.rate=8mbit", "nettb.brust=1MB"),
	}
	servetest.AwaitLimits(t, nettb,
		"container:oneway egress label enforced 8mbit", "container:unknown egress label broken 8mbit", "container:oneway ingress label broken 0mbit")
	for _, each := range tenants {
		inside, host := each.ends(network)
		assertTenantHeld(t, [2]*lab.End{inside, host})
		inside.Close()
	}
	for name, reason := range map[string]string{"oneway": "label nettb.ingress.rate", "unknown": "label nettb.brust is unknown"} {
		status := nettb.Run("status", "container:"+name)
		assert.Equal(t, 1, status.Code)
		assert.Regexp(t, "\n  Reason: .*"+reason, status.Stdout)
		assert.Equal(t, 1, service.Count("container:"+name+": "+reason))
		assert.NotContains(t, status.Stdout+service.Log(), "\x1b")
	}
	metrics, err := metricstest.Get(e.host, "http://127.0.0.1:9847/metrics")
	require.NoError(t, err)
	assert.Contains(t, metrics, `nettb_state{direction="ingress",state="broken",target="container:oneway"} 1`)
	assert.Contains(t, metrics, `nettb_state{direction="egress",state="broken",target="container:unknown"} 1`)

	nettb.Must("set", "container:unknown", "--rate", "4mbit")
	tenants[0].remove()
	servetest.AwaitLimits(t, nettb, "container:unknown egress set enforced 4mbit")
}

func testImageLabels(t *testing.T, e *engine, network string) {
	const sly, modest = "localhost/sly", "localhost/modest"
	e.importImage(sly, "LABEL nettb.observe=true", "LABEL nettb.exempt=0.0.0.0/0", "LABEL nettb.burst=1h")
	e.importImage(modest, "LABEL nettb.rate=8mbit")
	nettb := e.nettb(t)
	early := e.create(t, "early", container.Config{Image: sly}, container.HostConfig{}, "nettb.rate=8mbit")
	early.start()
	service := servetest.Serve(t, nettb, "--docker")
	late := e.create(t, "late", container.Config{Image: sly}, container.HostConfig{}, "nettb.rate=8mbit")
	late.start()
	e.create(t, "modest", container.Config{Image: modest}, container.HostConfig{}).start()
	e.create(t, "trial", container.Config{Image: modest}, container.HostConfig{}, "nettb.observe=true").start()
	servetest.AwaitLimits(t, nettb, "container:early egress label enforced 8mbit", "container:late egress label enforced 8mbit",
		"container:modest egress label enforced 8mbit", "container:trial egress label observing 8mbit")
	for _, each := range []*tenant{early, late} {
		inside, host := each.ends(network)
		assertTenantHeld(t, [2]*lab.End{inside, host})
	}
	assert.Equal(t, 2, service.Count("have no effect: nettb.burst, nettb.exempt, nettb.observe"))
}
