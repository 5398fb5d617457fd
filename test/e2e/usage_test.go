package e2e

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

type quotaUsage struct {
	Target       string `json:"target"`
	Direction    string `json:"direction"`
	Rule         string `json:"rule"`
	QuotaBytes   uint64 `json:"quota_bytes"`
	UsedBytes    uint64 `json:"used_bytes"`
	QuotaPackets uint64 `json:"quota_packets"`
	UsedPackets  uint64 `json:"used_packets"`
	Exhausted    bool   `json:"exhausted"`
	Resets       int64  `json:"resets_unix_ms"`
}

type usageReport struct {
	Usage []quotaUsage `json:"usage"`
}

func usageOf(nettb *labtest.Runner, flags string) []quotaUsage {
	return labtest.JSON[usageReport](nettb, words("usage "+flags)...).Usage
}

// rebooted returns a runner with a fresh state folder and the same data folder, on a new machine.
func rebooted(t *testing.T, before *labtest.Runner) (*labtest.Runner, *lab.Network) {
	nettb, n := onPair(t)
	nettb.DataDir = before.DataDir
	return nettb, n
}

func TestUsageIsShownAndEntered(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Env = []string{"TZ=UTC"}
	assert.JSONEq(t, `{"usage": []}`, nettb.Must("usage", "--json").Stdout)
	assert.Contains(t, nettb.Must(words("set eth0 --quota 10kB/month --reset-day 15")...).Stdout,
		"Quota 10kB/month from day 15; beyond it, traffic is blocked.")
	nettb.Must(words("set eth0 --rule=-dns --dport 53 --quota 2p/1h --window sliding")...)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 3}, n.Receiver.IPv4, 53)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 3}, n.Receiver.IPv4, 9)

	found := usageOf(nettb, "")
	require.Len(t, found, 2)
	assert.Equal(t, quotaUsage{Target: "eth0", Direction: "egress", QuotaBytes: 10_000, UsedBytes: 5000, Resets: found[0].Resets}, found[0])
	assert.Equal(t, "15 00:00:00", time.UnixMilli(found[0].Resets).UTC().Format("02 15:04:05"))
	assert.Equal(t, quotaUsage{
		Target: "eth0", Direction: "egress", Rule: "-dns", QuotaPackets: 2, UsedPackets: 2, Exhausted: true, Resets: found[1].Resets,
	}, found[1])
	const row = `eth0 egress +10kB/month +■■■■■·····  50% +5.00 kB +5.00 kB +in \d.* \(\d+-\d+-15 00:00\)`
	assert.Regexp(t, row, nettb.Must("usage").Stdout)
	assert.Regexp(t, row, nettb.Must(words("top --count 1 --interval 100ms")...).Stdout)
	assert.Regexp(t, `(?s)enforced.*■{5}·{5}  50%  5.00 kB used; resets .*■{10} 100%`, nettb.Must("status").Stdout)
	assert.Len(t, labtest.JSON[struct{ Targets []usageReport }](nettb, "status").Targets[0].Usage, 2)
	records, err := csv.NewReader(strings.NewReader(nettb.Must("usage", "--csv").Stdout)).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, []string{"eth0", "egress", "'-dns", "", "", "", "2", "2", "0", "true"}, records[2][:10])

	assertRefused(t, nettb.Run(words("usage eth0 --set 120")...), 2, "has no unit")
	assertRefused(t, nettb.Run(words("usage eth0 --set 5p")...), 2, "count different things")
	assertRefused(t, nettb.Run(words("usage --set 0")...), 2, "needs a TARGET")
	assertRefused(t, nettb.Run(words("usage eth0 --rule web --set 0")...), 1, "no such quota")
	assertRefused(t, nettb.Run(words("usage eth0 --rule= --set 0")...), 2, "--rule is empty")
	entered := usageOf(nettb, "eth0 --set 9kB")
	assert.Equal(t, found[0].Resets, entered[0].Resets)
	assert.EqualValues(t, 2, entered[1].UsedPackets)
	nettb.Must(words("usage eth0 --rule=-dns --set 0")...)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 2}, n.Receiver.IPv4, 53)
	assert.EqualValues(t, 1, usageOf(nettb, "eth0")[1].UsedPackets, "the rule has room again, and the target for one packet")

	nettb.Must(words("set eth0 --over-quota 3mbit")...)
	assert.Contains(t, nettb.Must("status").Stdout, " of 3mbit (")
	assert.Contains(t, nettb.Must("flows", "--json").Stdout, `"limit_bits_per_second":3000000`)

	nettb.Must(words("set eth0 --ingress --mode police --quota 1GB/24h")...)
	assertRefused(t, nettb.Run(words("usage eth0 --set 0")...), 2, "could mean eth0 egress or eth0 ingress")
}

