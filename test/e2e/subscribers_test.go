package e2e

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

type listedSubscriber struct {
	Name      string   `json:"name"`
	Target    string   `json:"target"`
	Direction string   `json:"direction"`
	Addresses []string `json:"addresses"`
	Rate      uint64   `json:"rate_bits_per_second"`
	Used      uint64   `json:"used_bytes"`
	Exhausted bool     `json:"exhausted"`
	counters
}

// subscribersOf lists those of eth0, by "NAME DIRECTION".
func subscribersOf(nettb *labtest.Runner, flags ...string) map[string]listedSubscriber {
	all := map[string]listedSubscriber{}
	for _, s := range labtest.JSON[struct {
		Subscribers []listedSubscriber `json:"subscribers"`
	}](nettb, append(words("subscribers list eth0"), flags...)...).Subscribers {
		all[s.Name+" "+s.Direction] = s
	}
	return all
}

// ratesOf lists the rates of eth0's subscribers at egress.
func ratesOf(nettb *labtest.Runner) map[string]uint64 {
	rates := map[string]uint64{}
	for _, s := range subscribersOf(nettb, "--egress") {
		rates[s.Name] = s.Rate
	}
	return rates
}

// saveSubscribers writes rows under a header. The receiver of a pair is 10.0.1.2 and fd00:0:0:1::2.
func saveSubscribers(t *testing.T, path string, rows ...string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte("name,addresses,down,up,quota,site\n"+strings.Join(rows, "\n")), 0o600))
	return path
}

func subscribersFile(t *testing.T, rows ...string) string {
	t.Helper()
	return saveSubscribers(t, filepath.Join(t.TempDir(), "plans.csv"), rows...)
}

// bothWays is a config file beside a file of subscribers, which it names by a relative path.
func bothWays(t *testing.T, subscribers string) string {
	t.Helper()
	path, settings := filepath.Join(filepath.Dir(subscribers), "nettb.yaml"), "target: eth0, mode: police, subscribers: "+filepath.Base(subscribers)
	saveConfig(t, path, "{"+settings+"}", "{ingress: true, "+settings+"}")
	return path
}

func TestEachSubscriberKeepsToItsPlan(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	file := subscribersFile(t, `flat,"10.0.1.2, fd00:0:0:1::/64",4mbit,2mbit`)
	nettb.Must("set", "eth0", "--subscribers", file)
	nettb.Must("set", "eth0", "--subscribers", file, "--ingress")
	labtest.AssertTCPKeepsTo(t, 4e6, 4e6/8/4+128<<10, lab.TCP{}, [2]*lab.End{n.Sender, n.Receiver})
	labtest.AssertTCPKeepsTo(t, 2e6, 2e6/8/4+128<<10, lab.TCP{IPv6: true}, [2]*lab.End{n.Receiver, n.Sender})
	assert.Contains(t, nettb.Must("status").Stdout, "It has 1 subscriber, from "+file)

	type flow struct {
		Subscriber string `json:"subscriber"`
		Direction  string `json:"direction"`
		Flows      int    `json:"flows"`
		Limit      uint64 `json:"limit_bits_per_second"`
	}
	assert.ElementsMatch(t, []flow{{"flat", "egress", 2, 4e6}, {"flat", "ingress", 2, 2e6}},
		labtest.JSON[struct{ Flows []flow }](nettb, words("flows eth0 --by subscriber --subscriber flat --interval 10ms")...).Flows)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 1}, n.Receiver.IPv4, 9)
	assert.Regexp(t, `SUBSCRIBER.*\n.*flat`, nettb.Must(words("top eth0 --by subscriber --count 1 --interval 50ms")...).Stdout)
}

