package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestExportWritesWhatStays(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rate 10mbit")...)
	stays := nettb.Must("export").Stdout
	nettb.Must(words("set eth0 --rate 8kbit --for 5m")...)
	nettb.Must(words("set eth0 --ingress --rate 8kbit --for 5m")...)
	export := nettb.Must("export")
	assert.Equal(t, stays, export.Stdout)
	assert.Contains(t, export.Stderr, "eth0 ingress is on trial")
	nettb.Must("clear", "eth0")
}

func TestATrialOutlastsAChangeToAQuotaOfBothDirections(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 10mbit --quota 1GB/day --quota-both")...)
	nettb.Must(words("set eth0 --rate 1kbit --for 2s")...)
	nettb.Must(words("set eth0 --ingress --quota 2GB/day")...)
	servetest.AwaitLimits(t, nettb, "eth0 egress set enforced 10mbit", "eth0 ingress set enforced 0mbit")
	assert.NotContains(t, nettb.Must("export").Stdout, "1GB/day")
}

func TestSetSaysThatATrialNowStays(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --rule kids --dst 10.0.1.0/24 --rate 1mbit --for 9h")...)
	assert.Contains(t, nettb.Must(words("set eth0 --rate 50mbit --dry-run")...).Stderr, "its trial would stay")
	nettb.Must(words("set eth0 --rule a --dport 1 --exempt --for 9h")...)
	assert.Contains(t, nettb.Must(words("clear eth0 --rule a")...).Stdout, "It is undone in")
	assert.Regexp(t, `its trial now stays, .* keep the timer, give .set. --for (8h59m|9h0m)`, nettb.Must(words("set eth0 --rate 50mbit")...).Stderr)
	assert.NotContains(t, nettb.Must(words("set eth0 --rate 60mbit")...).Stderr, "trial")
}

func TestATrialPutsTheSubscribersBackWithoutTheirFile(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	const header = "name,addresses,down\n"
	for name, tried := range map[string]string{"no file": "none", "another file": "other.csv", "the same file, edited": "plans.csv"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nettb, _ := onPair(t)
			dir := t.TempDir()
			save := func(name, rows string) {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(header+rows), 0o644))
			}
			follow := func(line string) { nettb.Follow(labtest.Step{Line: "nettb " + line}, dir) }
			save("plans.csv", "ann,10.0.1.2,8mbit\nbob,10.0.1.3,4mbit\n")
			follow("set eth0 --subscribers plans.csv")
			follow("subscribers set eth0 cat --addresses 10.0.1.4 --down 2mbit")
			before := nettb.Must("subscribers", "list", "eth0", "--json").Stdout

			save("plans.csv", "ann,10.0.1.3,1kbit\ndan,10.0.1.2,1mbit\n")
			save("other.csv", "ann,10.0.1.2,1kbit\n")
			follow("set eth0 --for 2s --subscribers " + tried)
			save("plans.csv", "ann,10.0.1.2,fast\n")
			servetest.Await(t, "the plans to come back", func() bool { return nettb.Run("subscribers", "list", "eth0", "--json").Stdout == before })
			assert.Equal(t, "enforced", onlyStatus(t, nettb).State)
		})
	}
}

func TestAnUndoThatFailsBreaksTheLimit(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	nettb.Must(words("set eth0 --mode shape --rate 10mbit")...)
	nettb.Must(words("set eth0 --mode police --rate 1mbit --for 3s")...)
	blockShaping(t, n.Sender)
	servetest.Await(t, "status to fail", func() bool { return nettb.Run("status").Code == 1 })
	assert.Regexp(t, "its trial ended .* ago, and cannot be undone: .*root qdisc", onlyStatus(t, nettb).Reason)

	require.Zero(t, nettb.Exec(exec.Command("tc", words("qdisc del dev eth0 root")...)).Code)
	servetest.AwaitLimits(t, nettb, "eth0 egress set enforced 10mbit")
}
