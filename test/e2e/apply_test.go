package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestApplyChangesOnceAndOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	file := configFile(t, "{target: eth0, rate: 10mbit, rules: [{name: lan, dst: 10.0.0.0/8, exempt: true}]}")
	assert.Contains(t, nettb.Must("apply", "-f", file, "--dry-run").Stdout, "eth0 egress: would be created")
	planned := labtest.JSON[changeReport](nettb, "apply", "-f", file, "--dry-run")
	assert.Empty(t, limitsListed(t, nettb))

	assert.Equal(t, changeReport{true, []change{{"eth0", "egress", "create", []difference{
		{Key: "rate", After: "10mbit"}, {Rule: "lan", After: "dst 10.0.0.0/8, exempt"},
	}}}}, planned)
	assert.Equal(t, planned, labtest.JSON[changeReport](nettb, "apply", "-f", file))
	assert.Equal(t, "nothing to change\n", nettb.Must("apply", "-f", file).Stdout)
}

func TestApplyNamesTheLineAndChangesNothing(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	require.Zero(t, nettb.Exec(exec.Command("tc", words("qdisc add dev lo root pfifo")...)).Code)
	for _, bad := range []struct {
		entry, phrase string
		code          int
	}{
		{"{target: lo, rate: 30mbps}", "30mbit (bits)", 2},
		{"{target: lo, rte: 1mbit}", "did you mean rate?", 2},
		{"{target: eth9}", "optional: true", 2},
		{"{target: lo, rate: 1mbit, mode: shape}", "cannot shape", 1},
	} {
		file := configFile(t, "{target: eth0, rate: 1mbit}", bad.entry)
		assertRefused(t, nettb.Run("apply", "-f", file), bad.code, file+":4: ", bad.phrase)
	}
	assertRefused(t, nettb.Run("apply", "-f", filepath.Join(t.TempDir(), "absent.yaml")), 2, "absent.yaml")
	assertRefused(t, nettb.Run("apply", "nettb.yaml"), 2, "-f FILE")
	assert.Empty(t, limitsListed(t, nettb))
}

func TestPruneTouchesOnlyTheSameFile(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	file := configFile(t, "{target: eth0}", "{target: eth0, ingress: true}")
	nettb.Must("apply", "-f", file)
	nettb.Must("apply", "-f", configFile(t, "{target: lo}"))
	nettb.Must("set", "lo", "--ingress")

	saveConfig(t, file, "{target: eth0}")
	assert.False(t, labtest.JSON[changeReport](nettb, "apply", "-f", file).Changed)
	assert.Equal(t, "eth0 ingress: removed\n", nettb.Must("apply", "-f", file, "--prune").Stdout)
	assert.Equal(t, []string{"eth0 egress", "lo egress", "lo ingress"}, limitsListed(t, nettb))
}

func TestASetOverAFileIsDriftUntilTheNextApply(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	file := configFile(t, "{target: eth0, rate: 1mbit}")
	nettb.Must("apply", "-f", file)
	assert.Contains(t, nettb.Must("status", "-f", file, "--json").Stdout, `"drift": []`)

	assert.Contains(t, nettb.Must(words("set eth0 --rate 2mbit")...).Stderr, "comes from file "+file)
	drifted := nettb.Run("status", "-f", file, "--json")
	assert.Equal(t, 1, drifted.Code)
	report := labtest.Decode[statusReport](t, drifted)
	assert.Equal(t, []change{{"eth0", "egress", "update", []difference{{"", "rate", "2mbit", "1mbit"}}}}, report.Drift)
	assert.Equal(t, "set", report.Targets[0].Source)

	nettb.Must("apply", "-f", file)
	assert.Equal(t, "file", onlyStatus(t, nettb).Source)
	assert.Contains(t, nettb.Must("status", "-f", file).Stdout, "the limits match")

	saveConfig(t, file, "{target: eth9}")
	drifted = nettb.Run("status", "-f", file)
	assert.Equal(t, 1, drifted.Code)
	assert.Regexp(t, `eth9 egress: would be created .*\neth0 egress: would be removed`, drifted.Stdout)
}

func TestAnExactNameBeatsAPattern(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	require.NoError(t, network.Sender.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth1"}, PeerName: "peer"}))
	nettb.Must("apply", "-f", configFile(t, `{target: "eth*", rate: 1mbit}`, "{target: eth0, rate: 2mbit}"))
	assert.EqualValues(t, 1e6, onlyStatus(t, nettb, "eth1").Rate)
	assert.EqualValues(t, 2e6, onlyStatus(t, nettb, "eth0").Rate)
}

func TestApplyingAnExportChangesNothing(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("apply", "-f", configFile(t,
		`{target: "eth*", rate: 1mbit, burst: 64k}`, `{target: "wg*", rate: 1mbit}`, "{target: tun0, optional: true}"))
	nettb.Must(words("set eth0 --ingress --flow-rate 200pps --per src/24,64 --observe")...)
	nettb.Must(words("set eth0 --rule 007 --dst ::1 --dport 80 --mark 1/3 --rate 1.5kbit")...)
	before := nettb.Must("status", "--json")

	for _, export := range []labtest.Result{nettb.Must("export"), nettb.Must("export", "--json")} {
		applied := runWithInput(nettb, export.Stdout, words("apply -f - --prune --json")...)
		assert.JSONEq(t, `{"changed": false, "changes": []}`, applied.Stdout, applied.Stderr)
		assert.Equal(t, before, nettb.Must("status", "--json"))
	}
	saved := nettb.Must("export").Stdout
	nettb.Must("clear", "--all")
	assert.Zero(t, runWithInput(nettb, saved, "apply", "-f", "-").Code)
	assert.Equal(t, saved, nettb.Must("export").Stdout)
}

func TestAnExportAppliesAfterAnInterfaceIsDeleted(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	doomed := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth1"}, PeerName: "peer"}
	require.NoError(t, network.Sender.Netlink.LinkAdd(doomed))
	nettb.Must(words("set eth0 --rate 1mbit")...)
	nettb.Must(words("set eth1 --rate 2mbit")...)
	require.NoError(t, network.Sender.Netlink.LinkDel(doomed))

	saved := nettb.Must("export").Stdout
	assert.Equal(t, 1, strings.Count(saved, "optional: true"), saved)
	applied := runWithInput(nettb, saved, "apply", "-f", "-")
	require.Zero(t, applied.Code, applied.Stderr)
	assert.Equal(t, "enforced", onlyStatus(t, nettb, "eth0").State)
	assert.Equal(t, "pending", onlyStatus(t, nettb, "eth1").State)
	assert.Equal(t, saved, nettb.Must("export").Stdout)
}

func TestApplyIsBriefAboutManyRules(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	var rules []string
	for i := range 1000 {
		rules = append(rules, fmt.Sprintf("{name: r%d, dport: %d, rate: 1mbit, burst: 1kB}", i, i+1))
	}
	file := configFile(t, "{target: eth0, ingress: true, mode: police, rules: ["+strings.Join(rules, ",")+"]}")
	result := nettb.Must("apply", "-f", file, "--dry-run")
	assert.Less(t, strings.Count(result.Stdout+result.Stderr, "\n"), 50)
	assert.Contains(t, result.Stdout, "981 more differences")
	assert.Contains(t, result.Stderr, "980 more warnings")
	assert.Len(t, labtest.JSON[changeReport](nettb, "apply", "-f", file, "--dry-run").Changes[0].Differences, 1001)
}