func TestUsageOutlastsChangesAndReboots(t *testing.T) {
	t.Parallel()
	ns := labtest.Namespace(t)
	nettb, end := labtest.Nettb(t, ns), connectLate(t, ns, "eth0")
	nettb.Must(words("set eth0 --mode police --rate 1gbit")...)
	assert.NoDirExists(t, nettb.DataDir, "there is no quota yet")

	var used uint64
	spend := func(after string) {
		sendDatagrams(t, end, lab.UDP{Count: 1}, end.Peer.IPv4, labtest.Sink(t, end.Peer).Addr.Port())
		used += 1000
		assert.Equal(t, used, usageOf(nettb, "eth0")[0].UsedBytes, after)
	}
	for _, flags := range []string{
		"--quota 1GB/month", "--quota 2GB/6h", "--window sliding --max-flows 256", "--quota-both", "--quota-both=false --window none",
	} {
		nettb.Must(words("set eth0 " + flags)...)
		spend(flags)
	}
	resets := usageOf(nettb, "eth0")[0].Resets

	require.NoError(t, ns.Netlink.LinkDel(end.Link()))
	end = connectLate(t, ns, "eth0")
	nettb.Must("set", "eth0")
	spend("a recreated interface")

	nettb.Must("clear", "--all")
	pins, err := os.ReadDir(filepath.Join(nettb.StateDir, "bpf"))
	require.NoError(t, err)
	for _, pin := range pins {
		assert.Contains(t, pin.Name(), ".debug", "only the kernel's own files are left")
	}
	nettb, n := rebooted(t, nettb)
	end = n.Sender
	nettb.Must(words("set eth0 --quota 9kB/6h")...)
	spend("a reboot")
	assert.InDelta(t, resets, usageOf(nettb, "eth0")[0].Resets, 100, "the window keeps its end")
	sendDatagrams(t, end, lab.UDP{Count: 5}, end.Peer.IPv4, 9)
	assert.EqualValues(t, 3, onlyStats(t, nettb).Dropped.Packets)
}

func TestAFileWithAQuotaOfBoth(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	const both = "{target: eth0, mode: police, quota: 1GB/24h, quota-both: true}"
	path := configFile(t, both)
	apply := func(entries ...string) {
		saveConfig(t, path, entries...)
		nettb.Must("apply", "--prune", "-f", path)
		nettb.Must("status", "-f", path)
	}
	apply(both, "{target: eth0, ingress: true, mode: police, rate: 1mbit}")
	assert.Len(t, usageOf(nettb, "eth0 --set 1MB"), 2)
	assert.Contains(t, nettb.Must("usage").Stdout, "eth0 both")
	exported := nettb.Must("export").Stdout
	assert.False(t, labtest.Decode[changeReport](t, runWithInput(nettb, exported, words("apply -f - --json")...)).Changed)

	saveConfig(t, path, both, "{target: eth0, ingress: true, quota: 2GB/24h}")
	assertRefused(t, nettb.Run("apply", "--check", "-f", path), 2, "nettb.yaml:3: eth0: quota-both meets another quota")
	apply(both)
	assert.Equal(t, []string{"eth0 egress file enforced 0mbit", "eth0 ingress file enforced 0mbit"}, servetest.Limits(t, nettb))
	apply("{target: eth0, quota: 1GB/24h}")
	assert.Equal(t, []string{"eth0 egress"}, limitsListed(t, nettb))

	nettb.Must(words("set eth0 --quota-both --for 1s")...)
	servetest.Await(t, "both directions to be undone", func() bool { return len(limitsListed(t, nettb)) == 1 })
	assert.EqualValues(t, 1e6, usageOf(nettb, "eth0")[0].UsedBytes)
	nettb.Must(words("set eth0 --quota-both")...)
	nettb.Must(words("clear eth0 --egress")...)
	assert.Empty(t, limitsListed(t, nettb))
}

func TestServeLogsQuotasAndSavesThemAsItStops(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	service := servetest.Serve(t, nettb, "--listen", metricsAddress, "--config",
		configFile(t, "{target: eth0, quota: 1MB/1h, rules: [{name: dns, dport: 53, quota: 2p/1h}]}"))
	sendDatagrams(t, n.Sender, lab.UDP{Count: 3}, n.Receiver.IPv4, 53)
	service.AwaitLog(`msg="quota exhausted" target=eth0 direction=egress rule=dns quota=2p/1h`, 1)
	page := fetchFromServe(t, nettb, "/metrics")
	for _, line := range []string{
		`nettb_quota_bytes{direction="egress",rule="",target="eth0"} 1e+06`,
		`nettb_quota_used_bytes{direction="egress",rule="",target="eth0"} 2000`,
		`nettb_quota_used_packets{direction="egress",rule="dns",target="eth0"} 2`,
		`nettb_quota_exhausted{direction="egress",rule="dns",target="eth0"} 1`,
	} {
		assert.Contains(t, page, line+"\n")
	}
	nettb.Must(words("usage eth0 --rule dns --set 0")...)
	service.AwaitLog(`msg="quota reset" target=eth0 direction=egress rule=dns`, 1)

	sendDatagrams(t, n.Sender, lab.UDP{Count: 5}, n.Receiver.IPv4, 9)
	assert.Zero(t, service.Stop(syscall.SIGTERM))
	nettb, _ = rebooted(t, nettb)
	nettb.Must(words("set eth0 --quota 1MB/1h")...)
	assert.EqualValues(t, 7000, usageOf(nettb, "eth0")[0].UsedBytes)
}

func TestUsageFollowsAChangeOfQuotaBothOverAReboot(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	var used uint64
	for _, step := range []struct {
		both    bool
		reading uint64
	}{{false, 300}, {true, 800}, {false, 100}, {true, 0}} {
		nettb, _ = rebooted(t, nettb)
		nettb.Must(words(fmt.Sprint("set eth0 --quota 1GB/1h --quota-both=", step.both))...)
		assert.Equal(t, used, usageOf(nettb, "eth0")[0].UsedBytes)
		used = usageOf(nettb, fmt.Sprintf("eth0 --set %dB", step.reading))[0].UsedBytes
	}
}

func TestAQuotaThatIsPutBackFindsItsDataFolder(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --quota 1GB/1h")...)
	nettb.Must(words("set eth0 --quota none --for 1h")...)
	link, err := os.Readlink(filepath.Join(nettb.StateDir, "bpf", "usage", "data"))
	require.NoError(t, err, "whoever undoes the change may not know --data-dir")
	assert.Equal(t, nettb.DataDir, link)
	nettb.Must("set", "eth0")
	assert.NoDirExists(t, filepath.Join(nettb.StateDir, "bpf", "usage"))
	awaitNoBackground(t, nettb)
}
