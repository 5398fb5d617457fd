package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestSetDryRunChangesNothing(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	assert.Regexp(t, `^eth0 egress: would be created\n +rate +none -> 1mbit\n`, nettb.Must(words("set eth0 --rate 1mbit --for 1h --dry-run")...).Stdout)
	assert.Contains(t, nettb.Must(words("set eth0 --rate 1mbit --dry-run --json")...).Stdout, `"dry_run": true`)
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
	assert.Empty(t, labtest.Background(t, nettb.StateDir))
	assertRefused(t, nettb.Run(words("set eth0 --rate 1mbit --for 0s")...), 2, "too short")
	assertRefused(t, nettb.Run(words("set eth0 --rate 1mbit --for 10")...), 2, "write a time such as")
	for typed, want := range map[string]string{"5.5min": "5m", "1h30m30s": "1h30m", "1.1d": "26h2"} {
		assert.Contains(t, nettb.Must(words("set eth0 --rate 1mbit --dry-run --for "+typed)...).Stdout, "undone in "+want)
	}
}

// awaitNoBackground runs no nettb, which would itself undo what is due.
func awaitNoBackground(t *testing.T, nettb *labtest.Runner) {
	t.Helper()
	servetest.Await(t, "the background service to end", func() bool {
		time.Sleep(100 * time.Millisecond)
		return labtest.Background(t, nettb.StateDir) == nil
	})
}

func TestSetForUndoesItselfWithTheTerminalGone(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	assert.Contains(t, onTerminal(t, nettb, 80, "", words("set eth0 --rate 1kbit --for 1s")...).Stdout, "It is undone in")
	awaitNoBackground(t, nettb)
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
}

func TestSetForGoesBackToTheLastLimitThatStayed(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must("apply", "-f", configFile(t, "{target: eth0, mode: police, rate: 8mbit}"))
	before := nettb.Must("status", "--json").Stdout
	nettb.Must(words("set eth0 --rate 2mbit --for 1h")...)
	assert.Regexp(t, "It is undone in (59m|1h0m)", nettb.Must("status").Stdout)
	until := labtest.JSON[struct {
		Targets []struct {
			Until int64 `json:"until_unix_ms"`
		}
	}](nettb, "status").Targets[0].Until
	assert.WithinDuration(t, time.Now().Add(time.Hour), time.UnixMilli(until), time.Minute)

	nettb.Must(words("set eth0 --rate 1mbit --for 1s")...)
	awaitNoBackground(t, nettb)
	assert.JSONEq(t, before, nettb.Must("status", "--json").Stdout)
}

func TestALaterSetMakesALimitStay(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Must(words("set eth0 --mode police --rate 2mbit --for 1h")...)
	assert.Len(t, labtest.Background(t, nettb.StateDir), 1)
	assert.True(t, labtest.JSON[changeReport](nettb, "set", "eth0").Changed)
	awaitNoBackground(t, nettb)
	assert.EqualValues(t, 2e6, onlyStatus(t, nettb).Rate)
	assert.NotContains(t, nettb.Must("status").Stdout, "undone")
}

func TestOthersUndoAChangeWithNoBackgroundService(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	for _, other := range []string{"status", "serve"} {
		t.Run(other, func(t *testing.T) {
			t.Parallel()
			nettb, n := onPair(t)
			if other == "serve" {
				servetest.Serve(t, nettb, "--config", configFile(t))
			}
			before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
			nettb.Must(words("set eth0 --mode police --rate 2mbit --for 2s")...)
			labtest.SignalBackground(t, nettb.StateDir, syscall.SIGKILL)
			time.Sleep(2 * time.Second)
			if other == "status" {
				assert.Empty(t, limitsListed(t, nettb))
			}
			servetest.Await(t, "the limit to go", func() bool {
				_, err := os.Stat(filepath.Join(nettb.StateDir, "limits"))
				records, _ := filepath.Glob(filepath.Join(nettb.StateDir, "limits", "*.json"))
				return err == nil && records == nil
			})
			assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
		})
	}
}

func TestAsksBeforeChokingTheCallersSSH(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Env = []string{"SSH_CONNECTION=10.0.1.2 50000 10.0.1.1 22"}
	const question = "would hold your SSH connection to 1kbit"
	for _, step := range []struct {
		line, answer string
		code         int
	}{
		{"set eth0 --rate 1kbit", "\n", 1},
		{"set eth0 --ingress --rule ssh --dport 22 --flow-rate 1kbit", "n\n", 1},
		{"apply -f " + configFile(t, "{target: 'eth*', rate: 1kbit}"), "f\n", 1},
		{"set eth0 --mode police --rule ssh --proto tcp --sport 22 --exempt", "", 0},
		{"set eth0 --rate 1kbit", "", 0},
		{"clear eth0 --rule ssh", "n\n", 1},
		{"clear eth0 --rule ssh", "Y\n", 0},
		{"set eth0 --rate 2kbit", "", 0},
		{"set eth0 --rate 1kbit --yes", "", 0},
		{"set eth0 --rate 8mbit", "", 0},
		{"set eth0 --rate 1kbit", "f\n", 0},
	} {
		before := nettb.Must("status", "--json").Stdout
		result := onTerminal(t, nettb, 80, cmp.Or(step.answer, "n\n"), words(step.line)...)
		assert.Equal(t, step.answer != "", strings.Contains(result.Stdout, question), "%s\n%s", step.line, result.Stdout)
		assert.Equal(t, step.code, result.Code, step.line)
		assert.Equal(t, step.code == 1, before == nettb.Must("status", "--json").Stdout, step.line)
	}
	assert.Contains(t, nettb.Must("status").Stdout, "It is undone in")
	nettb.Must("clear", "eth0")
	nettb.Must(words("set eth0 --mode police --rate 1kbit")...) // with no terminal
	awaitNoBackground(t, nettb)
}

func TestAsksBeforeAGroupChokesTheCallersSSH(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Env = []string{"SSH_CONNECTION=10.0.1.2 50000 10.0.1.1 22"}
	for _, step := range [][2]string{
		{"set group:slow --rate 1kbit", ""},
		{"set eth0 --group slow", "group:slow egress would hold your SSH connection to 1kbit"},
		{"apply -f " + configFile(t, "{target: eth0, group: new}", "{target: 'group:new', rate: 2kbit}"), "connection to 2kbit"},
		{"set eth0 --group acme", ""},
		{"set group:acme --rate 8mbit", ""},
		{"set group:acme --ingress --rate 1kbit", ""},
		{"set group:acme --rate 1kbit", "connection to 1kbit"},
		{"set group:acme --quota 1GB/day", "once its quota is used up"},
		{"set eth0 --rule ssh --sport 22 --exempt", ""},
		{"set group:acme --rate 1kbit", ""},
		{"clear eth0 --rule ssh", "connection to 1kbit"},
	} {
		result := onTerminal(t, nettb, 200, "n\n", words(step[0])...)
		assert.Contains(t, result.Stdout, step[1], step[0])
		assert.Equal(t, step[1] == "", result.Code == 0, "%s\n%s", step[0], result.Stdout)
	}
}
