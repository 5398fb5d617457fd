// Package servetest runs the real `nettb serve` for tests.
package servetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// Await polls on the test's own goroutine, so that the condition may fail the test.
func Await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}

// Daemon is a process that runs beside a test. It is stopped when the test ends, and its log
// is shown if that has failed.
type Daemon struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
}

// Launch starts a command in the runner's namespace.
func Launch(t *testing.T, runner *labtest.Runner, cmd *exec.Cmd) *Daemon {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd.Stderr = log
	require.NoError(t, runner.Namespace.Start(cmd))
	d := &Daemon{t: t, cmd: cmd, logPath: log.Name()}
	t.Cleanup(func() {
		d.Stop(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("log of %s:\n%s", cmd, d.Log())
		}
	})
	return d
}

// Serve starts the service, with no config file unless the flags name one, and waits until it is ready.
func Serve(t *testing.T, nettb *labtest.Runner, flags ...string) *Daemon {
	t.Helper()
	d := Launch(t, nettb, nettb.Command(append([]string{"serve", "--config="}, flags...)...))
	d.AwaitLog("msg=ready", 1)
	return d
}

// Pid is the process's id.
func (d *Daemon) Pid() int { return d.cmd.Process.Pid }

// Log is what the process has written to stderr.
func (d *Daemon) Log() string {
	text, err := os.ReadFile(d.logPath)
	require.NoError(d.t, err)
	return string(text)
}

// Count is how often the log holds the text.
func (d *Daemon) Count(text string) int { return strings.Count(d.Log(), text) }

// AwaitLog waits until the log holds the text at least so many times.
func (d *Daemon) AwaitLog(text string, times int) {
	d.t.Helper()
	Await(d.t, "the log to say "+text, func() bool { return d.Count(text) >= times })
}

// Signal sends a signal.
func (d *Daemon) Signal(signal os.Signal) { require.NoError(d.t, d.cmd.Process.Signal(signal)) }

// Pause stops a service at a moment when it is no writer, until resume.
func (d *Daemon) Pause(stateDir string) (resume func()) {
	unlock, err := state.Dir(stateDir).Lock(d.t.Context())
	require.NoError(d.t, err)
	defer unlock()
	d.Signal(syscall.SIGSTOP)
	require.NoError(d.t, unix.Waitid(unix.P_PID, d.Pid(), new(unix.Siginfo), unix.WSTOPPED, nil))
	return func() { d.Signal(syscall.SIGCONT) }
}

// Reload sends SIGHUP, and waits until the service has reloaded or refused to.
func (d *Daemon) Reload() {
	d.t.Helper()
	outcomes := func() int { return d.Count("msg=reloaded") + d.Count("reload refused") }
	before := outcomes()
	d.Signal(syscall.SIGHUP)
	Await(d.t, "the reload", func() bool { return outcomes() > before })
}

// Stop ends the process, if it still runs, and returns its exit status.
func (d *Daemon) Stop(signal os.Signal) int {
	if d.cmd.ProcessState == nil {
		_ = d.cmd.Process.Signal(signal)
		defer time.AfterFunc(time.Minute, func() { _ = d.cmd.Process.Kill() }).Stop()
		_ = d.cmd.Wait()
	}
	return d.cmd.ProcessState.ExitCode()
}
