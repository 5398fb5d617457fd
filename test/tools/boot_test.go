//go:build tools

package tools

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func writeUnits(t *testing.T, dir string, units map[string]string) {
	for name, text := range units {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
}

// planBoot returns what systemd says as it plans a boot with nettb, Debian's units, and the given ones enabled.
func planBoot(t *testing.T, packages string, enabled []string, more map[string]string) string {
	dir := installUnits(t)
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	writeUnits(t, dir, more)
	writeUnits(t, dir, map[string]string{"multi-user.target.d/enabled.conf": "[Unit]\nWants=nettb.service " + strings.Join(enabled, " ")})
	// Systemd refuses to plan as root, so it gets a copy that any user may read.
	unpacked, err := filepath.Glob(packages + "/*/lib/systemd/system/*.*")
	require.NoError(t, err)
	require.NoError(t, exec.Command("cp", slices.Concat([]string{"--no-dereference", "--recursive"}, unpacked, []string{dir})...).Run())

	cmd := exec.Command("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "/lib/systemd/systemd", "--test", "--system", "--no-pager", "--unit=multi-user.target")
	cmd.Env = []string{"SYSTEMD_UNIT_PATH=" + dir + ":/lib/systemd/system", "SYSTEMD_GENERATOR_PATH=/dev/null", "SYSTEMD_LOG_TARGET=console", "HOME=/"}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%.2000s", output)
	return string(output)
}

func linesWith(text, phrase string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !strings.Contains(line, phrase) })
}

func TestABootHasNoOrderingCycle(t *testing.T) {
	t.Parallel()
	fetched, err := exec.Command("../../scripts/fetch-packages", "cloud-init", "network-manager", "ifupdown", "nftables", "docker.io").Output()
	require.NoError(t, err)
	packages := strings.TrimSpace(string(fetched))

	const local, remote = "[Mount]\nWhat=/dev/vdb\nType=ext4\nWhere=", "[Mount]\nWhat=server:/export\nType=nfs\nWhere="
	cloud := []string{"cloud-init-local.service", "cloud-init.service", "cloud-config.service", "cloud-final.service"}
	networkd := []string{"systemd-networkd.service", "systemd-networkd-wait-online.service"}
	ifupdown := []string{"networking.service"}
	manager := []string{"NetworkManager.service", "NetworkManager-wait-online.service"}
	all := slices.Concat(cloud, networkd, ifupdown, manager)
	for name, c := range map[string]struct {
		enabled []string
		units   map[string]string
	}{
		"cloud-init and networkd":       {slices.Concat(cloud, networkd), nil},
		"cloud-init and ifupdown":       {slices.Concat(cloud, ifupdown), nil},
		"cloud-init and NetworkManager": {slices.Concat(cloud, manager), nil},
		"a disk for /var":               {all, map[string]string{"var.mount": local + "/var"}},
		"a remote data folder":          {all, map[string]string{"var-lib-nettb.mount": remote + "/var/lib/nettb"}},
		// With a remote /var, cloud-init and NetworkManager make cycles by themselves.
		"a remote /var": {slices.Concat(networkd, ifupdown), map[string]string{"var.mount": remote + "/var"}},
	} {
		enabled := slices.Concat(c.enabled, []string{"nftables.service", "docker.service"})
		plan := planBoot(t, packages, enabled, c.units)
		assert.Empty(t, linesWith(plan, "ordering cycle"), name)
		for _, unit := range append(enabled, "nettb.service", "nettb-network.service", "run-nettb-bpf.mount", "network-pre.target") {
			assert.NotEmpty(t, linesWith(plan, "Action: "+unit+" -> start"), "%s: %s starts", name, unit)
		}
	}

	plan := planBoot(t, packages, all, map[string]string{"nettb.service.d/late.conf": "[Unit]\nAfter=sysinit.target\nBefore=network-pre.target"})
	assert.NotEmpty(t, linesWith(plan, "ordering cycle"), "this test can see one")
}

