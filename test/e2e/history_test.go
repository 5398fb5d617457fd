package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// spend sends so many kilobytes from an end.
func spend(t *testing.T, from *lab.End, kilobytes int, port uint16) {
	sink, err := from.Peer.Listen(from.Peer.IPv4, port)
	require.NoError(t, err)
	defer sink.Close()
	sendDatagrams(t, from, lab.UDP{Count: kilobytes}, from.Peer.IPv4, port)
}

func usedBytes(nettb *labtest.Runner, flags string) (used []uint64) {
	for _, usage := range usageOf(nettb, flags) {
		used = append(used, usage.UsedBytes)
	}
	return used
}

func shutDown(t *testing.T, nettb *labtest.Runner) (*labtest.Runner, *lab.Network) {
	labtest.SignalBackground(t, nettb.StateDir, syscall.SIGTERM)
	return rebooted(t, nettb)
}

func annsFile(t *testing.T, name string, n *lab.Network, quota string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "name,addresses,down,up,quota\nann,%s,1gbit,1gbit,%s\n", n.Receiver.IPv4, quota), 0o600))
	return path
}

func TestTheHistoryIsKeptAndShown(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --rule dns --dport 53")...)
	spend(t, n.Sender, 9, 53)
	nettb.Must(words("set eth0 --history")...)
	spend(t, n.Sender, 2, 53)
	spend(t, n.Sender, 3, 54)
	nettb.Must(words("clear eth0 --rule dns")...)
	nettb, _ = shutDown(t, nettb)

	for _, span := range []string{"hour", "day", "month"} {
		assert.EqualValues(t, 5000, nettb.HistoryBytes("eth0", "--by", span), "only since it was asked for")
		assert.EqualValues(t, 2000, nettb.HistoryBytes("eth*", "--by", span, "--rule", "dns"))
		text := nettb.Must("usage", "eth0", "--by", span).Stdout
		assert.Regexp(t, `^eth0 egress: 5.00 kB\n(?s:.*)kB .*■{40}`, text)
		for line := range strings.SplitSeq(text, "\n") {
			assert.LessOrEqual(t, utf8.RuneCountInString(line), 80)
		}
	}
	assert.Zero(t, nettb.HistoryBytes(words("eth0 --by day --to 2026-01")...))
	assert.Zero(t, nettb.HistoryBytes(words("eth0 --by day --ingress")...))
	assert.EqualValues(t, 5000, nettb.HistoryBytes(words("eth0 --by day --from yesterday --to today")...))
	assert.Regexp(t, `\neth0,egress,,,\d+-\d+-01T00:00:00[^,]+,\d+,\d+,\d,\d+\n$`, nettb.Must(words("usage eth0 --by month --csv")...).Stdout)
	for flags, message := range map[string]string{
		"--by day": "needs a TARGET", "eth0 --by week": "not a span", "eth0 --from today": "add --by", "eth0 --by day --to 13": "not a date",
		"eth0 --by hour --subscribers": "no hours", "eth0 --by day --from today --to last-month": "is after", "--time-zone Mars": "not a time zone",
	} {
		assertRefused(t, nettb.Run(words("usage "+flags)...), 2, message)
	}
}

func TestAnIdleSaveWritesNothing(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --quota 1GB/6h --subscribers " + annsFile(t, "a.csv", n, "1GB/30d"))...)
	spend(t, n.Sender, 1, 53)
	written := func() (times []time.Time) {
		nettb.Must("save-usage")
		for _, name := range []string{".", "usage.db", "usage.db-journal"} {
			info, err := os.Stat(filepath.Join(nettb.DataDir, name))
			require.NoError(t, err)
			times = append(times, info.ModTime())
		}
		return times
	}
	before := written()
	assert.Equal(t, before, written())
}

func TestCountsComeBackAfterATrial(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	for direction, reading := range map[string]string{"--egress": "2GB", "--ingress": "7GB"} {
		nettb.Must(words("set eth0 --mode police --quota 2TB/month " + direction)...)
		nettb.Must("usage", "eth0", direction, "--set", reading)
	}
	for i, trial := range []string{"--quota 1GB/200ms", "--quota-both"} {
		nettb.Must(words("set eth0 --for 2s " + trial)...)
		spend(t, n.Sender, 1, 53)
		spend(t, n.Receiver, 2, 53)
		servetest.Await(t, "the undo", func() bool { return !strings.Contains(nettb.Must("status", "--json").Stdout, "until_unix_ms") })
		assert.Equal(t, []uint64{2e9 + 1000*uint64(i+1), 7e9 + 2000*uint64(i+1)}, usedBytes(nettb, "eth0"), trial)
	}
}

