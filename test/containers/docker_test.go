//go:build containers

package containers

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// The cases take turns, as a service takes up all of an engine's labelled containers.
func TestDocker(t *testing.T) {
	e := startDocker(t)
	t.Run("directions and neighbours", func(t *testing.T) { testDirections(t, e, "bridge") })
	t.Run("one budget on several networks", e.testSeveralNetworks)
	t.Run("recipe", e.testRecipe)
	t.Run("macvlan", e.testMacvlan)
	t.Run("guard", e.testGuard)
	t.Run("refusals", e.testRefusals)
	t.Run("restart and removal with no service", e.testNoService)
	t.Run("failed change", e.testFailedChange)
	t.Run("killed change", e.testKilledChange)
	t.Run("labels", func(t *testing.T) { testLabels(t, e, "bridge") })
	t.Run("bad labels", func(t *testing.T) { testBadLabels(t, e, "bridge") })
	t.Run("labels of an image", func(t *testing.T) { testImageLabels(t, e, "bridge") })
	t.Run("first moment", func(t *testing.T) { testFirstMoment(t, e, "bridge") })
	t.Run("limits of the released build", e.testReleasedState)
	t.Run("config file and renaming", e.testConfigFile)
	t.Run("limit set by hand", e.testSetByHand)
	t.Run("shares behind masquerading", e.testSharesBehindMasquerading)
	t.Run("quota", e.testQuota)
	t.Run("group", e.testGroup)
	t.Run("quota and a packet socket", e.testQuotaBypass)
	t.Run("engine restart", e.testEngineRestart)
}

func TestPodman(t *testing.T) {
	e := startPodman(t)
	t.Run("directions and neighbours", func(t *testing.T) { testDirections(t, e, "podman") })
	t.Run("refusals", e.testRefusals)
	t.Run("labels", func(t *testing.T) { testLabels(t, e, "podman") })
	t.Run("bad labels", func(t *testing.T) { testBadLabels(t, e, "podman") })
	t.Run("labels of an image", func(t *testing.T) { testImageLabels(t, e, "podman") })
	t.Run("first moment", func(t *testing.T) { testFirstMoment(t, e, "podman") })
}

func testDirections(t *testing.T, e *engine, network string) {
	nettb := e.nettb(t)
	web, host := e.run(t, "web", "bridge").ends(network)
	neighbour, _ := e.run(t, "neighbour", "bridge").ends(network)

	nettb.Must("set", "container:web", "--rate", "8mbit")
	assertTenantHeld(t, [2]*lab.End{web, host})
	assertTenantHeld(t, [2]*lab.End{web, neighbour})
	assertTenantFree(t, host, web)
	assertTenantFree(t, neighbour, host)

	nettb.Must("clear", "container:web")
	nettb.Must("set", "container:web", "--ingress", "--rate", "8mbit")
	assertTenantHeld(t, [2]*lab.End{host, web}, [2]*lab.End{neighbour, web})
	assertTenantFree(t, web, host)
}

func (e *engine) testSeveralNetworks(t *testing.T) {
	e.addNetwork(t, "second", 20, client.NetworkCreateOptions{})
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	nettb.Must("set", "container:web", "--rate", "8mbit")
	web.join("second")
	assert.Contains(t, nettb.Run("status").Stdout, "eth1 is not limited")

	servetest.Serve(t, nettb, "--docker")
	nettb.Must("set", "container:web", "--ingress", "--rate", "8mbit")
	assert.Equal(t, []string{"container:web egress set enforced 8mbit", "container:web ingress set enforced 8mbit"}, servetest.Limits(t, nettb))
	first, firstHost := web.ends("bridge")
	second, secondHost := web.ends("second")
	assertTenantHeld(t, [2]*lab.End{first, firstHost}, [2]*lab.End{second, secondHost})
	assertTenantHeld(t, [2]*lab.End{firstHost, first}, [2]*lab.End{secondHost, second})
}

func (e *engine) testMacvlan(t *testing.T) {
	uplink, router, err := lab.Connect(e.host, "uplink0", labtest.Namespace(t), "eth0", 21, lab.Options{})
	require.NoError(t, err)
	e.addNetwork(t, "direct", 21, client.NetworkCreateOptions{Driver: "macvlan", Options: map[string]string{"parent": uplink.Name}})
	nettb := e.nettb(t)
	web, _ := e.run(t, "web", "direct").ends("direct")

	nettb.Must("set", "container:web", "--rate", "8mbit")
	nettb.Must("set", "container:web", "--ingress", "--rate", "8mbit")
	assert.Contains(t, nettb.Must("status").Stdout, "no host-side veth")
	assertTenantHeld(t, [2]*lab.End{web, router})
	assertTenantHeld(t, [2]*lab.End{router, web})
	assertTenantFree(t, uplink, router)
}

