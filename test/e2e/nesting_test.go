package e2e

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// aheadOfASite is more than the burst and the queue of a site or a group of a few Mbit/s.
const aheadOfASite = 640 << 10

func saveFile(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// floodUntilTheEnd offers so many bits a second to an address until the test ends.
func floodUntilTheEnd(t *testing.T, from *lab.End, to netip.AddrPort, rate float64) {
	ctx, stop := context.WithCancel(t.Context())
	var flood errgroup.Group
	flood.Go(func() error {
		_, err := lab.UDP{Rate: rate}.Send(ctx, from, to)
		return err
	})
	t.Cleanup(func() { stop(); assert.NoError(t, flood.Wait()) })
}

func TestNestedSharesHoldAndShowInEveryView(t *testing.T) {
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := serveRunner(t, n.RouterOut.Namespace)
	nettb.Must(words("set out0 --rate 8mbit")...)
	assert.Contains(t, nettb.Must(words("set out0 --rule kids --rate 25%")...).Stderr, "rule kids: it has no matcher")
	assert.Equal(t, "pending", onlyStatus(t, nettb).Rules[0].State)
	nettb.Must(words("set out0 --rule tablet --dport 1 --parent kids --weight 3")...)
	nettb.Must(words("set out0 --rule phone --dport 2 --parent kids --weight 1")...)
	assertRefused(t, nettb.Run(words("set out0 --rule kids --parent phone")...), 2, "makes a cycle, kids in phone in kids")
	assertRefused(t, nettb.Run(words("clear out0 --rule kids")...), 2, "rule kids is the parent of tablet: clear that rule too")
	servetest.Serve(t, nettb, "--listen", metricsAddress)

	var meters []*lab.Meter
	for _, port := range []uint16{1, 2} {
		sink, err := n.Receiver.Listen(n.Receiver.IPv4, port)
		require.NoError(t, err)
		t.Cleanup(sink.Close)
		floodUntilTheEnd(t, n.Sender, sink.Addr, 2.2e6)
		meters = append(meters, sink.Meter)
	}
	labtest.AwaitFloor(t, 1.5e6, meters[0])
	labtest.AwaitFloor(t, 0.5e6, meters[1])
	status := nettb.Must("status").Stdout
	for _, line := range []string{`├─ kids +2mbit `, `│  ├─ tablet .* weight 3 +1.50 Mbit/s`, `│  └─ phone .* weight 1 +500 kbit/s`, `└─ all other`} {
		assert.Regexp(t, line, status)
	}
	assert.Regexp(t, `"rule":"tablet".*"limited_by":"rule","limited_by_name":"kids".*"limit_bits_per_second":2000000`, nettb.Must("flows", "--json").Stdout)
	assert.Contains(t, fetchFromServe(t, nettb, "/metrics"), `nettb_rule_parent_info{direction="egress",parent="kids",rule="phone",target="out0"} 1`)
	assert.Contains(t, nettb.Must("export").Stdout, "25%")
}

func TestNestedSharesKeepAnIdleSharesPartInItsBranch(t *testing.T) {
	labtest.NeedFQ(t)
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.RouterOut.Namespace)
	for _, flags := range []string{
		"--rate 20mbit", "--rule unused --dport 4 --weight 20", "--rule rival --dport 2 --weight 1", "--rule branch --weight 1",
		"--rule busy --dport 1 --parent branch --weight 1", "--rule idle --dport 3 --parent branch --weight 9",
	} {
		nettb.Must(words("set out0 " + flags)...)
	}
	busy, rival := bulkTCP(t, lab.TCP{Port: 1}, n.Sender, n.Receiver), bulkTCP(t, lab.TCP{Port: 2}, n.Sender, n.Receiver)
	labtest.AwaitFloor(t, 20e6, busy.Meter, rival.Meter)
	// One fixed span, as parts that drift are even at some time.
	from := time.Now()
	time.Sleep(4 * time.Second)
	to := time.Now()
	assert.InDelta(t, 0.5, busy.Rate(from, to)/(busy.Rate(from, to)+rival.Rate(from, to)), 0.03)
}

const network = `{"backhaul": {"downloadBandwidthMbps": 100, "uploadBandwidthMbps": 100, "children": {
  "tower": {"downloadBandwidthMbps": 4, "uploadBandwidthMbps": 2, "children": {
    "east": {"downloadBandwidthMbps": 3, "uploadBandwidthMbps": 1}, "west": {"downloadBandwidthMbps": 3, "uploadBandwidthMbps": 1}}}}}}`