func TestANewPeriodHasItsOwnUse(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --quota 2TB/366d --subscribers " + annsFile(t, "a.csv", n, "2TB/366d"))...)
	nettb.Must(words("usage eth0 --set 1500GB")...)
	nettb.Must(words("usage eth0 --subscriber ann --set 1500GB")...)
	spend(t, n.Sender, 3, 53)
	change := func(quota string) {
		nettb.Must("subscribers", "set", "eth0", "ann", "--quota", quota)
		nettb.Must("set", "eth0", "--quota", quota)
		spend(t, n.Sender, 1, 53)
	}
	change("10GB/48h")
	assert.Equal(t, []uint64{4000, 4000}, usedBytes(nettb, "eth0"))
	change("2TB/366d")
	assert.Equal(t, []uint64{1500e9 + 5000, 1500e9 + 5000}, usedBytes(nettb, "eth0"))
}

func TestUsageForecastsAndNamesWhatARenameLeftBehind(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --rule old --dport 53 --quota 1GB/year")...)
	nettb.Must(words("usage eth0 --set 999999999B")...)
	if time.Now().YearDay() > 9 {
		assert.Contains(t, nettb.Must("usage").Stdout, "eth0 egress rule old: at this pace, used up ")
	}
	nettb.Must(words("clear eth0 --rule old")...)
	nettb.Must(words("set eth0 --rule new --dport 53 --quota 2GB/year")...)
	spend(t, n.Sender, 1, 53)
	const advice = "usage eth0 --egress --rule new --set 1000000999B"
	assert.Regexp(t, `(?s)eth0 egress rule old has used 1.00 GB.*nettb `+advice, nettb.Must("usage").Stdout)
	nettb.Must(words(advice)...)
	assert.NotContains(t, nettb.Must("usage").Stdout, "old")
}

func TestAnIngressQuotaCountsWhatArrives(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --ingress --mode police --rate 8kbit --quota 1GB/30d")...)
	spend(t, n.Receiver, 50, 53)
	assert.NotZero(t, onlyStats(t, nettb).Dropped.Packets)
	assert.Equal(t, []uint64{50_000}, usedBytes(nettb, "eth0"))
	assert.EqualValues(t, 50_000, nettb.HistoryBytes("eth0", "--by", "day"))
}

func TestARuleSpendsTheTargetsQuotaAndIsNotHeldByIt(t *testing.T) {
	t.Parallel()
	for _, beyond := range []string{"block", "1kbit"} {
		nettb, n := onPair(t)
		nettb.Must(words("set eth0 --rule ssh --dport 22 --over-quota count")...)
		nettb.Must(words("set eth0 --mode police --rate 1gbit --quota 1kB/30d --over-quota " + beyond)...)
		for range 5 {
			spend(t, n.Sender, 4, 22)
			spend(t, n.Sender, 4, 80)
		}
		stats := onlyStats(t, nettb)
		assert.GreaterOrEqual(t, int(stats.Dropped.Packets), 17, beyond)
		assert.EqualValues(t, 20_000, nettb.HistoryBytes("eth0", "--by", "day", "--rule", "ssh"), beyond)
		assert.Equal(t, stats.Passed.Bytes, usedBytes(nettb, "eth0")[0], beyond)
	}
}

func TestMidnightIsTheMachinesOrOneThatIsSet(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	hourOfReset := func(rule string) string {
		nettb.Must(words("set eth0 --dport 53 --quota 1GB/day --rule " + rule)...)
		return time.UnixMilli(usageOf(nettb, "eth0 --rule "+rule)[0].Resets).UTC().Format("15:04")
	}
	machine := hourOfReset("a")
	nettb.Env = []string{"TZ=Asia/Kathmandu"}
	assert.Equal(t, machine, hourOfReset("b"))
	nettb.Must(words("usage --time-zone Asia/Tokyo")...)
	assert.Equal(t, "15:00", hourOfReset("c"))
	nettb.Must(words("usage --time-zone machine")...)
	assert.Equal(t, machine, hourOfReset("d"))
}

