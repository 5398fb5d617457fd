package e2e

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// attachTo returns once the limit holds.
func attachTo(t *testing.T, nettb *labtest.Runner, pid int, flags ...string) *exec.Cmd {
	t.Helper()
	cmd := nettb.Command(append([]string{"run", "--pid", strconv.Itoa(pid)}, flags...)...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr, cmd.Cancel = os.Stderr, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	require.NoError(t, nettb.Namespace.Start(cmd))
	t.Cleanup(func() { _ = cmd.Wait() })
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "is limited")
	return cmd
}

func cgroupsOf(t *testing.T, pid int) string {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cgroup")
	require.NoError(t, err)
	return string(text)
}

// A lasting limit keeps the transfers from taking all of the machine.
func TestRunLimitsAConnectionThatIsOpen(t *testing.T) {
	t.Parallel()
	for flag, direction := range map[string]string{"--rate": "--egress", "--ingress-rate": "--ingress"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			nettb, n := onPair(t)
			nettb.Must("set", "eth0", direction, "--mode", "police", "--flow-rate", "8mbit", "--flow-burst", "300ms")
			transfer := func() (*lab.Script, int) {
				ctx, stop := context.WithCancel(t.Context())
				script, err := lab.TCP{}.NewScript(ctx, n.Receiver, flag == "--ingress-rate")
				require.NoError(t, err)
				cmd := exec.Command(script.Args[0], script.Args[1:]...)
				cmd.Stdout = script
				require.NoError(t, n.Sender.Start(cmd))
				t.Cleanup(func() { stop(); _ = cmd.Wait() })
				servetest.Await(t, "the first byte", func() bool { return script.Total() > 0 })
				return script, cmd.Process.Pid
			}
			held, pid := transfer()
			other, _ := transfer()
			home := cgroupsOf(t, pid)
			run := attachTo(t, nettb, pid, flag, "1mbit")
			start, before := time.Now(), held.Total()
			assert.Contains(t, nettb.Must("status").Stdout, "/"+strconv.Itoa(pid)+" at 1mbit")
			servetest.Await(t, "traffic to flow", func() bool { return held.Total()-before > 250_000 })
			// What had passed, behind a packet that was lost, may be read only now.
			assert.LessOrEqual(t, float64(held.Total()-before), runRate/8*(time.Since(start).Seconds()+0.5)+400_000)
			labtest.AwaitFloor(t, 8e6, other.Meter)
			time.Sleep(time.Second)
			assert.Less(t, held.Rate(time.Now().Add(-time.Second), time.Now()), 3*runRate)

			require.NoError(t, run.Process.Kill())
			labtest.AwaitFloor(t, 8e6, held.Meter)
			nettb.Must("status")
			assert.Equal(t, home, cgroupsOf(t, pid))
		})
	}
}

func TestRunHoldsWhatARunningProcessStartsLaterAndEndsWithIt(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	script, err := lab.TCP{}.NewScript(ctx, n.Receiver, false)
	require.NoError(t, err)
	shell := exec.Command("sh", append([]string{"-c", `read -r _; "$@"; exit`, "sh"}, script.Args...)...)
	input, err := shell.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, n.Sender.Start(shell))
	run := attachTo(t, nettb, shell.Process.Pid, "--rate", "1mbit")
	start := time.Now()
	require.NoError(t, input.Close())
	limitedRun{Script: script, started: start}.assertHeld(t)
	stop()
	_ = shell.Wait()
	require.NoError(t, run.Wait())
	assert.Empty(t, nettb.Must("status").Stdout)
}

func TestRunSaysThatARunningProcessLeavesItsChildrenUnlimited(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	shell := startLiveShell(t, n.Sender.Namespace, exec.Command("bash"))
	cmd, messages := nettb.Command("run", "--rate", "1mbit", "--pid", strconv.Itoa(shell.cmd.Process.Pid)), new(strings.Builder)
	output := pipeOf(t)
	cmd.Stdout, cmd.Stderr = output[1], messages
	require.NoError(t, n.Sender.Start(cmd))
	require.True(t, bufio.NewScanner(output[0]).Scan())
	shell.ask("sleep 60 & echo; exit")
	require.NoError(t, cmd.Wait())
	assert.Contains(t, messages.String(), "bash has left 1 program running, no longer under the limit")
}

func TestRunRefusesAProcessThatItCannotLimitAlone(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	elsewhere := strconv.Itoa(servetest.Launch(t, nettb.In(n.Receiver.Namespace), exec.Command("sleep", "60")).Pid())
	for line, want := range map[string]string{
		"--pid 999999999": "there is none", "--pid 0": "there is none", "--pid " + elsewhere: "pid:" + elsewhere + "/eth0",
		"--pid " + elsewhere + " true": "either", "--for 1m true": "goes with --pid",
	} {
		assertRefused(t, nettb.Run(words("run --rate 1mbit "+line)...), 2, want)
	}
}

func TestRunSaysIfTheCommandMostlyDownloads(t *testing.T) {
	skipIfEmulated(t)
	t.Parallel()
	nettb, n := onPair(t)
	for _, isDownload := range []bool{true, false} {
		ctx, stop := context.WithCancel(t.Context())
		script, err := lab.TCP{}.NewScript(ctx, n.Receiver, isDownload)
		require.NoError(t, err)
		var messages strings.Builder
		cmd := nettb.Command(append(words("run --rate 100mbit --"), script.Args...)...)
		cmd.Stdout, cmd.Stderr = script, &messages
		require.NoError(t, n.Sender.Start(cmd))
		servetest.Await(t, "2 MB", func() bool { return script.Total() > 2e6 })
		stop()
		require.NoError(t, cmd.Wait())
		assert.Equal(t, isDownload, strings.Contains(messages.String(), "mostly downloads"))
	}
}

// What a socket accepts is in the cgroup that the socket was made in.
func TestRunHoldsAPortThatWasOpenAndNoOtherProgram(t *testing.T) {
	t.Parallel()
	nettb, n := onPair(t)
	pid := handSocketTo(t, nettb, "server", n.Sender, 4000)
	handSocketTo(t, nettb, "other", n.Sender, 4001)
	attachTo(t, nettb, pid, "--ingress-rate", "1kbit")
	for port, isHeld := range map[uint16]bool{4000: true, 4001: false} {
		before := udpQueued(t, pid, port)
		sendDatagrams(t, n.Receiver, lab.UDP{Count: 50}, n.Sender.IPv4, port)
		servetest.Await(t, "a packet", func() bool { return udpQueued(t, pid, port) > before })
		if time.Sleep(100 * time.Millisecond); isHeld {
			assert.Less(t, udpQueued(t, pid, port), 20_000)
		} else {
			servetest.Await(t, "all packets", func() bool { return udpQueued(t, pid, port) > 50_000 })
		}
	}
}

// udpQueued is the memory of what waits to be read at a port, in a process's namespace.
func udpQueued(t *testing.T, pid int, port uint16) (bytes int) {
	fs, err := procfs.NewFS("/proc/" + strconv.Itoa(pid))
	require.NoError(t, err)
	ipv4, err := fs.NetUDP()
	require.NoError(t, err)
	ipv6, _ := fs.NetUDP6()
	for _, socket := range append(ipv4, ipv6...) {
		if socket.LocalPort == uint64(port) {
			bytes += int(socket.RxQueue)
		}
	}
	return bytes
}