func TestEachSubscriberSpendsItsSitesOnEveryInterface(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	second, far, err := lab.Connect(n.Sender.Namespace, "eth1", labtest.Namespace(t), "eth0", 2, lab.Options{Silent: true})
	require.NoError(t, err)
	subscribers := subscribersFile(t, "a,10.0.1.2,1gbit,,,east", "b,10.0.2.2,1gbit,,,west", "c,10.0.9.9,1gbit,,,nowhere")
	sites := saveFile(t, filepath.Join(t.TempDir(), "network.json"), network)
	assert.Contains(t, nettb.Must("set", "eth*", "--subscribers", subscribers, "--sites", sites).Stderr, "only their plans: nowhere")
	assert.Contains(t, nettb.Must(words("subscribers set eth0 c --site elsewhere")...).Stderr, "only their plans: elsewhere")
	labtest.AssertTCPKeepsTo(t, 3e6, aheadOfASite, lab.TCP{}, [2]*lab.End{n.Sender, n.Receiver})
	labtest.AssertTCPKeepsTo(t, 4e6, aheadOfASite, lab.TCP{}, [2]*lab.End{n.Sender, n.Receiver}, [2]*lab.End{second, far})
}

func TestSitesShowInEveryView(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	n := labtest.Routed(t, labtest.Silent)
	nettb := serveRunner(t, n.RouterOut.Namespace)
	sites := saveFile(t, filepath.Join(t.TempDir(), "sites.csv"), "name,parent,down,up\neast,tower,3mbit,\ntower,,1mbit,\n")
	nettb.Must("set", "out0", "--subscribers", subscribersFile(t, "a,10.0.2.2,1gbit,,,east"), "--sites", sites)
	servetest.Serve(t, nettb, "--listen", metricsAddress)
	sink := labtest.Sink(t, n.Receiver)
	floodUntilTheEnd(t, n.Sender, sink.Addr, 2.9e6)
	require.Eventually(t, func() bool { return onlyStats(t, nettb).Dropped.Packets > 0 }, 30*time.Second, 50*time.Millisecond)

	// A sender that has been held up catches up in a burst, which fills the inner site too for a moment.
	for command, pattern := range map[string]string{
		"status":                                `(?s)^Full: .* site tower\..*└─ tower +1mbit .* full\n +└─ east +3mbit [^f]*\n`,
		"flows --by site --json":                `"site":"east".*"limited_by":"site","limited_by_name":"tower".*"limit_bits_per_second":1000000`,
		"top --count 1 --interval 100ms --json": `"sites":\[\{"name":"tower".*"full":true.*\{"name":"east","parent":"tower"`,
	} {
		assert.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Regexp(c, pattern, nettb.Run(words(command)...).Stdout)
		}, 30*time.Second, 10*time.Millisecond, command)
	}
	page := fetchFromServe(t, nettb, "/metrics")
	assert.Contains(t, page, `nettb_site_full{direction="egress",parent="",site="tower",target="out0"} 1`)
	assert.Regexp(t, `nettb_site_bytes_total\{direction="egress",parent="tower",site="east",target="out0",verdict="dropped"\} [1-9]`, page)
}

func TestTheLastGoodSitesHold(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	sites := filepath.Join(t.TempDir(), "sites.csv")
	save := func(row string) { saveFile(t, sites, "name,parent,down,up\n"+row) }
	rate := func(nettb *labtest.Runner) uint64 {
		type site struct {
			Rate uint64 `json:"rate_bits_per_second"`
		}
		return labtest.Decode[struct{ Targets []struct{ Sites []site } }](t, nettb.Run("status", "--json")).Targets[0].Sites[0].Rate
	}
	save("east,,1mbit,")
	config := configFile(t, "{target: eth0, sites: "+sites+", subscribers: "+subscribersFile(t, "a,10.0.1.2,1gbit,,,east")+"}")
	nettb.Must("apply", "-f", config)
	save("east,,2mbit,")
	nettb.Must(words("set eth0 --flow-rate 1mbit")...)
	assert.EqualValues(t, 1e6, rate(nettb), "a file that is only saved does nothing")
	assert.Regexp(t, `site-rows +1 changed`, nettb.Must("set", "eth0", "--sites", sites, "--for", "1s").Stdout)
	require.Eventually(t, func() bool { return rate(nettb) == 1e6 }, 30*time.Second, 50*time.Millisecond, "the trial is undone")

	save("east,gone,2mbit,")
	assertRefused(t, nettb.Run("apply", "-f", config), 2, "sites.csv:2: site east has the parent gone")
	nettb.Must("clear", "--all")
	assert.NoDirExists(t, filepath.Join(nettb.StateDir, "bpf", "parents"))
	rebooted := labtest.Nettb(t, n.Sender.Namespace)
	rebooted.DataDir = nettb.DataDir
	servetest.Serve(t, rebooted, "--config", config)
	assert.EqualValues(t, 1e6, rate(rebooted))
	assert.Contains(t, rebooted.Run("status").Stdout, "its file of sites is refused")
	save("east,,3mbit,")
	require.Eventually(t, func() bool { return rate(rebooted) == 3e6 && rebooted.Run("status").Code == 0 }, time.Minute, 100*time.Millisecond, "the service finds the mended file")
}

