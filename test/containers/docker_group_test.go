//go:build containers

package containers

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func (e *engine) testGroup(t *testing.T) {
	const quota = 200_000
	nettb := e.nettb(t)
	nettb.Must("set", "group:acme", "--rate", "8mbit")
	servetest.Serve(t, nettb, "--docker")
	web, db := e.run(t, "web", "bridge", "nettb.group=acme"), e.run(t, "db", "bridge", "nettb.group=acme")
	servetest.AwaitLimits(t, nettb, "container:db egress label enforced 0mbit", "container:web egress label enforced 0mbit", "group:acme egress set enforced 8mbit")
	inWeb, host := web.ends("bridge")
	inDB, _ := db.ends("bridge")
	labtest.AssertTCPKeepsTo(t, 8e6, 768<<10, lab.TCP{}, [2]*lab.End{inWeb, host}, [2]*lab.End{inDB, host})
	inWeb.Close()
	inDB.Close()

	// A packet socket gets around the limiter inside, and the guards spend the one quota.
	nettb.Must("set", "group:acme", "--quota", "200kB/1h")
	bridge, err := e.host.Netlink.LinkByName("docker0")
	require.NoError(t, err)
	sink := labtest.Sink(t, host)
	web.exec("bypass", sink.Addr.String(), bridge.Attrs().HardwareAddr.String())
	db.exec("bypass", sink.Addr.String(), bridge.Attrs().HardwareAddr.String())
	servetest.Await(t, "some of the quota to arrive", func() bool { return sink.Total() > quota/4 })
	assert.LessOrEqual(t, sink.Total(), int64(quota+2000))
}