func TestLimitsAreThereBeforeTheNetworkAndUsageOutlastsAShutdown(t *testing.T) {
	t.Parallel()
	const early = "[Unit]\nDefaultDependencies=no\n"
	for name, isRemote := range map[string]bool{"local": false, "remote": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			units, nettb, disk, n := installUnits(t), labtest.Binary(t, "nettb"), t.TempDir(), labtest.Pair(t)
			runner := labtest.Nettb(t, n.Sender.Namespace)
			runner.DataDir = disk
			runner.Must("set", "eth0", "--quota", "9GB/month")
			runner.Must("usage", "eth0", "--set", "5GB")
			runner.Must("clear", "eth0")

			mount := fmt.Sprintf("[Mount]\nWhat=%s\nWhere=/var/lib/nettb\nOptions=bind", disk)
			if isRemote {
				mount += ",_netdev"
			}
			sink := labtest.Sink(t, n.Receiver).Addr
			send := fmt.Sprintf("/bin/bash %s/megabyte.sh", units)
			writeUnits(t, units, map[string]string{
				"nettb.yaml":          "{version: 1, limits: [{target: eth0, rate: 1gbit, quota: 9GB/month}]}",
				"var-lib-nettb.mount": mount,
				"megabyte.sh":         fmt.Sprintf("for i in {1..1000}; do printf %%958s >/dev/udp/%s/%d; done", sink.Addr(), sink.Port()),
				// It stands for what brings the network up, and takes it down after the service has stopped.
				"net.service": early + "After=network-pre.target\nBefore=network-online.target\nConflicts=shutdown.target\nBefore=shutdown.target\n" +
					"[Service]\nType=oneshot\nRemainAfterExit=yes\nStandardOutput=append:/run/seen\nExecStart=" + nettb + " export\n" +
					"ExecStop=/bin/sh -c 'while systemctl list-jobs nettb.service | grep -q nettb; do sleep 0.05; done'\nExecStop=" + send,
				"network-online.target": early,
				"shutdown.target":       early,
				"umount.target":         early,
				"boot.target":           early + "Wants=nettb.service net.service local-fs.target\nAfter=nettb.service net.service",
				"halted.target":         early + "Wants=shutdown.target umount.target\nAfter=shutdown.target umount.target",
			})
			run := bootSystemd(t, runner, units)
			require.Zero(t, run("systemctl", "start", "boot.target").Code)
			seen := run("cat", "/run/seen").Stdout
			assert.Contains(t, seen, "rate: 1gbit")
			assert.Equal(t, !isRemote, strings.Contains(seen, "quota"), seen)
			assert.Contains(t, run(nettb, "export").Stdout, "quota: 9GB/month")
			assert.Empty(t, run("systemctl", "--failed", "--no-legend").Stdout)

			require.Zero(t, run("bash", "-c", send).Code)
			require.Zero(t, run("systemctl", "start", "halted.target").Code)
			servetest.Await(t, "the last job", func() bool { return !strings.Contains(run("systemctl", "list-jobs").Stdout, "stop") })
			runner.Must("set", "eth0", "--quota", "9GB/month")
			used := labtest.JSON[struct {
				Usage []struct {
					Bytes uint64 `json:"used_bytes"`
				}
			}](runner, "usage").Usage[0].Bytes
			// A remote folder is gone before the network's last packets.
			assert.InDelta(t, map[bool]float64{false: 5.002e9, true: 5.001e9}[isRemote], used, 200e3)
		})
	}
}

func TestUsageOutlastsAShutdownWithNoService(t *testing.T) {
	t.Parallel()
	const early = "[Unit]\nDefaultDependencies=no\n"
	units, nettb, disk, n := t.TempDir(), labtest.Binary(t, "nettb"), t.TempDir(), labtest.Pair(t, labtest.Silent)
	runner, sink := labtest.Nettb(t, n.Sender.Namespace), labtest.Sink(t, n.Receiver).Addr
	send := fmt.Sprintf("/bin/bash %s/megabyte.sh", units)
	writeUnits(t, units, map[string]string{
		"var-lib-nettb.mount": fmt.Sprintf("[Mount]\nWhat=%s\nWhere=/var/lib/nettb\nOptions=bind", disk),
		"megabyte.sh":         fmt.Sprintf("for i in {1..1000}; do printf %%958s >/dev/udp/%s/%d; done", sink.Addr(), sink.Port()),
		// It stands for the network, which carries traffic until it stops.
		"net.service": early + "After=network-pre.target\nWants=network-pre.target\nConflicts=shutdown.target\nBefore=shutdown.target\n" +
			"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStop=" + send,
		"shutdown.target": early,
		"umount.target":   early,
		"halted.target":   early + "Wants=shutdown.target umount.target\nAfter=shutdown.target umount.target",
	})
	run := bootSystemd(t, runner, units)
	require.Zero(t, run("systemctl", "start", "var-lib-nettb.mount", "net.service").Code)
	set := run(nettb, "set", "eth0", "--quota", "9GB/30d")
	require.Zero(t, set.Code, set.Stderr)
	require.Zero(t, run("bash", "-c", send).Code)
	require.Zero(t, run("systemctl", "start", "halted.target").Code)
	servetest.Await(t, "the last job", func() bool { return !strings.Contains(run("systemctl", "list-jobs").Stdout, "stop") })
	assert.NotContains(t, run("cat", "/proc/mounts").Stdout, "nettb", "the pins and the data folder are unmounted")

	runner.DataDir = disk
	assert.EqualValues(t, 2e6, runner.HistoryBytes("eth0", "--by", "day"))
}
