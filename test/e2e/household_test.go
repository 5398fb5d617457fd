package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/servetest"
)

func assertFitsAScreen(t *testing.T, shown string) {
	t.Helper()
	assert.LessOrEqual(t, strings.Count(shown, "\n"), 24, shown)
	for line := range strings.Lines(shown) {
		assert.LessOrEqual(t, ansi.StringWidth(line), 80, line)
	}
}

func TestAHouseholdsStatusFitsOneScreen(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must("apply", "-f", configFile(t,
		`{target: eth0, rate: 9mbit, quota: 1TB/month, quota-both: true, over-quota: 400kbit, rules: [{name: calls, dscp: ef, priority: high},
		  {name: backup, proto: tcp, dport: 873, priority: low}, {name: tablet, src-mac: "02:00:5e:10:00:01", rate: 2mbit}]}`,
		`{target: eth0, ingress: true, rate: 45mbit, rules: [{name: work, dst: 192.168.1.10, min-rate: 12mbit},
		  {name: tv, dst: 192.168.1.20, rate: 15mbit}, {name: tablet, when: 21:00-07:00, dst-mac: "02:00:5e:10:00:01", rate: 5mbit}]}`))
	nettb.Must(words("usage eth0 --set 1TB")...)
	keepSending(t, n.Sender)
	var shown string
	servetest.Await(t, "a full level", func() bool {
		shown = onTerminal(t, nettb, 80, "", "status").Stdout
		return strings.Contains(shown, "Full")
	})
	assertFitsAScreen(t, shown)
	assert.Regexp(t, `^Quota used up: eth0 is slowed to 400kbit; it resets in .*\n(On schedule.*\n)?Full: eth0 egress.\n`, shown)
	assert.Equal(t, 1, strings.Count(shown, "Quota 1TB/month"), shown)
}

func TestAStatusGivesUpDetailsToFitOneScreen(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	const devices = `["02:00:5e:10:00:01", "02:00:5e:10:00:02", "02:00:5e:10:00:03"], when: ["sun-thu 21:00-07:00", "fri-sat 23:00-08:00"]`
	nettb.Must("apply", "-f", configFile(t,
		`{target: eth0, rate: 9mbit, share-by: src, quota: 1TB/month, quota-both: true, over-quota: 400kbit, rules: [{name: calls, dscp: ef, priority: high},
		  {name: backup, proto: tcp, dport: 873, priority: low}, {name: bedtime, rate: 2mbit, src-mac: `+devices+`}]}`,
		`{target: eth0, ingress: true, rate: 45mbit, share-by: dst, rules: [{name: work, dst: 192.168.1.10, min-rate: 12mbit},
		  {name: tv, dst: 192.168.1.20, rate: 15mbit}, {name: bedtime, rate: 5mbit, dst-mac: `+devices+`}]}`))
	nettb.Must(words("usage eth0 --set 1TB")...)
	nettb.Must(words("set eth0 --rate 8mbit --ingress-rate 40mbit --overhead docsis --for 1h")...)
	runLiveShell(t, nettb, "--rate 1mbit --interface eth0")
	shown := onTerminal(t, nettb, 80, "", "status").Stdout
	assertFitsAScreen(t, shown+"\n") // the prompt takes a line
	assert.Regexp(t, `(?s)^Under nettb run.*Quota used up.*calls.*backup.*bedtime.*undone.*work.*tv.*bedtime.*undone`, shown)
	assert.Contains(t, nettb.Must("status").Stdout, "fri-sat 23:00-08:00", "a pipe gets it all")
}

func TestANoteOfSeveralLimitsIsSaidOnce(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	for _, name := range []string{"eth0", "lo"} {
		nettb.Must("set", name, "--ingress", "--rule", "marked", "--mark", "1")
	}
	shown := nettb.Must("status").Stdout
	assert.Equal(t, 1, strings.Count(shown, "lack its marks"), shown)
	assert.Contains(t, shown, "Note on each limit: rule marked")
}

func TestHelpOfSetStartsWithOneScreen(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	first, rest, _ := strings.Cut(onTerminal(t, nettb, 80, "", "set", "--help").Stdout, "\nRules:")
	assertFitsAScreen(t, first)
	assert.Contains(t, first, "--for TIME")
	assert.Regexp(t, `(?s)More matchers.*--dscp.*Quotas.*--state-dir`, rest)
}

func TestSlipsGetASuggestion(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	for line, want := range map[string]string{
		"set eth0 --down 5mbit": "--ingress", "run --download 5mbit true": "--ingress-rate?", "set eth0 --upload 1mbit": "--rate?",
		"set eth0 --port 80": "--dport or --sport?", "set eth0 --qouta 1GB/day": "--quota?", "set eth0 --bandwidth 1mbit": "--rate?",
		"limit eth0": "set?", "show": "status?", "list": "status?", "remove eth0": "clear?", "set eht0 --rate 1mbit": "eth0?",
	} {
		assertRefused(t, nettb.Run(words(line)...), 2, "did you mean "+want)
	}
	assert.NotContains(t, nettb.Run(words("set wlan7 --rate 1mbit")...).Stderr, "did you mean")
	laptop := newLaptop(t)
	require.NoError(t, laptop.Namespace.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "eth1"}}))
	assertRefused(t, laptop.Run("set", "eth"), 2, "did you mean eth0 or eth1?")
	assertRefused(t, laptop.Run("set", "defauld"), 2, "did you mean default?")
	laptop.Must("set", "wlan0")
	assertRefused(t, laptop.Run("status", "wlna0"), 1, "did you mean wlan0?")
	assert.Contains(t, laptop.Must("clear", "wlna0").Stdout, "did you mean wlan0?")
}

func TestAnErrorIsJSONUnderJSON(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	for line, want := range map[string]string{
		"set eth0 --rate 1mbps --json": "ambiguous", "set eth0 --down 1 --json": "unknown flag", "--json stats eth0": "has no limit",
	} {
		var message struct{ Error string }
		result := nettb.Run(words(line)...)
		require.NoError(t, json.Unmarshal([]byte(result.Stderr), &message), result.Stderr)
		assert.Contains(t, message.Error, want)
		assert.NotZero(t, result.Code)
	}
}
