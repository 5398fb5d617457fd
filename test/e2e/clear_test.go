package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestClearTakesOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	before := labtest.Snapshot(t, network.Sender, nettb.StateDir)
	nettb.Must("apply", "-f", configFile(t,
		"{target: eth0, rate: 1mbit, rules: [{name: a, dport: 1}, {name: b, dport: 2}]}",
		"{target: eth0, ingress: true, rules: [{name: a, dport: 1}]}", "{target: lo}"))

	assert.Len(t, labtest.JSON[changeReport](nettb, words("clear eth0 --rule a")...).Changes, 2, "one for each direction")
	removed := labtest.JSON[changeReport](nettb, words("clear eth0 --ingress")...)
	assert.Equal(t, []change{{"eth0", "ingress", "remove", []difference{}}}, removed.Changes)
	assert.Equal(t, []string{"b"}, ruleNames(onlyStatus(t, nettb, "eth0")))

	assert.Equal(t, "eth0 egress: removed\n", nettb.Must("clear", "eth0").Stdout)
	assert.Equal(t, []string{"lo egress"}, limitsListed(t, nettb))
	nettb.Must("clear", "--all")
	assert.Equal(t, before, labtest.Snapshot(t, network.Sender, nettb.StateDir))
}

func TestClearingNothingIsHarmless(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	for _, line := range []string{"eth0", "eth9", "eth0 --rule a", "--all"} {
		assert.JSONEq(t, `{"changed": false, "changes": []}`, nettb.Must(words("clear --json "+line)...).Stdout, line)
	}
	assert.Empty(t, limitsListed(t, nettb))
}

func TestClearRefusesAnUnclearRequest(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("set", "eth0")
	for _, line := range []string{"", "eth0 --all", "--all --rule a", "eth0 lo", "eth0 --ingress --egress"} {
		assertRefused(t, nettb.Run(words("clear "+line)...), 2)
	}
	nettb.Must("clear", "eth0", "--rule=")
	assert.Equal(t, []string{"eth0 egress"}, limitsListed(t, nettb))
}

func TestClearAllSparesPodsUnlessForced(t *testing.T) {
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("apply", "-f", configFile(t, "{target: eth0}", `{target: "pod:shop/web", optional: true, rate: 1mbit}`))
	assert.Contains(t, nettb.Must("clear", "--all").Stderr, "--force")
	assert.Equal(t, []string{"pod:shop/web egress"}, limitsListed(t, nettb))
	nettb.Must("clear", "--all", "--force")
	assert.Empty(t, limitsListed(t, nettb))
}

func TestDamagedStateIsReportedAndCleared(t *testing.T) {
	t.Parallel()
	nettb, network := onPair(t)
	before := labtest.Snapshot(t, network.Sender, nettb.StateDir)
	nettb.Must(words("set eth0 --rate 1mbit")...)
	records, err := filepath.Glob(filepath.Join(nettb.StateDir, "limits", "*.json"))
	require.NoError(t, err)
	require.Len(t, records, 1)
	require.NoError(t, os.WriteFile(records[0], []byte("{\x1b[2J"), 0o600))

	assert.Equal(t, "broken", onlyStatus(t, nettb).State)
	for _, command := range []string{"status", "export", "upgrade"} {
		result := nettb.Run(command)
		assert.Equal(t, 1, result.Code, command)
		assert.Contains(t, result.Stdout+result.Stderr, "clear it", command)
	}
	assert.Regexp(t, `warning +limits +1 of 1 limit broken`, nettb.Must("doctor").Stdout)
	assert.True(t, labtest.JSON[changeReport](nettb, "clear", "--all").Changed)
	assert.Equal(t, before, labtest.Snapshot(t, network.Sender, nettb.StateDir))
}