func TestCountsBelongToTheName(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	file := subscribersFile(t, "=1+1,10.0.1.2,1gbit,1gbit,20kB/30d", "gone,fd00:0:0:1::2,1gbit")
	config := bothWays(t, file)
	nettb.Must("apply", "-f", config)
	down, up := labtest.Sink(t, n.Receiver).Addr, labtest.Sink(t, n.Sender).Addr
	send := func(count int) { sendDatagrams(t, n.Sender, lab.UDP{Count: count}, down.Addr(), down.Port()) }
	send(7)
	sendDatagrams(t, n.Receiver, lab.UDP{Count: 5}, up.Addr(), up.Port())
	sendDatagrams(t, n.Sender, lab.UDP{Count: 3}, n.Receiver.IPv6, 9)
	check := func(nettb *labtest.Runner, when string) {
		all := subscribersOf(nettb, "--all")
		assert.Equal(t, count{7, 7000}, all["=1+1 egress"].Passed, when)
		assert.Equal(t, count{5, 5000}, all["=1+1 ingress"].Passed, when)
		assert.EqualValues(t, 12000, all["=1+1 egress"].Used, when)
		assert.Equal(t, count{3, 3000}, all["gone egress"].Passed, when)
	}
	check(nettb, "at first")

	saveSubscribers(t, file, "new,10.0.9.1,1mbit", "=1+1,10.0.9.2,5mbit,1mbit,30kB/30d")
	assert.Contains(t, nettb.Must("apply", "-f", config).Stdout, "1 added, 1 changed, 1 removed")
	check(nettb, "after a new address and plan")
	assert.NotContains(t, subscribersOf(nettb), "gone egress")

	nettb.Must(words("subscribers remove eth0 =1+1")...)
	nettb.Must(words("subscribers set eth0 =1+1 --addresses 10.0.1.2 --down 1gbit --quota 20kB/30d")...)
	check(nettb, "after a disconnection")

	records, err := filepath.Glob(filepath.Join(nettb.StateDir, "limits", "*.json"))
	require.NoError(t, err)
	for _, path := range records {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(text), `"build":"`, `"build":"old`)), 0o600))
	}
	assert.Contains(t, nettb.Must("upgrade").Stdout, "upgraded")
	check(nettb, "after an upgrade")

	config = bothWays(t, subscribersFile(t, "=1+1,10.0.1.2,1gbit,1gbit,20kB/30d"))
	nettb.Must("apply", "-f", config)
	check(nettb, "under a file of another name")

	rebooted, n := onPair(t)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must("apply", "-f", config)
	check(rebooted, "after a reboot")
	down = labtest.Sink(t, n.Receiver).Addr
	sendDatagrams(t, n.Sender, lab.UDP{Count: 10}, down.Addr(), down.Port())
	rows, err := csv.NewReader(strings.NewReader(rebooted.Must(words("subscribers list eth0 --csv --egress")...).Stdout)).ReadAll()
	require.NoError(t, err)
	assert.Equal(t, words("'=1+1 eth0 egress - 10.0.1.2 1000000000 15000 15 0 0 2000 2 20000 20000 false"), append(append(rows[1][:3:3], "-"), rows[1][4:15]...))

	assert.Regexp(t, `eth0 subscriber =1\+1 +20kB/30d .* used up, blocked`, rebooted.Must("usage").Stdout)
	assert.Regexp(t, `^[^\n]*\neth0,both,,20000,20000,0,[^\n]*,'=1\+1\n$`, rebooted.Must("usage", "--csv").Stdout)
	assertRefused(t, rebooted.Run(words("usage eth0 --set 0")...), 1, "no such quota")
	type used struct {
		Subscriber string `json:"subscriber"`
		Used       uint64 `json:"used_bytes"`
	}
	assert.Equal(t, []used{{"=1+1", 5000}, {"=1+1", 5000}},
		labtest.JSON[struct{ Usage []used }](rebooted, words("usage eth0 --subscriber =1+1 --set 5kB")...).Usage)

	rebooted.Must("clear", "eth0")
	left, err := filepath.Glob(filepath.Join(rebooted.StateDir, "*", "subscribers*"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAChangeByHandHoldsUntilItsRowChanges(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	file := subscribersFile(t, "a,10.1.0.0/16,5mbit,1mbit", "b,10.2.0.1,5mbit")
	config := bothWays(t, file)
	nettb.Must("apply", "-f", config)
	assert.Equal(t, "nothing to change\n", nettb.Must("apply", "-f", config).Stdout)
	fromFile := subscribersOf(nettb)

	assert.Equal(t, "eth0 subscriber c: created\n", nettb.Must(words("subscribers set eth0 c --addresses 10.1.0.1,fd00::/64 --up 3mbit")...).Stdout)
	assert.Equal(t, "eth0 subscriber a: changed\n", nettb.Must(words("subscribers set eth0 a --down 7mbit")...).Stdout)
	assert.Equal(t, "eth0 subscriber a: unchanged\n", nettb.Must(words("subscribers set eth0 a --down 7mbit")...).Stdout)
	nettb.Must(words("subscribers remove eth0 b")...)
	nettb.Must(words("set eth0 --flow-rate 1mbit")...)
	byHand := subscribersOf(nettb)
	assert.Equal(t, map[string]listedSubscriber{
		"a egress":  {Name: "a", Target: "eth0", Direction: "egress", Addresses: words("10.1.0.0/16"), Rate: 7e6},
		"a ingress": {Name: "a", Target: "eth0", Direction: "ingress", Addresses: words("10.1.0.0/16"), Rate: 1e6},
		"c egress":  {Name: "c", Target: "eth0", Direction: "egress", Addresses: words("10.1.0.1 fd00::/64")},
		"c ingress": {Name: "c", Target: "eth0", Direction: "ingress", Addresses: words("10.1.0.1 fd00::/64"), Rate: 3e6},
	}, byHand)
	assert.Equal(t, map[string]listedSubscriber{"a egress": byHand["a egress"]}, subscribersOf(nettb, "--sort", "rate", "--limit", "1"))

	for line, phrase := range map[string]string{
		"subscribers set eth0 d --addresses 10.1.0.1 --down 1mbit": "10.1.0.1 belongs to c",
		"subscribers set eth0 d --down 1mbit":                      "addresses is missing",
		"subscribers set eth0 a --min-down 8mbit":                  "min-down 8mbit is above down 7mbit",
		"subscribers set eth0 a --down 100":                        "--down 100 has no unit",
		"subscribers set eth0 a --site=":                           "--site is empty",
		"subscribers set lo a --down 1mbit":                        "lo has no subscribers",
		"set eth0 --subscribers /nowhere.csv":                      "/nowhere.csv: no such file",
		"set eth0 --mode shape --rate 1mbit --share-by src":        "--share-by src has no effect beside subscribers",
		"set lo --rule r --site a":                                 "--site a has no subscribers",
		"set lo --subscriber-side src":                             "--subscriber-side src has no subscribers",
	} {
		assertRefused(t, nettb.Run(words(line)...), 2, phrase)
	}
	assertRefused(t, nettb.Run(words("subscribers remove eth0 b")...), 1, "b is not a subscriber of eth0")
	saveSubscribers(t, file, "x,10.3.0.1,5mbit", "y,10.3.0.1,5mbit")
	assertRefused(t, nettb.Run("apply", "-f", config), 2, "plans.csv:3: y claims 10.3.0.1, which x has on line 2")
	assertRefused(t, nettb.Run("apply", "-f", config, "--check"), 2, "plans.csv:3: ")
	nettb.Must(words("set eth0 --flow-rate none")...)
	assert.Equal(t, byHand, subscribersOf(nettb))

	saveSubscribers(t, file, "a,10.1.0.0/16,5mbit,1mbit", "b,10.2.0.1,5mbit")
	assert.Equal(t, "nothing to change\n", nettb.Must("apply", "-f", config).Stdout)
	nettb.Must(words("subscribers set eth0 a --down 9mbit --for 1h")...)
	rebooted, _ := onPair(t)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must("apply", "-f", config)
	assert.Equal(t, byHand, subscribersOf(rebooted), "after a reboot, which ends a trial")

	saveSubscribers(t, file, "a,10.1.0.0/16,6mbit,1mbit", "b,10.2.0.1,5mbit", "d,10.1.0.1,1mbit")
	assertRefused(t, nettb.Run("apply", "-f", config), 2, "d claims 10.1.0.1, which `nettb subscribers set` has given to c")
	saveSubscribers(t, file, "a,10.1.0.0/16,6mbit,1mbit", "b,10.2.0.1,5mbit")
	assert.Equal(t, 1, nettb.Run("status", "-f", config).Code)
	assert.Contains(t, nettb.Must("set", "eth0", "--subscribers", file).Stdout, "1 changed")
	assert.Equal(t, map[string]uint64{"a": 6e6, "c": 0}, ratesOf(nettb))

	other := subscribersFile(t, "z,10.9.0.1,1mbit")
	rebooted.Must("set", "eth0", "--subscribers", other)
	assert.Equal(t, map[string]uint64{"c": 0, "z": 1e6}, ratesOf(rebooted), "what was added goes along to another file")

	nettb.Must(words("subscribers revert eth0 b")...)
	nettb.Must(words("subscribers revert eth0 c")...)
	saveSubscribers(t, file, "a,10.1.0.0/16,5mbit,1mbit", "b,10.2.0.1,5mbit")
	nettb.Must("apply", "-f", config)
	assert.Equal(t, fromFile, subscribersOf(nettb))
	assert.Contains(t, nettb.Must("export").Stdout, "subscribers: "+file)
}

func TestASiteThatNobodyHasIsWarnedOf(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("set", "eth0", "--subscribers", subscribersFile(t, "a,10.1.0.1,5mbit,,,tower-a"))
	nettb.Must(words("subscribers set eth0 b --addresses 10.1.0.2 --down 5mbit --min-down 2mbit --site tower-b")...)
	assert.Contains(t, nettb.Must(words("set eth0 --rule r --site towr-a --rate 9mbit")...).Stderr, "rule r: no subscriber has site towr-a")
	assert.NotContains(t, nettb.Must(words("set eth0 --rule r --site tower-a,tower-b")...).Stderr, "rule r")
	assert.Contains(t, nettb.Must(words("set eth0 --rule r --rate 1mbit")...).Stderr, "rule r: the subscribers' minimums add up to 2mbit")
}

func TestAPlanIsChargedTheOverhead(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb := labtest.Nettb(t, labtest.Namespace(t))
	replay := func(flags ...string) counters {
		return labtest.JSON[counters](nettb, append([]string{"replay", twentyPackets, "--mode", "police"}, flags...)...)
	}
	file := subscribersFile(t, `all,"0.0.0.0/0, ::/0",8kbit`)
	charged := replay("--subscribers", file, "--overhead", "256,atm")
	assert.Equal(t, replay(words("--flow-rate 8kbit --per dst/0,0 --overhead 256,atm")...), charged)
	assert.Less(t, charged.Passed.Packets, replay("--subscribers", file).Passed.Packets)
}

func TestSubscribersHaveMetricsOnlyWhenAskedFor(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb := serveRunner(t, n.Sender.Namespace)
	nettb.Must("set", "eth0", "--mode", "police", "--subscribers", subscribersFile(t, `"a ""b""",10.0.1.2,8mbit,,1GB/day`))
	sendDatagrams(t, n.Sender, lab.UDP{Count: 7}, n.Receiver.IPv4, 9)
	servetest.Serve(t, nettb, "--listen", metricsAddress)
	page := fetchFromServe(t, nettb, "/metrics")
	assert.Contains(t, page, `nettb_subscribers{direction="egress",target="eth0"} 1`)
	assert.NotContains(t, page, "nettb_subscriber_")

	asked := nettb.In(labtest.Namespace(t))
	servetest.Serve(t, asked, "--listen", metricsAddress, "--subscriber-metrics")
	page = fetchFromServe(t, asked, "/metrics")
	assert.Regexp(t, `nettb_subscriber_bytes_total\{direction="egress",subscriber="a \\"b\\"",target="[^"]*eth0",verdict="passed"\} 7000`, page)
	assert.Regexp(t, `nettb_subscriber_quota_used_bytes\{.*\} 7000`, page)
}

func TestReplayGivesSubscribersTheirPlans(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb := labtest.Nettb(t, labtest.Namespace(t))
	type report struct {
		counters
		Subscribers []ruleStats `json:"subscribers"`
	}
	file := subscribersFile(t, `all,"0.0.0.0/0, ::/0",1kbit,1gbit`)
	down := labtest.JSON[report](nettb, "replay", twentyPackets, "--mode", "police", "--subscribers", file)
	assert.Equal(t, labtest.JSON[report](nettb, words(fmt.Sprintf("replay %s --mode police --flow-rate 1kbit --per dst/0,0", twentyPackets))...).counters, down.counters)
	assert.NotZero(t, down.Dropped)
	assert.Equal(t, []ruleStats{{"all", down.counters}}, down.Subscribers)
	assert.Zero(t, labtest.JSON[report](nettb, "replay", twentyPackets, "--mode", "police", "--subscribers", file, "--ingress").Dropped)
}

func TestTheServiceSavesManySubscribersAndReloadsThem(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb, rows := serveRunner(t, n.Sender.Namespace), []string{"own,10.0.1.2,1gbit"}
	for i := range 5000 {
		rows = append(rows, fmt.Sprintf("%d,fd64::%[1]x,1mbit", i))
	}
	file := subscribersFile(t, rows...)
	config := bothWays(t, file)
	service := servetest.Serve(t, nettb, "--config", config)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 7}, n.Receiver.IPv4, 9)
	saveSubscribers(t, file, "own,10.0.1.2,2gbit")
	service.Reload()
	assert.Len(t, subscribersOf(nettb), 2)
	assert.Zero(t, service.Stop(syscall.SIGTERM))

	rebooted, _ := onPair(t)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must("apply", "-f", config)
	assert.Equal(t, count{7, 7000}, subscribersOf(rebooted)["own egress"].Passed)
}
