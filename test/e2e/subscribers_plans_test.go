package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func plansFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "plans.csv")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestADeviceIsNamedByItsMACAddress(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	file := plansFile(t, "name,addresses,label,quota,site\ntv,"+n.Receiver.MAC.String()+",Living room,1GB/day,home\nguests,10.0.1.2-10.0.1.9\n")
	assert.Contains(t, nettb.Must("set", "eth0", "--rate", "1gbit", "--subscribers", file).Stderr,
		"uploads spend none of their quotas, as no limit meets them: add one with `nettb set eth0 --ingress --subscribers "+file)
	assert.NotContains(t, nettb.Must("set", "eth0", "--ingress", "--subscribers", file).Stderr, "quotas")
	down, up := labtest.Sink(t, n.Receiver).Addr, labtest.Sink(t, n.Sender).Addr
	sendDatagrams(t, n.Sender, lab.UDP{Count: 7}, down.Addr(), down.Port())
	sendDatagrams(t, n.Sender, lab.UDP{Count: 2}, n.Receiver.IPv6, 9)
	sendDatagrams(t, n.Receiver, lab.UDP{Count: 5}, up.Addr(), up.Port())

	all := subscribersOf(nettb, "--site", "home")
	assert.Len(t, all, 2)
	assert.Equal(t, count{9, 9000}, all["tv egress"].Passed)
	assert.GreaterOrEqual(t, all["tv ingress"].Passed.Packets, uint64(5))
	assert.Contains(t, nettb.Must(words("flows eth0 --interval 10ms")...).Stdout, "tv (Living room)")
	assert.Contains(t, nettb.Must(words("flows eth0 --interval 10ms --json")...).Stdout, `"subscriber_label":"Living room"`)
	assert.Contains(t, nettb.Must("usage").Stdout, "subscriber tv (Living room)")
	assert.Regexp(t, `(?s)^tv \(Living room\): active.*of 1GB/day used.*down +none +9.*up +none .*flows in the last minute.*down +udp +10\.0\.1\.1`,
		nettb.Must("subscribers", "show", n.Receiver.MAC.String()).Stdout)
	assert.Contains(t, nettb.Must(words("subscribers show eth0 10.0.1.5")...).Stdout, "guests: active")
	assertRefused(t, nettb.Run(words("subscribers show 10.0.1.10")...), 1, "10.0.1.10 is neither a subscriber nor an address of one")
}

func TestASuspendedSubscriberReachesOnlyThePortal(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	portal, elsewhere := labtest.Sink(t, n.Sender), labtest.Sink(t, n.Sender)
	nettb.Must("set", "eth0", "--ingress", "--mode", "police", "--subscribers", subscribersFile(t, "late,10.0.1.2,1gbit,1gbit"))
	nettb.Must("set", "eth0", "--ingress", "--rule", "portal", "--dport", portOf(portal), "--exempt")
	nettb.Must(words("subscribers set eth0 late --suspended")...)
	send := func(to *lab.Sink) { sendDatagrams(t, n.Receiver, lab.UDP{Count: 3}, to.Addr.Addr(), to.Addr.Port()) }
	send(elsewhere)
	send(portal)
	servetest.Await(t, "the portal to be reached", func() bool { return len(portal.Arrivals()) == 3 })
	assert.Empty(t, elsewhere.Arrivals())
	assert.Regexp(t, `late +ingress +suspended`, nettb.Must(words("subscribers list eth0")...).Stdout)

	nettb.Must(words("subscribers set eth0 late --suspended=false")...)
	send(elsewhere)
	servetest.Await(t, "the rest to be reached", func() bool { return len(elsewhere.Arrivals()) == 3 })
}

func portOf(sink *lab.Sink) string { return strconv.Itoa(int(sink.Addr.Port())) }

func TestAChangeByHandForATimeIsUndoneWithNoCommand(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("set", "eth0", "--mode", "police", "--subscribers", subscribersFile(t, "a,10.0.1.2,1gbit", "b,10.0.1.3,1mbit"))
	nettb.Must(words("subscribers set eth0 b --down 2mbit --for 1h")...)
	assert.Contains(t, nettb.Must("status").Stdout, "the plan of b is on trial until")
	assert.Contains(t, nettb.Must(words("subscribers set eth0 b")...).Stderr, "and now stays")
	assert.NotContains(t, nettb.Must("status").Stdout, "on trial")

	assert.Contains(t, nettb.Must(words("subscribers set eth0 a --suspended --for 1s")...).Stdout, "It is undone in")
	sink := labtest.Sink(t, n.Receiver)
	servetest.Await(t, "traffic to pass again", func() bool {
		_, _ = lab.UDP{Count: 1}.Send(t.Context(), n.Sender, sink.Addr)
		return len(sink.Arrivals()) > 0
	})
	assert.Equal(t, map[string]uint64{"a": 1e9, "b": 2e6}, ratesOf(nettb))
}

