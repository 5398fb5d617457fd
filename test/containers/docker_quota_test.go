//go:build containers

package containers

import (
	"net/netip"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func (e *engine) testQuota(t *testing.T) {
	nettb := e.nettb(t)
	servetest.Serve(t, nettb, "--docker")
	web := e.run(t, "web", "bridge", "nettb.quota=1GB/1h", "nettb.quota-both=true")
	const sent = 100_000
	for round := range 2 {
		servetest.AwaitLimits(t, nettb, "container:web egress label enforced 0mbit", "container:web ingress label enforced 0mbit")
		inside, host := web.ends("bridge")
		_, err := lab.UDP{Count: sent / 1000}.Send(t.Context(), inside, netip.AddrPortFrom(host.IPv4, 9))
		require.NoError(t, err)
		inside.Close()
		usage := labtest.JSON[struct {
			Usage []struct {
				Used float64 `json:"used_bytes"`
			}
		}](nettb, "usage", "container:web").Usage
		require.Len(t, usage, 2)
		assert.GreaterOrEqual(t, usage[1].Used, float64((round+1)*sent), "the download's quota is the upload's, and outlasts a restart")
		web.restart()
	}

	nettb.Must("usage", "container:web", "--set", "700MB")
	web.rename("old")
	next := e.run(t, "web", "bridge", "nettb.quota=1GB/1h")
	servetest.AwaitLimits(t, nettb, "container:old egress label enforced 0mbit", "container:old ingress label enforced 0mbit", "container:web egress label enforced 0mbit")
	assert.Contains(t, nettb.Must("usage", "container:old").Stdout, " 700 MB", "it takes its count along")
	assert.Contains(t, nettb.Must("usage", "container:web").Stdout, " 0%")
	web.remove()
	next.remove()
	servetest.AwaitLimits(t, nettb)
}

// The container has only the engine's default capabilities, which allow a packet socket.
func (e *engine) testQuotaBypass(t *testing.T) {
	const quota = 200_000
	nettb, web := e.nettb(t), e.create(t, "web", container.Config{}, container.HostConfig{})
	web.start()
	_, host := web.ends("bridge")
	bridge, err := e.host.Netlink.LinkByName("docker0")
	require.NoError(t, err)
	nettb.Must("set", "container:web", "--quota", "200kB/1h")
	sink := labtest.Sink(t, host)
	for range 2 {
		web.exec("bypass", sink.Addr.String(), bridge.Attrs().HardwareAddr.String())
	}
	servetest.Await(t, "most of the quota to arrive", func() bool { return sink.Total() > quota/2 })
	assert.LessOrEqual(t, sink.Total(), int64(quota+2000))
	usage := labtest.JSON[struct {
		Usage []struct {
			Used float64 `json:"used_bytes"`
		}
	}](nettb, "usage", "container:web").Usage
	require.Len(t, usage, 1)
	assert.InDelta(t, quota, usage[0].Used, 2000)
}