func TestSubscribersKeepTheirCountsUnderAnotherFile(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	first := annsFile(t, "real.csv", n, "1TB/30d")
	nettb.Must("set", "eth0", "--subscribers", first)
	nettb.Must(words("usage eth0 --subscriber ann --set 900GB")...)
	spend(t, n.Sender, 1, 53)
	for i, path := range []string{annsFile(t, "renamed.csv", n, "1TB/30d"), annsFile(t, "test.csv", n, "1TB/30d"), first} {
		switch i {
		case 0:
			nettb, n = shutDown(t, nettb)
		case 1:
			nettb.Must("clear", "eth0")
		}
		nettb.Must("set", "eth0", "--subscribers", path)
		spend(t, n.Sender, 1, 53)
		passed := 1000 * uint64(i+2)
		assert.Equal(t, []uint64{900e9 + passed}, usedBytes(nettb, "eth0"), path)
		assert.Equal(t, passed, nettb.HistoryBytes(words("eth0 --by month --subscribers")...), path)
		assert.Equal(t, passed, nettb.HistoryBytes(words("eth0 --by day --subscriber ann")...), path)
	}
}

func TestManySubscribersOutlastAShutdown(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	path := annsFile(t, "many.csv", n, "1TB/30d")
	text, err := os.ReadFile(path)
	for i := range 5000 {
		text = fmt.Appendf(text, "other-%d,100.64.%d.%d,1mbit,1mbit,\n", i, i/256, i%256)
	}
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	nettb.Must("set", "eth0", "--subscribers", path)
	spend(t, n.Sender, 7, 53)
	nettb.Must(words("set eth0 --subscriber-side src")...)
	nettb.Must(words("set eth0 --subscriber-side dst")...)
	nettb.Must("set", "lo", "--mode", "police", "--subscribers", path)
	spend(t, n.Sender, 2, 53)
	nettb.Must("clear", "eth0")
	assert.EqualValues(t, 9000, nettb.HistoryBytes(words("eth0 --by month --subscribers")...), "though no command saves so many as a rule")

	nettb.Must("set", "eth0", "--subscribers", path)
	spend(t, n.Sender, 1, 53)
	nettb.Must(words("subscribers remove eth0 ann")...)
	nettb, _ = shutDown(t, nettb)
	nettb.Must("set", "eth0", "--subscribers", path)
	nettb.Must(words("subscribers revert eth0 ann")...)
	assert.Equal(t, []uint64{10_000}, usedBytes(nettb, "eth0"))
	assert.EqualValues(t, 10_000, nettb.HistoryBytes(words("eth0 --by month --subscribers")...))
}

// The plugin has no database. It calls nettb if that is installed, and else leaves the work to the agent.
func TestAPodsQuotaGoesOnFromItsSavedCount(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	add := func(path string) {
		const ceilings = `{"layout": 1, "network": "pods", "namespaces": {"shop": {"each": {"egress": {"quota": {"allowance": "1GB/30d"}}}}}}`
		require.NoError(t, os.MkdirAll(nettb.DataDir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(nettb.DataDir, "ceilings.json"), []byte(ceilings), 0o600))
		cmd := exec.Command(nettb.Binary("nettb-cni"))
		cmd.Stdin = strings.NewReader(fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "pods", "type": "nettb-cni", "stateDir": %q,
			"prevResult": {"cniVersion": "1.0.0"}}`, nettb.StateDir))
		cmd.Env = []string{"CNI_COMMAND=ADD", "CNI_CONTAINERID=1", "CNI_PATH=/nonexistent", "CNI_NETNS=" + n.Receiver.Path(), "CNI_IFNAME=" + n.Receiver.Name,
			"CNI_ARGS=K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web", "NETTB_DATA_DIR=" + nettb.DataDir, "PATH=" + path}
		result := nettb.Exec(cmd)
		require.Zero(t, result.Code, result.Stdout)
		spend(t, n.Receiver, 2, 53)
	}
	installed := filepath.Dir(nettb.Binary("nettb"))
	add(installed)
	nettb, n = shutDown(t, nettb)
	add(installed)
	assert.Equal(t, []uint64{4000}, usedBytes(nettb, ""))

	nettb, n = shutDown(t, nettb)
	add("/nonexistent")
	servetest.Serve(t, nettb, "--listen", metricsAddress)
	assert.Equal(t, []uint64{6000}, usedBytes(nettb, ""))
	assert.NotContains(t, nettb.Must("status").Stdout, "unknown")
}
