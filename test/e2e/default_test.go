package e2e

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// laptop has two interfaces, and at first a default route by wlan0.
type laptop struct {
	*labtest.Runner
	t    *testing.T
	ends map[string]*lab.End
}

func newLaptop(t *testing.T) laptop {
	l := laptop{labtest.Nettb(t, labtest.Namespace(t)), t, map[string]*lab.End{}}
	for i, name := range []string{"wlan0", "eth0"} {
		end, _, err := lab.Connect(l.Namespace, name, labtest.Namespace(t), "eth0", byte(i+1), lab.Options{Silent: true})
		require.NoError(t, err)
		l.ends[name] = end
	}
	l.routeBy("wlan0")
	return l
}

func (l laptop) routeBy(name string) {
	require.NoError(l.t, l.Namespace.Netlink.RouteReplace(&netlink.Route{Gw: net.IP(l.ends[name].Peer.IPv4.AsSlice())}))
}

func (l laptop) awaitLimits(names ...string) {
	l.t.Helper()
	start := time.Now()
	servetest.Await(l.t, "limits on "+names[0], func() bool { return slices.Equal(names, limitsListed(l.t, l.Runner)) })
	l.t.Log(names, "after", time.Since(start))
}

func TestALimitThatIsSetOnDefaultFollowsTheRoute(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	l := newLaptop(t)
	l.Must(words("set default --rate 2mbit")...)
	l.Must(words("set default --ingress --rate 8mbit")...)
	l.Must(words("set eth0 --ingress --rate 9mbit")...)
	l.routeBy("eth0")
	l.awaitLimits("eth0 egress", "eth0 ingress")
	rates := labtest.JSON[statusReport](l.Runner, "status", "default").Targets
	assert.Equal(t, []uint64{2e6, 9e6}, []uint64{rates[0].Rate, rates[1].Rate}, "an interface keeps a limit of its own")
	labtest.AssertTCPKeepsTo(t, 2e6, 128<<10, lab.TCP{}, [2]*lab.End{l.ends["eth0"], l.ends["eth0"].Peer})

	l.routeBy("wlan0")
	l.awaitLimits("eth0 ingress", "wlan0 egress", "wlan0 ingress")
	assert.Regexp(t, `(?s)target: eth0.*9mbit.*target: default.*target: default`, l.Must("export").Stdout)
	assert.NotContains(t, l.Must("export").Stdout, "wlan0")

	require.NoError(t, l.Namespace.Netlink.LinkDel(l.ends["wlan0"].Link()))
	l.awaitLimits("default egress", "default ingress", "eth0 ingress")
	l.routeBy("eth0")
	l.awaitLimits("eth0 egress", "eth0 ingress")
	l.Must("clear", "default")
	awaitNoBackground(t, l.Runner)
}

func TestATrialOnDefaultMovesWithTheRoute(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	l := newLaptop(t)
	l.Must(words("set default --rate 2mbit --quota 1TB/month --quota-both")...)
	assert.Contains(t, l.Must(words("set default --rate 1mbit --for 1h")...).Stdout, "`nettb set default` makes it stay")
	l.Must(words("set default --ingress --rate 8mbit --for 1h")...)
	l.routeBy("eth0")
	l.awaitLimits("eth0 egress", "eth0 ingress")
	rates := labtest.JSON[statusReport](l.Runner, "status").Targets
	assert.Equal(t, []uint64{1e6, 8e6}, []uint64{rates[0].Rate, rates[1].Rate})
	assert.Regexp(t, "(?s)undone in (59m|1h).*`nettb set default` makes.*undone in (59m|1h).*`nettb set default --ingress` makes", l.Must("status").Stdout)
	assert.Regexp(t, `^version: 1\nlimits:\n  - target: default\n    rate: 2mbit\n    quota: 1TB/month\n    quota-both: true\n$`, l.Must("export").Stdout)

	// A trial that is all there is ends where the route has taken it.
	l.Must("clear", "--all")
	l.Must(words("set default --rate 1mbit --for 1h")...)
	l.routeBy("wlan0")
	l.awaitLimits("wlan0 egress")
	l.Must(words("set default --for 1s")...)
	awaitNoBackground(t, l.Runner)
	assert.Empty(t, limitsListed(t, l.Runner))
}

