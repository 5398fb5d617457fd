// Package e2e tests the real nettb binary in network namespaces of its own.
package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// The JSON types are declared here again, so that a renamed field fails a test.

type count struct {
	Packets uint64 `json:"packets"`
	Bytes   uint64 `json:"bytes"`
}

type counters struct {
	Passed       count  `json:"passed"`
	Delayed      count  `json:"delayed"`
	Dropped      count  `json:"dropped"`
	WouldDrop    count  `json:"would_drop"`
	WouldDelay   count  `json:"would_delay"`
	Marked       uint64 `json:"marked_packets"`
	QueueDelayNs int64  `json:"queue_delay_ns"`
}

type ruleStats struct {
	Name string `json:"name"`
	counters
}

type targetStats struct {
	Target    string `json:"target"`
	Direction string `json:"direction"`
	counters
	DroppedLater count `json:"dropped_later"`
	FlowTable    struct {
		Used    uint64 `json:"used_flows"`
		Size    uint64 `json:"max_flows"`
		Evicted uint64 `json:"evicted_flows"`
	} `json:"flow_table"`
	Rules []ruleStats `json:"rules"`
}

type statsReport struct {
	Targets []targetStats `json:"targets"`
}

type buckets struct {
	Rate      uint64 `json:"rate_bits_per_second"`
	Burst     uint64 `json:"burst_bytes"`
	Queue     uint64 `json:"queue_bytes"`
	Mode      string `json:"mode"`
	FlowRate  uint64 `json:"flow_rate_bits_per_second"`
	FlowBurst uint64 `json:"flow_burst_bytes"`
	FlowMode  string `json:"flow_mode"`
}

type ruleStatus struct {
	Name   string `json:"name"`
	State  string `json:"state"`
	Reason string `json:"reason"`
	Exempt bool   `json:"exempt"`
	buckets
}

type targetStatus struct {
	Target    string `json:"target"`
	Direction string `json:"direction"`
	Source    string `json:"source"`
	File      string `json:"file"`
	Attach    string `json:"attach"`
	Memory    int    `json:"memory_bytes"`
	State     string `json:"state"`
	Reason    string `json:"reason"`
	Qdisc     string `json:"qdisc"`
	Outdated  bool   `json:"outdated"`
	buckets
	Rules []ruleStatus `json:"rules"`
}

type statusReport struct {
	Targets []targetStatus `json:"targets"`
	Drift   []change       `json:"drift"`
}

type difference struct {
	Rule   string `json:"rule"`
	Key    string `json:"key"`
	Before string `json:"before"`
	After  string `json:"after"`
}

type change struct {
	Target      string       `json:"target"`
	Direction   string       `json:"direction"`
	Action      string       `json:"action"`
	Differences []difference `json:"differences"`
}

type changeReport struct {
	Changed bool     `json:"changed"`
	Changes []change `json:"changes"`
}

// onlyStatus returns the status of the one limit that the arguments select, broken or not.
func onlyStatus(t *testing.T, nettb *labtest.Runner, args ...string) targetStatus {
	t.Helper()
	report := labtest.Decode[statusReport](t, nettb.Run(append([]string{"status", "--json"}, args...)...))
	require.Len(t, report.Targets, 1)
	return report.Targets[0]
}

// onlyStats returns the counters of the one limit that the arguments select.
func onlyStats(t *testing.T, nettb *labtest.Runner, args ...string) targetStats {
	t.Helper()
	report := labtest.JSON[statsReport](nettb, append([]string{"stats"}, args...)...)
	require.Len(t, report.Targets, 1)
	return report.Targets[0]
}

// assertRefused checks for an exit status, no data, and one line of error, as text or JSON, that holds each phrase.
func assertRefused(t *testing.T, result labtest.Result, code int, phrases ...string) {
	t.Helper()
	assert.Equal(t, code, result.Code, result.Stderr)
	assert.Empty(t, result.Stdout)
	assert.Regexp(t, `^(nettb: [^\n]+|\{"error":"[^\n]+"\})\n$`, result.Stderr)
	for _, phrase := range phrases {
		assert.Contains(t, result.Stderr, phrase)
	}
}

// configFile saves a config file with these entries, each in YAML's flow style.
func configFile(t *testing.T, entries ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "nettb.yaml")
	saveConfig(t, path, entries...)
	return path
}

// saveConfig puts the first entry on line 3, and one on each line after it.
func saveConfig(t *testing.T, path string, entries ...string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte("version: 1\nlimits: [\n"+strings.Join(entries, ",\n")+"\n]\n"), 0o644))
}

// onPair returns a runner at the sender of a new, silent pair.
func onPair(t *testing.T) (*labtest.Runner, *lab.Network) {
	t.Helper()
	network := labtest.Pair(t, labtest.Silent)
	return labtest.Nettb(t, network.Sender.Namespace), network
}

// words splits a command line that needs no quotes.
func words(line string) []string { return strings.Fields(line) }

// runWithInput runs nettb with text on its standard input.
func runWithInput(nettb *labtest.Runner, input string, args ...string) labtest.Result {
	cmd := nettb.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	return nettb.Exec(cmd)
}

// limitsListed returns what status lists, as "eth0 egress".
func limitsListed(t *testing.T, nettb *labtest.Runner) (names []string) {
	t.Helper()
	for _, limit := range labtest.Decode[statusReport](t, nettb.Run("status", "--json")).Targets {
		names = append(names, limit.Target+" "+limit.Direction)
	}
	return names
}

func ruleNames(limit targetStatus) (names []string) {
	for _, rule := range limit.Rules {
		names = append(names, rule.Name)
	}
	return names
}

// skipIfEmulated spares the slow guests a test that does not depend on the kernel's version.
func skipIfEmulated(t *testing.T) {
	t.Helper()
	if labtest.Emulated() {
		t.Skip("the same on every kernel")
	}
}
