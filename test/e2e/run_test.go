package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const runRate = 1e6

// limitedRun is a transfer under `nettb run`.
type limitedRun struct {
	*lab.Script
	started  time.Time
	end      func()
	messages *strings.Builder
}

// startRun limits a transfer to runRate. Any outer words come between `run` and the flag.
func startRun(t *testing.T, nettb *labtest.Runner, n *lab.Network, flag string, outer ...string) limitedRun {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	script, err := lab.TCP{}.NewScript(ctx, n.Receiver, flag == "--ingress-rate")
	require.NoError(t, err)
	cmd := nettb.Command(slices.Concat([]string{"run"}, outer, []string{flag, "1mbit", "--"}, script.Args)...)
	var messages strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Cancel = script, &messages, nil
	run := limitedRun{script, time.Now(), sync.OnceFunc(func() {
		stop()
		assert.NoError(t, cmd.Wait(), "%s", &messages)
	}), &messages}
	require.NoError(t, n.Sender.Start(cmd))
	t.Cleanup(run.end)
	servetest.Await(t, "the first byte", func() bool { return script.Total() > 0 })
	return run
}

// assertHeld checks all that has passed since the first packet. A policer's burst is 500 ms.
func (r limitedRun) assertHeld(t *testing.T) {
	t.Helper()
	labtest.AwaitFloor(t, runRate, r.Meter)
	assert.LessOrEqual(t, float64(r.Total()), runRate/8*(time.Since(r.started).Seconds()+0.5)+64<<10)
}

// assertFree sends each way what the limit of a run would need 20 seconds for.
func assertFree(t *testing.T, n *lab.Network) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
	defer cancel()
	for _, from := range []*lab.End{n.Sender, n.Receiver} {
		flow, err := lab.TCP{Bytes: 20 * runRate / 8}.Start(ctx, from, from.Peer)
		require.NoError(t, err)
		require.NoError(t, flow.Wait())
	}
	assert.NoError(t, ctx.Err())
}

func TestRunHoldsOnlyItsCommands(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	var runs []limitedRun
	for _, flag := range []string{"--rate", "--ingress-rate", "--rate", "--ingress-rate"} {
		runs = append(runs, startRun(t, nettb, n, flag))
	}
	assertFree(t, n)
	assert.Empty(t, limitsListed(t, nettb))
	for _, run := range runs {
		run.assertHeld(t)
		run.end()
		assert.Empty(t, run.messages.String(), "each is shaped")
	}
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
}

func TestRunsComeAndGoBesideOneThatLasts(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	lasting := startRun(t, nettb, n, "--rate")
	alone := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	killed, _, _ := startShell(t, nettb, "--rate 2mbit", "READY; exec sleep 600")
	require.NoError(t, killed.Process.Kill())
	_ = killed.Wait()
	nettb.Must(words("run --rate 3mbit --ingress-rate 3mbit true")...)
	after := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	assert.Len(t, after.Files, len(alone.Files))
	after.Files = alone.Files // their names count the changes
	assert.Equal(t, alone, after)
	lasting.assertHeld(t)
}

func TestARunInsideAnotherKeepsToBoth(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	inner := startRun(t, nettb, n, "--rate", "--rate", "1gbit", labtest.Binary(t, "nettb"), "run")
	inner.assertHeld(t)
}

func TestRunLeavesOtherLimitsAlone(t *testing.T) {
	t.Parallel()
	for direction, flag := range map[string]string{"--egress": "--rate", "--ingress": "--ingress-rate"} {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			nettb, n := onPair(t)
			before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
			assertShapes := func() {
				t.Helper()
				limit := onlyStatus(t, nettb)
				assert.Equal(t, []string{"enforced", "shape"}, []string{limit.State, limit.Mode}, limit.Reason)
				assert.NotContains(t, nettb.Must("status", "--json").Stdout, "runs first")
			}
			earlier := startRun(t, nettb, n, flag)
			nettb.Must("set", "eth0", direction, "--rate", "100mbit", "--mode", "shape")
			later := startRun(t, nettb, n, flag)
			assertShapes()
			for _, run := range []limitedRun{earlier, later} {
				run.assertHeld(t)
				run.end()
			}
			assertShapes()
			nettb.Must("clear", "eth0")
			assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
		})
	}
}

// startShell runs a script under nettb, and waits for it to print its cgroup.
func startShell(t *testing.T, nettb *labtest.Runner, flags, script string) (cmd *exec.Cmd, output *bufio.Scanner, cgroupDir string) {
	t.Helper()
	cmd = nettb.Command(append(words("run "+flags), "sh", "-c", strings.Replace(script, "READY", "sed -n s/^0:://p /proc/self/cgroup", 1))...)
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, nettb.Namespace.Start(cmd))
	output = bufio.NewScanner(pipe)
	require.True(t, output.Scan())
	root, err := cgroup.Root()
	require.NoError(t, err)
	cgroupDir = filepath.Join(root, output.Text())
	require.DirExists(t, cgroupDir)
	return cmd, output, cgroupDir
}