func TestAnInterfaceThatPartsFromDefaultSaysSo(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	const warning = "a limit of its own"
	l := newLaptop(t)
	l.Must(words("set default --rate 2mbit")...)
	assert.Empty(t, l.Must(words("set default --rule all --dport 1 --rate 1mbit")...).Stderr)
	assert.Empty(t, l.Must(words("set wlan0 --rule own --dport 2 --rate 1mbit --for 1h")...).Stderr)
	assert.Contains(t, l.Must("set", "wlan0").Stderr, warning)
	assert.NotContains(t, l.Must(words("set wlan0 --rate 3mbit")...).Stderr, warning)
	assert.Contains(t, l.Must("status").Stdout, "(in place of default)")
	l.routeBy("eth0")
	l.awaitLimits("eth0 egress", "wlan0 egress")
	assert.Regexp(t, `of 2mbit.*\(as default\)`, l.Must("status", "eth0").Stdout)
	assert.Contains(t, l.Must(words("set eth0 --rule own --dport 2 --rate 1mbit")...).Stderr, warning)
	l.Must("clear", "--all")
	awaitNoBackground(t, l.Runner)
}

func TestAnAppliedDefaultFollowsTheRouteWithNoService(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	l, file := newLaptop(t), configFile(t, "{target: default, rate: 2mbit}")
	l.Must(words("set default --rate 1mbit")...)
	l.Must("apply", "-f", file)
	assert.EqualValues(t, 2e6, onlyStatus(t, l.Runner).Rate, "the file replaces what was typed for default")
	l.routeBy("eth0")
	l.awaitLimits("eth0 egress")
	l.Must("status", "-f", file)
	l.Must("clear", "--all")
	awaitNoBackground(t, l.Runner)
}

func TestSavedLimitsFollowTheRouteUnderTheService(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	l, file := newLaptop(t), filepath.Join(t.TempDir(), "nettb.yaml")
	require.NoError(t, os.WriteFile(file, []byte("# by hand\n"), 0o600))
	l.Must(words("set default --rate 2mbit")...)
	l.Must(words("set lo --mode police --rate 1gbit --for 1h")...)
	assert.Contains(t, l.Must("save", "-f", file).Stdout, "Saved 1 limit")
	assert.Contains(t, l.Must("save", "-f", file).Stdout, "already")
	old, err := os.ReadFile(file + ".old")
	require.NoError(t, err)
	assert.Equal(t, "# by hand\n", string(old))
	l.Must("clear", "--all")
	assertRefused(t, l.Run("save", "-f", filepath.Dir(file)), 1, "not a plain file")

	servetest.Serve(t, l.Runner, "--config", file)
	l.awaitLimits("wlan0 egress")
	l.routeBy("eth0")
	start := time.Now()
	l.awaitLimits("eth0 egress")
	assert.Less(t, time.Since(start), 4*time.Second, "sooner than a full pass comes by itself")
	assert.EqualValues(t, 2e6, onlyStatus(t, l.Runner).Rate)

	l.Must(words("set default --rate 3mbit")...)
	l.routeBy("wlan0")
	l.awaitLimits("wlan0 egress")
	assert.EqualValues(t, 3e6, onlyStatus(t, l.Runner).Rate, "a change by hand moves too")
	l.Must(words("set default --rate 4mbit --for 1h")...)
	l.routeBy("eth0")
	l.awaitLimits("eth0 egress")
	assert.EqualValues(t, 4e6, onlyStatus(t, l.Runner).Rate, "and so does a trial")
	l.Must("set", "default")
}

func TestAScheduleFollowsTheTimeZone(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("usage --time-zone UTC")...)
	now := time.Now().In(time.FixedZone("Tokyo", 9*3600))
	nettb.Must("set", "eth0", "--rule", "now", "--when", spanOf(now.Add(-time.Hour), now.Add(time.Hour)))
	isMatched := func() bool {
		sendDatagrams(t, n.Sender, lab.UDP{Count: 1, SourcePort: 4000}, n.Receiver.IPv4, 9)
		return matched(t, nettb, 0) > 0
	}
	assert.False(t, isMatched())
	nettb.Must(words("usage --time-zone Asia/Tokyo")...)
	servetest.Await(t, "the rule to match", isMatched)
	assert.Contains(t, nettb.Must("status").Stdout, "On schedule: rule now until "+now.Add(time.Hour).Format("15:04"))
}