func TestEachTrialOfAFileTakesBackItsOwnChanges(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	file := subscribersFile(t, "a,10.1.0.1,1mbit", "b,10.1.0.2,1mbit")
	nettb.Must("apply", "-f", bothWays(t, file))
	saveSubscribers(t, file, "a,10.1.0.1,2mbit", "b,10.1.0.2,1mbit")
	nettb.Must("set", "eth0", "--subscribers", file, "--for", "1h")
	const warning = "the plan of a is on trial with eth0 egress, which names the same file"
	assert.Contains(t, nettb.Must("set", "eth0", "--ingress", "--subscribers", file).Stderr, warning)
	assert.Contains(t, nettb.Must("status").Stdout, warning)

	saveSubscribers(t, file, "a,10.1.0.1,2mbit", "b,10.1.0.2,3mbit")
	nettb.Must("set", "eth0", "--ingress", "--subscribers", file, "--for", "1h")
	nettb.Must(words("set eth0 --for 1s")...)
	servetest.Await(t, "the first trial to end", func() bool { return ratesOf(nettb)["a"] == 1e6 })
	assert.EqualValues(t, 3e6, ratesOf(nettb)["b"])
	nettb.Must(words("clear eth0 --ingress")...)
	assert.Equal(t, map[string]uint64{"a": 1e6, "b": 1e6}, ratesOf(nettb))
}

func TestAPatternListsItsSubscribersOnce(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	require.Zero(t, nettb.Exec(exec.Command("ip", words("link add eth1 type veth peer name other")...)).Code)
	nettb.Must("set", "eth*", "--mode", "police", "--subscribers", subscribersFile(t, "a,10.0.1.2,1gbit"))
	sendDatagrams(t, n.Sender, lab.UDP{Count: 7}, n.Receiver.IPv4, 9)
	assert.Regexp(t, `^[^\n]*\na,eth\*,egress,,10.0.1.2,1000000000,7000,[^\n]*\n$`, nettb.Must(words("subscribers list eth* --csv")...).Stdout)
}

func TestTheServiceKeepsTheLastGoodPlans(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb := serveRunner(t, labtest.Pair(t, labtest.Silent).Sender.Namespace)
	file := subscribersFile(t, "a,10.0.1.2,8mbit")
	config := bothWays(t, file)
	service := servetest.Serve(t, nettb, "--config", config)
	nettb.Must(words("subscribers set eth0 hook --addresses 10.0.1.9 --down 3mbit")...)
	service.Reload()
	assert.Zero(t, service.Stop(syscall.SIGTERM))

	saveSubscribers(t, file, "a,10.0.1.2,9mbit", "b,10.0.1.3,fast", "c,10.0.1.400,1mbit")
	assert.Regexp(t, `plans.csv:3: .*\n.*plans.csv:4: `, nettb.Run("apply", "--check", "-f", config).Stderr)
	rebooted := serveRunner(t, labtest.Pair(t, labtest.Silent).Sender.Namespace)
	rebooted.DataDir = nettb.DataDir
	for _, nettb := range []*labtest.Runner{nettb, rebooted} {
		servetest.Serve(t, nettb, "--config", config, "--listen", metricsAddress)
		assert.Equal(t, map[string]uint64{"a": 8e6, "hook": 3e6}, ratesOf(nettb))
		status := nettb.Run("status")
		assert.Equal(t, 1, status.Code)
		assert.Regexp(t, `(?s)broken.*plans.csv:3: .*plans.csv:4: `, status.Stdout)
		assert.Regexp(t, `nettb_state\{direction="egress",state="broken",target="eth0"\} 1`, fetchFromServe(t, nettb, "/metrics"))
	}

	saveSubscribers(t, file, "a,10.0.1.2,9mbit")
	servetest.Await(t, "the service to notice", func() bool { return rebooted.Run("status").Code == 0 })
	assert.Equal(t, map[string]uint64{"a": 9e6, "hook": 3e6}, ratesOf(rebooted))
}

func TestCheckGivesTheWarningsOfTheSubscribers(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb := labtest.Nettb(t, labtest.Namespace(t))
	checked := nettb.Must("apply", "--check", "-f", bothWays(t, plansFile(t, "name,addresses,down,upload\na,::1,5mbit,1mbit\n")))
	assert.Contains(t, checked.Stderr, "not used: upload (did you mean up?)")
}

func TestAChangeByHandThatCannotBeSavedHoldsAndIsSavedLater(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	load := []string{"set", "eth0", "--mode", "police", "--subscribers", subscribersFile(t, "a,10.1.0.1,1mbit")}
	nettb.Must(load...)
	store := filepath.Join(nettb.DataDir, "usage.db")
	require.NoError(t, os.Rename(store, store+".aside"))
	require.NoError(t, os.Symlink("usage.db", store))
	assert.Contains(t, nettb.Must(words("subscribers set eth0 b --addresses 10.1.0.2 --down 2mbit")...).Stderr, "would not outlast a reboot")
	assert.Contains(t, nettb.Run("status").Stdout, "changes by hand would not outlast a reboot")

	require.NoError(t, os.Rename(store+".aside", store))
	nettb.Must("set", "eth0")
	rebooted, _ := onPair(t)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must(load...)
	assert.Equal(t, map[string]uint64{"a": 1e6, "b": 2e6}, ratesOf(rebooted))
}
