package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// A liveShell is a bash that takes its commands one at a time, so that a test can change the world between them.
type liveShell struct {
	t        *testing.T
	cmd      *exec.Cmd
	input    io.WriteCloser
	output   *bufio.Scanner
	messages strings.Builder
}

func startLiveShell(t *testing.T, ns *lab.Namespace, cmd *exec.Cmd) *liveShell {
	t.Helper()
	s := &liveShell{t: t, cmd: cmd}
	cmd.Stderr, cmd.SysProcAttr = &s.messages, &syscall.SysProcAttr{Setpgid: true}
	if cmd.Cancel != nil {
		cmd.Cancel = func() error { return os.ErrProcessDone }
	}
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	s.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, ns.Start(cmd))
	s.output = bufio.NewScanner(output)
	t.Cleanup(func() { s.end() })
	s.ask("echo")
	return s
}

func runLiveShell(t *testing.T, nettb *labtest.Runner, flags string) *liveShell {
	t.Helper()
	return startLiveShell(t, nettb.Namespace, nettb.Command(words("run "+flags+" bash")...))
}

// ask runs a command that prints one line.
func (s *liveShell) ask(command string) string {
	s.t.Helper()
	_, err := fmt.Fprintln(s.input, command)
	require.NoError(s.t, err)
	require.True(s.t, s.output.Scan())
	return s.output.Text()
}

// end also ends the shell's background jobs, and returns what was printed on stderr.
func (s *liveShell) end() string {
	if s.cmd.ProcessState == nil {
		_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGTERM)
		_ = s.cmd.Wait()
	}
	return s.messages.String()
}

// transfer starts a transfer in the background, from a subshell that first runs the prelude.
func (s *liveShell) transfer(far *lab.End, isDownload bool, prelude string) limitedRun {
	s.t.Helper()
	ctx, stop := context.WithCancel(s.t.Context())
	script, err := lab.TCP{}.NewScript(ctx, far, isDownload)
	require.NoError(s.t, err)
	pipe := filepath.Join(s.t.TempDir(), "pipe")
	require.NoError(s.t, syscall.Mkfifo(pipe, 0o600))
	received, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(s.t, err)
	context.AfterFunc(ctx, func() { _ = received.Close() })
	go func() { _, _ = io.Copy(script, received) }()
	run := limitedRun{Script: script, started: time.Now(), end: stop}
	// Started from a subshell that ends at once, the job is an orphan.
	s.ask(fmt.Sprintf("( (%s\n%s) >%s 2>/dev/null & ); echo", prelude, script.Args[2], pipe))
	servetest.Await(s.t, "the first byte", func() bool { return script.Total() > 0 })
	return run
}

func (s *liveShell) assertHeld(far *lab.End, isDownload bool) {
	s.t.Helper()
	run := s.transfer(far, isDownload, "")
	run.assertHeld(s.t)
	run.end()
}

func (s *liveShell) assertFree(far *lab.End, prelude string) {
	s.t.Helper()
	run := s.transfer(far, false, prelude)
	defer run.end()
	servetest.Await(s.t, "a minute's worth of the rate", func() bool { return run.Total() > 60*runRate/8 })
	assert.Less(s.t, time.Since(run.started), 30*time.Second)
}

func ipBatch(t *testing.T, ns *lab.Namespace, lines ...string) {
	t.Helper()
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	output, err := ns.Output(cmd)
	require.NoError(t, err, "%s", output)
}

// connectLAN gives the namespace an interface with no default route.
func connectLAN(t *testing.T, ns *lab.Namespace, name string, subnet byte) (near, far *lab.End) {
	t.Helper()
	near, far, err := lab.Connect(ns, name, labtest.Namespace(t), "eth0", subnet, lab.Options{})
	require.NoError(t, err)
	return near, far
}

const bothRates = "--rate 1mbit --ingress-rate 1mbit"

