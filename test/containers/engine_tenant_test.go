//go:build containers

package containers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// tenant is a container of the test image. It is removed when its test ends.
type tenant struct {
	id     string
	engine *engine
	t      *testing.T
}

// run starts a container on a network, which is "bridge" for the engine's default. Labels are NAME=VALUE.
func (e *engine) run(t *testing.T, name, network string, labels ...string) *tenant {
	t.Helper()
	c := e.create(t, name, container.Config{}, container.HostConfig{
		NetworkMode: container.NetworkMode(network), CapAdd: []string{"NET_ADMIN", "NET_RAW"},
	}, labels...)
	c.start()
	return c
}

// create makes a container with the engine's default capabilities, by default of the test image.
func (e *engine) create(t *testing.T, name string, config container.Config, host container.HostConfig, labels ...string) *tenant {
	t.Helper()
	config.Image, config.Cmd, config.Labels = cmp.Or(config.Image, tenantImage), append([]string{"/tenant"}, config.Cmd...), map[string]string{}
	host.NetworkMode, host.CgroupParent = cmp.Or(host.NetworkMode, "bridge"), e.cgroup
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		config.Labels[key] = value
	}
	created, err := e.ContainerCreate(t.Context(), client.ContainerCreateOptions{Name: name, Config: &config, HostConfig: &host})
	require.NoError(t, err)
	c := &tenant{id: created.ID, engine: e, t: t}
	t.Cleanup(c.remove)
	return c
}

// addNetwork makes a network on 10.0.SUBNET.0/24, until the test and its later containers end.
func (e *engine) addNetwork(t *testing.T, name string, subnet byte, options client.NetworkCreateOptions) {
	t.Helper()
	options.IPAM = &network.IPAM{Config: []network.IPAMConfig{{
		Subnet: netip.MustParsePrefix(fmt.Sprintf("10.0.%d.0/24", subnet)), Gateway: netip.AddrFrom4([4]byte{10, 0, subnet, 2}),
		IPRange: netip.MustParsePrefix(fmt.Sprintf("10.0.%d.128/25", subnet)),
	}}}
	_, err := e.NetworkCreate(t.Context(), name, options)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := e.NetworkRemove(context.Background(), name, client.NetworkRemoveOptions{})
		assert.NoError(t, err)
	})
}

func (c *tenant) must(_ any, err error) {
	c.t.Helper()
	require.NoError(c.t, err)
}

func (c *tenant) start() {
	c.must(c.engine.ContainerStart(c.t.Context(), c.id, client.ContainerStartOptions{}))
}

func (c *tenant) stop() {
	c.must(c.engine.ContainerStop(c.t.Context(), c.id, client.ContainerStopOptions{}))
}

func (c *tenant) restart() {
	c.must(c.engine.ContainerRestart(c.t.Context(), c.id, client.ContainerRestartOptions{}))
}

func (c *tenant) rename(name string) {
	c.must(c.engine.ContainerRename(c.t.Context(), c.id, client.ContainerRenameOptions{NewName: name}))
}

func (c *tenant) join(network string) {
	c.must(c.engine.NetworkConnect(c.t.Context(), network, client.NetworkConnectOptions{Container: c.id}))
}

func (c *tenant) remove() {
	if _, err := c.engine.ContainerRemove(context.Background(), c.id, client.ContainerRemoveOptions{Force: true}); !errdefs.IsNotFound(err) {
		assert.NoError(c.t, err)
	}
}

// exec runs the image's program inside, with the container's own privileges, to its end.
func (c *tenant) exec(args ...string) {
	c.t.Helper()
	ctx := c.t.Context()
	created, err := c.engine.ExecCreate(ctx, c.id, client.ExecCreateOptions{Cmd: append([]string{"/tenant"}, args...), AttachStderr: true})
	require.NoError(c.t, err)
	attached, err := c.engine.ExecAttach(ctx, created.ID, client.ExecAttachOptions{})
	require.NoError(c.t, err)
	defer attached.Close()
	output, _ := io.ReadAll(attached.Reader)
	var result client.ExecInspectResult
	servetest.Await(c.t, "the program to end", func() bool {
		result, err = c.engine.ExecInspect(ctx, created.ID, client.ExecInspectOptions{})
		return err == nil && !result.Running
	})
	require.Zero(c.t, result.ExitCode, "%q", output)
}

// ends returns the container's end on a network, and the host's. The first holds the container's
// namespace open until it is closed or the test ends.
func (c *tenant) ends(network string) (inside, gateway *lab.End) {
	c.t.Helper()
	found, err := c.engine.ContainerInspect(c.t.Context(), c.id, client.ContainerInspectOptions{})
	require.NoError(c.t, err)
	ns, err := lab.OpenNamespace(fmt.Sprintf("/proc/%d/ns/net", found.Container.State.Pid))
	require.NoError(c.t, err)
	c.t.Cleanup(ns.Close)
	endpoint := found.Container.NetworkSettings.Networks[network]
	require.NotNil(c.t, endpoint)
	return &lab.End{Namespace: ns, IPv4: endpoint.IPAddress}, &lab.End{Namespace: c.engine.host, IPv4: endpoint.Gateway}
}

// tenantRate is the limit that the tests set, in bytes a second: 8 Mbit/s.
const tenantRate = 1e6

// assertTenantHeld allows for a policer's default burst of 250 ms, and an offloaded packet on each CPU.
func assertTenantHeld(t *testing.T, paths ...[2]*lab.End) {
	t.Helper()
	labtest.AssertTCPKeepsTo(t, 8*tenantRate, tenantRate/4+2*(70<<10), lab.TCP{}, paths...)
}

// assertTenantFree sends what the limit would need ten seconds for.
func assertTenantFree(t *testing.T, from, to *lab.End) {
	t.Helper()
	assert.Greater(t, transferRate(t, from, to, 1, 10*tenantRate), 2*8*tenantRate)
}
