package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// setQuota leaves room for one probe and ten packets more.
const setQuota = "set eth0 --quota 50p/1h"

func (r *rig) assertQuotaHoldsAfterOneProbe() {
	assert.Equal(r.t, 10, r.admitted())
	r.requireOnly("eth0", "enforced", "")
}

func TestUsageOutlastsAnUpgrade(t *testing.T) {
	r := newRig(t)
	r.must(setQuota)
	require.Equal(t, probePackets, r.admitted())
	r.complete(r.otherBuild("upgrade")())
	assert.True(t, r.requireOnly("eth0", "enforced", "").Outdated)
	r.assertQuotaHoldsAfterOneProbe()
}

func TestADamagedUsageFileIsKeptAndReported(t *testing.T) {
	r := newRig(t)
	r.must(setQuota)
	r.must("usage eth0 --set 45p")
	r.must("clear eth0")
	labtest.SignalBackground(t, r.nettb.StateDir, unix.SIGTERM)
	path := filepath.Join(r.nettb.DataDir, "usage.db")
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	damaged := bytes.ReplaceAll(whole, []byte("[45]"), []byte("[15]"))
	require.NoError(t, os.WriteFile(path, damaged, 0o600))

	r.must(setQuota)
	require.Equal(t, probePackets, r.admitted())
	r.assertQuotaHoldsAfterOneProbe()
	copies, err := filepath.Glob(path + ".damaged-*")
	require.NoError(t, err)
	require.Len(t, copies, 1)
	kept, err := os.ReadFile(copies[0])
	require.NoError(t, err)
	assert.Equal(t, damaged, kept)
	assert.Regexp(t, `what was used before .* is unknown`, r.must("status").Stdout)
	r.must("usage eth0 --set 45p")
	assert.NotContains(t, r.must("status").Stdout, "unknown")
}

func TestAQuotaHoldsOnAFullDisk(t *testing.T) {
	r := newRig(t)
	dir := r.nettb.DataDir
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	r.must(setQuota)
	saved, err := os.ReadFile(dir + "/usage.db")
	require.NoError(t, err)
	require.ErrorIs(t, os.WriteFile(dir+"/filler", make([]byte, 1<<20), 0o600), unix.ENOSPC)

	require.Equal(t, probePackets, r.admitted())
	r.must("clear eth0")
	r.must(setQuota)
	r.assertQuotaHoldsAfterOneProbe()
	assert.Regexp(t, `usage cannot be saved in .*no space left.* would be unknown`, r.must("status").Stdout)
	after, err := os.ReadFile(dir + "/usage.db")
	require.NoError(t, err)
	assert.Equal(t, saved, after)

	require.NoError(t, os.Remove(dir+"/filler"))
	r.must("set eth0")
	assert.NotContains(t, r.must("status").Stdout, "unknown")
}

func TestLostPinsOfUsageAreReportedAndRestoredFromTheFile(t *testing.T) {
	r := newRig(t)
	r.must(setQuota)
	require.Equal(t, probePackets, r.admitted())
	r.must("set eth0")
	require.NoError(t, os.RemoveAll(filepath.Join(r.nettb.StateDir, "bpf", "usage")))
	r.requireOnly("eth0", "broken", "usage are gone")
	r.must("set eth0")
	r.assertQuotaHoldsAfterOneProbe()
}

func TestAWriterThatNamesNoDataFolderSavesToTheSameOne(t *testing.T) {
	r := newRig(t)
	r.must(setQuota)
	link, err := os.Readlink(filepath.Join(r.nettb.StateDir, "bpf", "usage", "data"))
	require.NoError(t, err)
	require.Equal(t, r.nettb.DataDir, link, "or the next command would write to the machine's own folder")
	require.Equal(t, probePackets, r.admitted())
	r.nettb.Env = []string{"NETTB_DATA_DIR="}
	r.must("clear eth0")

	dataDir := r.nettb.DataDir
	r.nettb = labtest.Nettb(t, r.Sender.Namespace)
	r.must(setQuota + " --data-dir " + dataDir)
	assert.Equal(t, 10, r.admitted())
}

