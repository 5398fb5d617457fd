package faults

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// swapFile hides a record or a pin behind what replace puts at its path, until restore is called.
func (r *rig) swapFile(path string, replace func(path string) error) (restore func()) {
	r.t.Helper()
	aside := filepath.Join(r.nettb.StateDir, "aside")
	if filepath.Ext(path) != ".json" {
		aside = filepath.Join(r.nettb.StateDir, "bpf", "aside")
	}
	require.NoError(r.t, os.Rename(path, aside))
	require.NoError(r.t, replace(path))
	return func() {
		require.NoError(r.t, os.Remove(path))
		require.NoError(r.t, os.Rename(aside, path))
	}
}

// linkToItself makes a path that exists and cannot be opened.
func linkToItself(path string) error { return os.Symlink(filepath.Base(path), path) }

// twoLimits sets one on egress that has seen traffic, and one on ingress.
func (r *rig) twoLimits() {
	r.must("set eth0 --mode police" + oldFlags)
	r.must("set eth0 --ingress --mode police --rate 1mbit")
	require.Equal(r.t, oldLimit, r.inForce())
}

// assertEgressIsShown asks every reader, while the limit on ingress cannot be read.
func (r *rig) assertEgressIsShown(run func(line string) labtest.Result, metrics string) {
	t := r.t
	type counted struct {
		Direction, State string
		tally
	}
	for _, line := range []string{"status", "stats", "flows --all", "top --count 1 --interval 100ms"} {
		result := run(line + " --json")
		report := labtest.Decode[struct{ Targets, Flows []counted }](t, result)
		shown := slices.Concat(report.Targets, report.Flows)
		require.NotEmpty(t, shown, line)
		assert.Equal(t, "egress", shown[0].Direction, line)
		if line == "status" || strings.HasPrefix(line, "top") {
			assert.Equal(t, "enforced", shown[0].State)
		} else {
			assert.Equal(t, probePackets, shown[0].offered(), line)
		}
		assert.Regexp(t, `"broken"|"error":"eth0|nettb: .*eth0|if-\d+`, result.Stdout+result.Stderr, "%s names the other limit", line)
	}
	assert.Contains(t, run("export").Stdout, "rate: 10mbit")

	page, err := metricstest.Get(r.nettb.Namespace, "http://"+metrics+"/metrics")
	require.NoError(t, err)
	assert.Contains(t, page, `nettb_counters_readable{direction="egress",target="eth0"} 1`)
	assert.Regexp(t, `nettb_counters_readable\{direction="ingress",[^}]*\} 0`, page)
}

const metricsAddress = "127.0.0.1:9847"

func TestAPinThatCannotBeOpenedHidesNoOtherLimit(t *testing.T) {
	r := newRig(t)
	r.twoLimits()
	servetest.Serve(t, r.nettb, "--listen", metricsAddress)
	r.swapFile(r.only("bpf/if-*-ingress/main-*/flows-*"), linkToItself)
	r.assertEgressIsShown(r.run, metricsAddress)
	assert.Equal(t, 1, r.run("stats").Code)
	assert.Equal(t, 1, r.run("flows").Code)
}

// Without CAP_DAC_OVERRIDE, as under the systemd unit, a file's mode counts.
func TestAForbiddenLimitHidesNoOther(t *testing.T) {
	t.Parallel()
	for name, pattern := range map[string]string{"record": "limits/*-ingress.json", "pin": "bpf/if-*-ingress/main-*/flows*"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.twoLimits()
			r.giveToNobody()
			require.NoError(t, os.Chmod(r.only(pattern), 0))
			service := r.demote(r.command("serve --config= --listen "+metricsAddress)(), toLoad...)
			servetest.Launch(t, r.nettb, service).AwaitLog("msg=ready", 1)
			r.assertEgressIsShown(func(line string) labtest.Result { return r.asNobody(r.command(line)(), toRead...) }, metricsAddress)

			upgrade := r.asNobody(r.otherBuild("upgrade")(), toLoad...)
			assert.Equal(t, 1, upgrade.Code)
			assert.Contains(t, upgrade.Stderr, "ingress")
			assert.True(t, r.status()[0].Outdated, "the limit on egress has the other build's program")
			assert.Equal(t, oldLimit, r.inForce())
		})
	}
}

func (r *rig) giveToNobody() {
	r.openUp()
	require.NoError(r.t, filepath.WalkDir(r.nettb.StateDir, func(path string, _ os.DirEntry, err error) error {
		return cmp.Or(err, os.Lchown(path, nobody, nobody))
	}))
}

func TestAPinThatCannotBeOpenedIsNotTakenAsGone(t *testing.T) {
	r := newRig(t)
	r.must("set eth0 --mode police" + oldFlags)
	require.Equal(t, oldLimit, r.inForce())
	restore := r.swapFile(r.only("bpf/if-*/main-*/flows*"), linkToItself)

	assert.NotContains(t, r.requireOnly("eth0", "broken", "").Reason, "gone")
	for _, cmd := range []*exec.Cmd{r.command("set eth0" + newFlags)(), r.otherBuild("upgrade")()} {
		refused := r.nettb.Exec(cmd)
		require.Equal(t, 1, refused.Code, "%s started the limit afresh", cmd)
		assert.Contains(t, refused.Stderr, "too many levels of symbolic links")
	}
	restore()
	assert.Equal(t, probePackets, labtest.JSON[struct{ Targets []tally }](r.nettb, "stats").Targets[0].offered())
	r.requireEnforced("eth0", oldLimit)
}
