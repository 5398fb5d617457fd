package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestSetPrintsOldAndNewAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	created := nettb.Must(words("set eth0 --rate 12MB/s --burst 500ms --mode police")...)
	assert.Contains(t, created.Stdout, "eth0 egress: created")
	assert.Regexp(t, `rate +none -> 96mbit`, created.Stdout)
	assert.Empty(t, created.Stderr)

	assert.JSONEq(t, `{"changed": true, "changes": [{"target": "eth0", "direction": "egress", "action": "update",
		"differences": [{"key": "rate", "before": "96mbit", "after": "8mbit"}]}]}`,
		nettb.Must(words("set eth0 --rate 8mbit --json")...).Stdout)
	assert.Equal(t, buckets{Rate: 8e6, Burst: 500_000, Mode: "police"}, onlyStatus(t, nettb).buckets, "a size in time follows the rate")
	assert.JSONEq(t, `{"changed": false, "changes": []}`, nettb.Must(words("set eth0 --rate 8mbit --json")...).Stdout)

	assert.Contains(t, nettb.Must(words("set eth0 --rate none")...).Stdout, "only counts")
	assert.Equal(t, "counting", onlyStatus(t, nettb).State)
}

func TestSetSaysWhichModeAndWhy(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	qdisc := map[bool]string{true: "fq", false: "htb"}[labtest.HasFQ(t)]
	assert.Contains(t, nettb.Must(words("set eth0 --rate 10mbit")...).Stdout, "shape ("+qdisc+")")
	assert.Equal(t, qdisc, onlyStatus(t, nettb).Qdisc)
	assert.Contains(t, nettb.Must(words("set eth0 --ingress --rate 10mbit")...).Stdout, "shape ("+qdisc+")")
	assert.Equal(t, []string{"eth0 egress", "eth0 ingress"}, limitsListed(t, nettb))
}

func TestSetListsHugeValuesExactly(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	for rate, bits := range map[string]uint64{"40gbit": 40e9, "400gbit": 400e9} {
		nettb.Must("set", "eth0", "--rate", rate, "--burst", "5GiB")
		limit := onlyStatus(t, nettb)
		assert.Equal(t, "enforced", limit.State)
		assert.Equal(t, []uint64{bits, 5 << 30}, []uint64{limit.Rate, limit.Burst})
		assert.Regexp(t, rate+` .* 5GiB`, nettb.Must("status").Stdout)
	}
}

func TestSetWarnsForAsLongAsItObserves(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	for _, line := range []string{"set eth0 --rate 1mbit --observe", "set eth0 --rate 2mbit", "set eth0 --rate 2mbit --json"} {
		assert.Contains(t, nettb.Must(words(line)...).Stderr, "warning: eth0 egress: observe is on", line)
	}
	assert.Equal(t, "observing", onlyStatus(t, nettb).State)
	assert.Empty(t, nettb.Must("set", "eth0", "--observe=false").Stderr)
	assert.Equal(t, "enforced", onlyStatus(t, nettb).State)
}

func TestSetOrdersAndEditsRules(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rule web --dport 80 --dport 443,8443 --rate 1mbit --mode police")...)
	nettb.Must(words("set eth0 --rule dns --dport 53")...)
	nettb.Must(words("set eth0 --rule lan --dst 10.0.0.0/8 --exempt --before dns")...)
	limit := onlyStatus(t, nettb)
	assert.Equal(t, []string{"web", "lan", "dns"}, ruleNames(limit))
	assert.Zero(t, limit.Rate, "the rate is the rule's")
	assert.Equal(t, "police", limit.Rules[0].Mode, "the mode is the whole target's")

	edited := labtest.JSON[changeReport](nettb, words("set eth0 --rule web --dport 8080")...)
	assert.Equal(t, []difference{{"web", "dport", "80,443,8443", "8080"}}, edited.Changes[0].Differences)
	moved := labtest.JSON[changeReport](nettb, words("set eth0 --rule web --before dns")...)
	assert.Equal(t, []difference{{"", "rule-order", "web,lan,dns", "lan,web,dns"}}, moved.Changes[0].Differences)
	assert.Contains(t, nettb.Must(words("set eth0 --rule late --dport 53 --proto udp")...).Stderr, "rule late", "dns hides it")
}

func TestSetRefusesBadInputAndChangesNothing(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	nettb.Must(words("set eth0 --rate 5mbit")...)
	status, traces := nettb.Must("status", "--json"), labtest.Snapshot(t, network.Sender, nettb.StateDir)
	for line, phrase := range map[string]string{
		"eth0 --rate 30mbps":                           "--rate 30mbps is ambiguous: write 30mbit (bits) or 30MB/s (bytes)",
		"eth0 --flow-rate 100":                         "--flow-rate 100 has no unit",
		"eth0 --rate 2tbit":                            "--rate 2tbit is out of range",
		"eth0 --rate=":                                 `--rate "" is empty`,
		"eth0 --rate 1mbit --rate 2mbit":               "--rate is given twice",
		"eth0 --burst 10p":                             "--burst 10p counts packets",
		"eth0 --mode police --queue 1s":                "--queue 1s has no effect in mode police",
		"eth0 --mode leaky --flow-rate 1mbit":          "may not nest",
		"eth0 --rule typo --exempt":                    "--rule typo has no matcher",
		"eth0 --rule= --rate 1mbit":                    `--rule "" is not allowed`,
		"eth0 --dport 80 --rate 1mbit":                 "--dport belongs to a rule",
		"eth0 --before a":                              "--before places a rule",
		"eth0 --rule a --dport 1 --before b":           "--before b names no other rule",
		"eth0 --rule a --dport 1 --exempt --rate 1pps": "--rate 1pps has no effect on an exempt rule",
		"eth0 --ingress --egress":                      "give one of them",
		"eth0 --observe false":                         "--observe=false",
		"eth0 1mbit":                                   "one argument too many",
		"eth0 --speed 1mbit":                           "unknown flag: --speed",
		"--rate 1mbit":                                 "name a TARGET",
		"eth9 --rate 1mbit":                            "interface eth9 does not exist",
		"vm:a --rate 1mbit":                            "is not a target",
	} {
		t.Run(line, func(t *testing.T) { assertRefused(t, nettb.Run(words("set "+line)...), 2, phrase) })
	}
	assert.Equal(t, status, nettb.Must("status", "--json"))
	assert.Equal(t, traces, labtest.Snapshot(t, network.Sender, nettb.StateDir))
}