func TestKillTheFirstLimitThatCounts(t *testing.T) {
	for _, set := range []string{"set eth0 --quota 1GB/30d", "set eth0 --history"} {
		t.Run(set, func(t *testing.T) {
			r := newRig(t)
			steps, err := labtest.KillAfter(r.nettb.Namespace, r.command(set)(), 0)
			require.NoError(t, err)
			pins := filepath.Join(r.nettb.StateDir, "bpf", "usage")
			for _, step := range stepsToKill(steps) {
				r.must("clear --all")
				labtest.SignalBackground(t, r.nettb.StateDir, unix.SIGTERM)
				require.NoDirExists(t, pins)
				_, err := labtest.KillAfter(r.nettb.Namespace, r.command(set)(), step+1)
				require.NoError(t, err)
				r.must(set)
				link, _ := os.Readlink(filepath.Join(pins, "data"))
				require.Equal(t, r.nettb.DataDir, link, "after step %d", step+1)
				before := r.nettb.HistoryBytes("eth0", "--by", "month")
				require.Equal(t, probePackets, r.admitted())
				require.Greater(t, r.nettb.HistoryBytes("eth0", "--by", "month"), before, "after step %d", step+1)
			}
		})
	}
}

// A count takes its new window before the switch, and the old program then counts in that.
func TestKillAChangeOfPeriod(t *testing.T) {
	r := newRig(t)
	const spent, brief = "set eth0 --quota 10p/1h", "set eth0 --quota 10p/1ms"
	r.must(spent)
	steps, err := labtest.KillAfter(r.nettb.Namespace, r.command(brief)(), 0)
	require.NoError(t, err)
	for _, step := range stepsToKill(steps) {
		r.must(spent)
		r.must("usage eth0 --set 10p")
		_, err := labtest.KillAfter(r.nettb.Namespace, r.command(brief)(), step+1)
		require.NoError(t, err)
		if r.admitted() > 0 && r.status()[0].State == "enforced" {
			require.Contains(t, r.must("export").Stdout, "10p/1ms", "after step %d", step+1)
		}
	}
}

func (r *rig) withOneSubscriber() string {
	path := filepath.Join(r.t.TempDir(), "plans.csv")
	require.NoError(r.t, os.WriteFile(path, fmt.Appendf(nil, "name,addresses,quota\nann,%s,1GB/30d\n", r.Receiver.IPv4), 0o600))
	return "set eth0 --quota 1GB/30d --subscribers " + path
}

func TestKillTheSaverAtEachStep(t *testing.T) {
	r := newRig(t)
	r.must(r.withOneSubscriber())
	labtest.SignalBackground(t, r.nettb.StateDir, unix.SIGTERM)
	save := func(step int) int {
		require.Equal(t, probePackets, r.admitted())
		steps, err := labtest.KillAfterWrite(r.nettb.Namespace, r.command("save-usage")(), step)
		require.NoError(t, err)
		return steps
	}
	steps := save(0)
	require.Greater(t, steps, 10)
	for _, step := range stepsToKill(steps) {
		save(step + 1)
	}
	passed := labtest.JSON[struct {
		Targets []struct{ Passed struct{ Bytes uint64 } }
	}](r.nettb, "stats").Targets[0].Passed.Bytes
	require.NotZero(t, passed)
	assert.Equal(t, passed, r.nettb.HistoryBytes("eth0", "--by", "hour"))
	assert.Equal(t, passed, r.nettb.HistoryBytes("eth0", "--by", "month", "--subscribers"))
	assert.NotContains(t, r.must("status").Stdout, "unknown")
}

func TestAStoreThatIsLostUnderLimitsInForce(t *testing.T) {
	for name, lose := range map[string]func(string) error{"removed": os.Remove, "cut": func(path string) error { return os.Truncate(path, 100) }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			set := r.withOneSubscriber()
			r.must(set)
			labtest.SignalBackground(t, r.nettb.StateDir, unix.SIGTERM)
			require.Equal(t, probePackets, r.admitted())
			once := r.nettb.HistoryBytes("eth0", "--by", "day")
			require.NoError(t, lose(filepath.Join(r.nettb.DataDir, "usage.db")))
			assert.Contains(t, r.must("usage eth0 --by day --json").Stdout, "unknown_before_unix_ms", name)

			require.Equal(t, probePackets, r.admitted())
			assert.Equal(t, once, r.nettb.HistoryBytes("eth0", "--by", "day"), "%s: no old traffic is given a new date", name)
			assert.Equal(t, once, r.nettb.HistoryBytes("eth0", "--by", "day", "--subscribers"), name)
			r.must("clear eth0")
			r.must(set)
			assert.Equal(t, 2, strings.Count(r.must("usage --json").Stdout, fmt.Sprintf(`"used_bytes": %d,`, 2*once)), name)
			assert.Contains(t, r.must("usage --subscriber ann").Stdout, "unknown before", name)
			assert.NotContains(t, r.must("usage eth0 --subscriber ann --set 1MB").Stdout, "unknown before", name)
		})
	}
}