func TestAGroupSharesOneRateAsMembersComeAndGo(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	assert.Contains(t, nettb.Must(words("set eth0 --group acme")...).Stderr, "its group has no limit")
	assert.Equal(t, "pending", onlyStatus(t, nettb).State)
	nettb.Must(words("set group:acme --rate 4mbit --history")...)
	assertRefused(t, nettb.Run(words("set group:acme --flow-rate 1mbit")...), 2, "cannot be a group's")
	second, far, err := lab.Connect(n.Sender.Namespace, "eth1", labtest.Namespace(t), "eth0", 2, lab.Options{Silent: true})
	require.NoError(t, err)
	nettb.Must(words("set eth1 --group acme --rate 100mbit")...)
	labtest.AssertTCPKeepsTo(t, 4e6, aheadOfASite, lab.TCP{}, [2]*lab.End{n.Sender, n.Receiver}, [2]*lab.End{second, far})
	assert.Regexp(t, `├─ eth[01] .*\n +└─ eth[01] `, nettb.Must("status", "group:acme").Stdout)
	assert.Contains(t, nettb.Must("flows", "group:acme", "--all").Stdout, "group acme")

	nettb.Must("clear", "eth0")
	labtest.AssertTCPKeepsTo(t, 4e6, aheadOfASite, lab.TCP{}, [2]*lab.End{second, far})
	nettb.Must("clear", "eth1")
	assert.Equal(t, "pending", onlyStatus(t, nettb).State)
	passed := onlyStats(t, nettb).Passed.Bytes
	nettb.Must("clear", "group:acme")
	assert.Equal(t, passed, nettb.HistoryBytes("group:acme", "--by", "day"))
	assert.NoDirExists(t, filepath.Join(nettb.StateDir, "bpf", "parents"))
}

func TestAFlowShowsTheRateThatItsGroupIsSlowedTo(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("apply", "-f", configFile(t, "{target: eth0, group: acme}", "{target: 'group:acme', rate: 90mbit, quota: 1TB/month, over-quota: 300kbit}"))
	nettb.Must(words("usage group:acme --set 1TB")...)
	keepSending(t, n.Sender)
	var shown string
	servetest.Await(t, "a flow that the group holds", func() bool {
		shown = nettb.Must("flows", "eth0").Stdout
		return strings.Contains(shown, "group acme")
	})
	assert.Contains(t, shown, "300 kbit/s")
}

func TestAGroupsQuotaEndsAtThePacket(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	second, far, err := lab.Connect(n.Sender.Namespace, "eth1", labtest.Namespace(t), "eth0", 2, lab.Options{Silent: true})
	require.NoError(t, err)
	nettb.Must("apply", "-f", configFile(t, "{target: 'eth*', group: acme}", "{target: 'eth*', ingress: true, group: acme}", "{target: 'group:acme', quota: 25p/day, quota-both: true}"))
	arrived := 0
	for _, path := range [][2]*lab.End{{n.Sender, n.Receiver}, {far, second}, {second, far}, {n.Receiver, n.Sender}} {
		sink := labtest.Sink(t, path[1])
		_, err := lab.UDP{Count: 10}.Send(t.Context(), path[0], sink.Addr)
		require.NoError(t, err)
		due := min(10, 25-arrived)
		require.Eventually(t, func() bool { return sink.Count() == due }, 10*time.Second, 10*time.Millisecond)
		arrived += due
	}
	stats := labtest.JSON[statsReport](nettb, "stats", "group:acme").Targets
	assert.Equal(t, []uint64{15, 10}, []uint64{stats[0].Passed.Packets, stats[1].Passed.Packets})
}