func TestRunHoldsOnEveryInterfaceThroughout(t *testing.T) {
	t.Parallel()
	for name, isDownload := range map[string]bool{"upload": false, "download": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nettb, n := onPair(t)
			near, far := connectLAN(t, nettb.Namespace, "lan0", 7)
			before := labtest.Snapshot(t, n.Sender, nettb.StateDir)
			shell := runLiveShell(t, nettb, bothRates)
			shell.assertHeld(far, isDownload)

			// It comes back with the same index, as when it has been in another namespace.
			ipBatch(t, far.Namespace, "link del eth0")
			ipBatch(t, near.Namespace, fmt.Sprintf("link add lan0 index %d up type veth peer name eth0 netns %s", near.Index, far.Path()), "addr add 10.0.7.1/24 dev lan0")
			ipBatch(t, far.Namespace, "link set eth0 up", "addr add 10.0.7.2/24 dev eth0")
			shell.assertHeld(far, isDownload)

			_, gateway := connectLAN(t, nettb.Namespace, "wan1", 8)
			ipBatch(t, gateway.Namespace, "addr add 198.18.0.1/32 dev eth0")
			ipBatch(t, nettb.Namespace, "route replace default via 10.0.8.2")
			shell.assertHeld(&lab.End{Namespace: gateway.Namespace, IPv4: netip.MustParseAddr("198.18.0.1")}, isDownload)

			assert.Empty(t, shell.end())
			assert.Equal(t, before, labtest.Snapshot(t, n.Sender, nettb.StateDir))
		})
	}
}

func TestRunLeavesLoopbackAndUnusedInterfacesAlone(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	var pods []string
	for i := range 200 {
		pods = append(pods, fmt.Sprintf("link add pod%d up type veth peer name inner%[1]d", i), fmt.Sprintf("route add 10.9.0.%d dev pod%[1]d", i))
	}
	ipBatch(t, nettb.Namespace, pods...)
	shell := runLiveShell(t, nettb, bothRates)
	shell.assertFree(n.Sender, "")
	limits, err := filepath.Glob(nettb.StateDir + "/limits/*.json")
	require.NoError(t, err)
	assert.Len(t, limits, 2, "one for each direction of eth0")
}

func TestRunHasItsWholeRateThroughATunnelAndABridge(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	n := labtest.Pair(t)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	ipBatch(t, nettb.Namespace, "link add br0 up type bridge", "addr del 10.0.1.1/24 dev eth0", "link set eth0 master br0",
		"addr add 10.0.1.1/24 dev br0", "route add default via 10.0.1.2")
	for host, end := range map[int]*lab.End{1: n.Sender, 2: n.Receiver} {
		ipBatch(t, end.Namespace, fmt.Sprintf("link add vx0 up type vxlan id 1 dstport 4789 remote %s", end.Peer.IPv4), fmt.Sprintf("addr add 10.0.9.%d/24 dev vx0", host))
	}
	shell := runLiveShell(t, nettb, bothRates)
	for _, isDownload := range []bool{false, true} {
		shell.assertHeld(&lab.End{Namespace: n.Receiver.Namespace, IPv4: netip.MustParseAddr("10.0.9.2")}, isDownload)
	}
}

func TestRunOnAChosenInterface(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	connectLAN(t, nettb.Namespace, "lan0", 7)
	shell := runLiveShell(t, nettb, "--rate 1mbit --interface lan0")
	shell.assertFree(n.Receiver, "")
	_, other := connectLAN(t, nettb.Namespace, "lan1", 8)
	shell.assertFree(other, "")
	ipBatch(t, nettb.Namespace, "link del lan0")
	_, far := connectLAN(t, nettb.Namespace, "lan0", 7)
	shell.assertHeld(far, false)
	assert.Empty(t, shell.end())
}

func TestRunGoesOnWhereALimitIsRefused(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	ipBatch(t, nettb.Namespace, "link add nettb-00000000 up type ifb", "route add default dev nettb-00000000 table 7")
	shell := runLiveShell(t, nettb, "--rate 1mbit")
	shell.assertHeld(n.Receiver, false)
	assert.Contains(t, shell.end(), "the command is not limited at nettb-00000000 egress")
}

// newScope makes a cgroup outside the command's, and returns its path and a line that moves a shell there.
func newScope(t *testing.T) (path, move string) {
	t.Helper()
	root, err := cgroup.Root()
	require.NoError(t, err)
	folder, err := os.MkdirTemp(root, "nettb-test-")
	require.NoError(t, err)
	t.Cleanup(func() { servetest.Await(t, "the scope to be empty", func() bool { return os.Remove(folder) == nil }) })
	return "/" + filepath.Base(folder), "echo $BASHPID >" + folder + "/cgroup.procs"
}

const ownCgroup = "sed -n s/^0:://p /proc/$$/cgroup"