func (e *engine) testGuard(t *testing.T) {
	const burst, queue, offloaded, frame = 20_000, 50_000, 144 << 10, 1000
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	_, host := web.ends("bridge")
	bridge, err := e.host.Netlink.LinkByName("docker0")
	require.NoError(t, err)
	flood := func(how string) (arrived, allowed float64) {
		sink, start := labtest.Sink(t, host), time.Now()
		web.exec(how, sink.Addr.String(), bridge.Attrs().HardwareAddr.String())
		allowed = tenantRate*time.Since(start).Seconds() + burst + queue + offloaded + frame
		// A datagram that the host sends itself is read after all that came before it.
		_, err := lab.UDP{Count: 1}.Send(t.Context(), host, sink.Addr)
		require.NoError(t, err)
		servetest.Await(t, "the sink to read all", func() bool {
			return slices.ContainsFunc(sink.Arrivals(), func(a lab.Arrival) bool { return a.Source.Addr() == host.IPv4 })
		})
		return float64(sink.Total() - frame), allowed
	}
	arrived, allowed := flood("bypass")
	require.Greater(t, arrived, allowed, "without a limit, the flood must exceed it")

	nettb.Must("set", "container:web", "--rate", "8mbit", "--burst", "20kB", "--queue", "50kB")
	for _, how := range []string{"bypass", "unqueue"} {
		arrived, allowed := flood(how)
		assert.Positive(t, arrived, how)
		assert.LessOrEqual(t, arrived, allowed, how)
	}
	assert.Equal(t, []string{"container:web egress set broken 8mbit"}, servetest.Limits(t, nettb))
}

func (e *engine) testRefusals(t *testing.T) {
	nettb := e.nettb(t)
	refusal := func(name string, code int) string {
		result := nettb.Run("set", "container:"+name, "--rate", "8mbit")
		assert.Equal(t, code, result.Code, result.Stderr)
		assert.Regexp(t, `^nettb: [^\n]+\n$`, result.Stderr)
		return result.Stderr
	}
	web := e.run(t, "web", "bridge")
	sidecar := e.run(t, "sidecar", "container:"+web.id)
	onHost := e.run(t, "onhost", "host")
	assert.Contains(t, refusal("nobody", 2), "container:nobody does not exist")
	assert.Contains(t, refusal(web.id[:4], 2), "does not exist", "a short name is not the start of an id")
	assert.Contains(t, refusal("sidecar", 2), "shares the network of container:web")
	sidecar.stop()
	assert.Contains(t, refusal("sidecar", 1), "is not running")
	advice := regexp.MustCompile(`host's network.*: nettb (set INTERFACE .*--cgroup \S+` + onHost.id + ` --rate RATE)`).FindStringSubmatch(refusal("onhost", 2))
	require.NotNil(t, advice)
	assert.Empty(t, servetest.Limits(t, nettb))

	nettb.Must(strings.Fields(strings.NewReplacer("INTERFACE", "lo", "RATE", "8mbit").Replace(advice[1]))...)
	nettb.Must("set", "container:"+web.id[:12], "--rate", "8mbit")
	assert.Equal(t, []string{"lo egress set enforced 0mbit", "container:web egress set enforced 8mbit"}, servetest.Limits(t, nettb))
	nettb.Must("clear", "--all")
}

func (e *engine) testNoService(t *testing.T) {
	nettb, web := e.nettb(t), e.run(t, "web", "bridge")
	nettb.Must("set", "container:web", "--rate", "8mbit")
	web.restart()
	status := nettb.Run("status")
	assert.Equal(t, 1, status.Code)
	assert.Contains(t, status.Stdout, "stopped or restarted")
	nettb.Must("set", "container:web")
	nettb.Must("set", "container:web", "--ingress", "--rate", "4mbit")
	assert.Equal(t, []string{"container:web egress set enforced 8mbit", "container:web ingress set enforced 4mbit"}, servetest.Limits(t, nettb))

	web.remove()
	nettb.Must("set", "lo")
	assert.Equal(t, []string{"lo egress set counting 0mbit"}, servetest.Limits(t, nettb))
	assertNoContainerState(t, nettb)
}

func assertNoContainerState(t *testing.T, nettb *labtest.Runner) {
	t.Helper()
	require.DirExists(t, filepath.Join(nettb.StateDir, "bpf"))
	left, err := filepath.Glob(filepath.Join(nettb.StateDir, "*", "container-*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}