func TestRunPassesOnSignalsAndTheExitStatus(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	assert.Equal(t, labtest.Result{Stdout: "in\n", Stderr: "--rate\n", Code: 7},
		runWithInput(nettb, "in\n", "run", "--rate", "1mbit", "sh", "-c", `cat; echo "$0" >&2; exit 7`, "--rate"))

	// The sleep outlives its shell, and keeps the cgroup in place until it ends.
	cmd, output, cgroupDir := startShell(t, nettb, "--rate 1mbit", `trap 'echo usr1' USR1; sleep 60 >/dev/null & echo $! >`+nettb.StateDir+`/pid; READY; wait; wait`)
	require.NoError(t, cmd.Process.Signal(syscall.SIGUSR1))
	require.True(t, output.Scan())
	assert.Equal(t, "usr1", output.Text())
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	assert.EqualError(t, cmd.Wait(), "signal: terminated")
	assert.DirExists(t, cgroupDir)
	pid, err := os.ReadFile(nettb.StateDir + "/pid")
	require.NoError(t, err)
	assert.NoError(t, exec.Command("sh", "-c", "kill "+string(pid)).Run(), "a process that outlives the command goes on")
	awaitNoRun(t, nettb)
	assert.NoDirExists(t, cgroupDir)
}

func TestRunGivesTheCommandTheTerminal(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	screen, terminal, err := pty.Open()
	require.NoError(t, err)
	defer screen.Close()
	cmd := nettb.Command("run", "--rate", "1mbit", "--", "sh", "-c",
		`trap 'n=$((n+1))' INT; read -r word </dev/tty; echo "got $word"; until [ "$n" ]; do sleep 0.1; done; sleep 0.3; exit $n`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, nettb.Namespace.Start(cmd))
	require.NoError(t, terminal.Close())
	_, err = screen.WriteString("hello\n")
	require.NoError(t, err)
	for lines := bufio.NewScanner(screen); lines.Text() != "got hello"; {
		require.True(t, lines.Scan())
	}
	_, err = screen.WriteString("\x03")
	require.NoError(t, err)
	assert.EqualError(t, cmd.Wait(), "exit status 1", "Ctrl-C arrives once")
}

func TestRunUnderSudoRunsAsTheCaller(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	nettb.Env = []string{"SUDO_UID=65534", "SUDO_GID=65534", "SUDO_USER=nobody", "USER=root"}
	shown := nettb.Must("run", "--rate", "1mbit", "--", "sh", "-c", `echo $(id -u) $(id -G) $USER $(grep CapEff /proc/self/status)`).Stdout
	assert.Equal(t, "65534 65534 nobody CapEff: 0000000000000000\n", shown)
	nettb.Env = []string{"SUDO_UID=x"}
	assertRefused(t, nettb.Run(words("run --rate 1mbit true")...), 1, "SUDO_UID")
}

func TestTheNextCommandSweepsUpAfterAKilledRun(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	cmd, output, cgroupDir := startShell(t, nettb, "--rate 1mbit --ingress-rate 1mbit", "READY; exec sleep 600")
	nettb.Must("status")
	assert.NotEqual(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir), "a run that lives is left alone")
	require.NoError(t, cmd.Process.Kill())
	assert.False(t, output.Scan(), "the command is killed too")
	_ = cmd.Wait()
	nettb.Must("status")
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
	assert.NoDirExists(t, cgroupDir)
}

func TestRunRefusesBadInput(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
	for line, phrase := range map[string]string{
		"run --rate 1mbit": "name a COMMAND", "run true --rate 1mbit": "give --rate", "run --ingress-rate 1mbps true": "--ingress-rate 1mbps",
		"run --rate= --ingress-rate 1mbit true":  "is not a rate",
		"run --rate 1mbit --interface eth9 true": "eth9 does not exist", "run --rate 1mbit --interface container:web true": "namespace",
	} {
		assertRefused(t, nettb.Run(words(line)...), 2, phrase)
	}
	assertRefused(t, nettb.Run(words("run --rate 1mbit no-such-command")...), 127, "no-such-command")
	assertRefused(t, nettb.Run(words("run --rate 1mbit /dev/null")...), 126, "permission denied")
	nettb.In(labtest.Namespace(t)).Must(words("run --rate 1mbit true")...)
	assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
}