func TestRunFollowsAProgramIntoAScopeOfItsOwn(t *testing.T) {
	t.Parallel()
	for name, isDownload := range map[string]bool{"upload": false, "download": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nettb, n := onPair(t)
			scope, move := newScope(t)
			shell := runLiveShell(t, nettb, bothRates)
			stayer := shell.transfer(n.Receiver, isDownload, "")
			mover := shell.transfer(n.Receiver, isDownload, move)
			// What passes before the move is noticed has no bound on a busy machine.
			awaitRules(t, nettb, scope)
			time.Sleep(300 * time.Millisecond)
			start, before := time.Now(), stayer.Total()+mover.Total()
			labtest.AwaitFloor(t, runRate, stayer.Meter, mover.Meter)
			time.Sleep(time.Until(start.Add(2 * time.Second)))
			assert.LessOrEqual(t, float64(stayer.Total()+mover.Total()-before), runRate/8*time.Since(start).Seconds()+96<<10, "the two share one rate")

			assert.Equal(t, scope, shell.ask(move+"; sleep 0.6; "+ownCgroup), "it stays where it has gone")
			assert.Empty(t, shell.end())
		})
	}
}

// awaitRules waits until every limit has settled, with a rule for a cgroup whose path starts so.
func awaitRules(t *testing.T, nettb *labtest.Runner, path string) {
	t.Helper()
	servetest.Await(t, "rules for "+path, func() bool {
		limits, _ := filepath.Glob(nettb.StateDir + "/limits/*.json")
		for _, limit := range limits {
			if text, _ := os.ReadFile(limit); !strings.Contains(string(text), path) || strings.Contains(string(text), `"next"`) {
				return false
			}
		}
		return len(limits) > 0
	})
}

func TestRunSparesAProgramThatSharesACgroup(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	for name, isFirst := range map[string]bool{"which was there first": true, "which comes later": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nettb, n := onPair(t)
			scope, move := newScope(t)
			stranger, shell := startLiveShell(t, nettb.Namespace, exec.Command("bash")), runLiveShell(t, nettb, "--rate 1mbit")
			if isFirst {
				stranger.ask(move + "; echo")
			}
			shell.ask(move + "; echo")
			awaitRules(t, nettb, scope)
			stranger.ask(move + "; echo")
			awaitRules(t, nettb, scope+"/nettb-run-")

			shell.assertHeld(n.Receiver, false)
			stranger.assertFree(n.Receiver, "")
			assert.Equal(t, scope, stranger.ask(ownCgroup))
			assert.Equal(t, scope, filepath.Dir(shell.ask(ownCgroup)))
		})
	}
}

func TestRunReapsOrphans(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, _ := onPair(t)
	orphan := runLiveShell(t, nettb, "--rate 1mbit").ask("(sleep 0.1 & echo $!)")
	servetest.Await(t, "the orphan to be reaped", func() bool {
		_, err := os.Stat("/proc/" + orphan)
		return err != nil
	})
}

// awaitNoRun runs no nettb, which would itself remove what a run has left.
func awaitNoRun(t *testing.T, nettb *labtest.Runner) {
	t.Helper()
	servetest.Await(t, "the run to end", func() bool {
		records, _ := filepath.Glob(filepath.Join(nettb.StateDir, "runs", "*.json"))
		return records == nil
	})
}

func TestRunHoldsWhatALauncherLeavesRunning(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	second, far, err := lab.Connect(n.Sender.Namespace, "eth1", labtest.Namespace(t), "eth0", 2, lab.Options{Silent: true})
	require.NoError(t, err)
	before := labtest.Snapshot(t, second, nettb.StateDir)
	launcher := nettb.Command("run", "--rate", "1mbit", "sh", "-c", "exec 3<&0; bash <&3 2>/dev/null & exit 7")
	input, shell := pipeOf(t), &liveShell{t: t}
	output, messages := pipeOf(t), new(strings.Builder)
	launcher.Stdin, launcher.Stdout, launcher.Stderr = input[0], output[1], messages
	require.NoError(t, n.Sender.Start(launcher))
	require.EqualError(t, launcher.Wait(), "exit status 7")
	var heir int
	_, err = fmt.Sscanf(messages.String(), "nettb: sh has left 1 program running, still under the limit; `kill %d` lifts it", &heir)
	require.NoError(t, err, messages)

	shell.input, shell.output = input[1], bufio.NewScanner(output[0])
	assert.Contains(t, nettb.Must("status").Stdout, "Under nettb run: sh at 1mbit up")
	shell.assertHeld(far, false)
	require.NoError(t, syscall.Kill(heir, syscall.SIGTERM))
	awaitNoRun(t, nettb)
	assert.NotContains(t, shell.ask(ownCgroup), "nettb-run")
	assert.Equal(t, before, labtest.Snapshot(t, second, nettb.StateDir))
}

// pipeOf returns the ends to read and to write, which close with the test.
func pipeOf(t *testing.T) [2]*os.File {
	from, to, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = from.Close(), to.Close() })
	return [2]*os.File{from, to}
}
