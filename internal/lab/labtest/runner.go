package labtest

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
)

// Runner runs the real nettb inside a lab namespace, with a state folder of its own.
type Runner struct {
	Namespace *lab.Namespace
	StateDir  string
	// DataDir does not exist until a limit has a quota.
	DataDir string
	// Env holds more variables, as NAME=VALUE.
	Env []string

	tb      testing.TB
	release Release // empty for today's build
}

// Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Nettb makes a runner for a namespace, with a new state folder.
func Nettb(tb testing.TB, ns *lab.Namespace) *Runner {
	tb.Helper()
	return &Runner{Namespace: ns, StateDir: StateDir(tb), DataDir: DataDir(tb), tb: tb}
}

// In returns a runner with the same state folder in another namespace.
func (r *Runner) In(ns *lab.Namespace) *Runner {
	other := *r
	other.Namespace = ns
	return &other
}

// Released returns a runner with the same state folder that runs the first release.
func (r *Runner) Released() *Runner { return r.As(FirstRelease) }

// As returns a runner with the same state folder that runs a release.
func (r *Runner) As(release Release) *Runner {
	other := *r
	other.release = release
	return &other
}

// Binary is the path of "nettb" or "nettb-cni" of the runner's build.
func (r *Runner) Binary(name string) string {
	r.tb.Helper()
	if r.release != "" {
		return r.release.Binary(r.tb, name)
	}
	return Binary(r.tb, name)
}

// Command prepares nettb for Exec or for Namespace.Start; it is killed when the test ends.
// Do not call its own Run or Start, which would use the machine's namespace.
func (r *Runner) Command(args ...string) *exec.Cmd {
	r.tb.Helper()
	cmd := exec.CommandContext(r.tb.Context(), r.Binary("nettb"), args...)
	cmd.Env = append(append(os.Environ(), "NETTB_STATE_DIR="+r.StateDir, "NETTB_DATA_DIR="+r.DataDir), r.Env...)
	return cmd
}

// Exec runs any command inside the namespace, to its end.
func (r *Runner) Exec(cmd *exec.Cmd) Result {
	r.tb.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(r.tb, r.Namespace.Start(cmd))
	if err := cmd.Wait(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(r.tb, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Run runs nettb, whatever its exit code.
func (r *Runner) Run(args ...string) Result {
	r.tb.Helper()
	return r.Exec(r.Command(args...))
}

// Must runs nettb, and fails the test unless it exits with 0.
func (r *Runner) Must(args ...string) Result {
	r.tb.Helper()
	result := r.Run(args...)
	require.Zero(r.tb, result.Code, "nettb %s\n%s%s", strings.Join(args, " "), result.Stdout, result.Stderr)
	return result
}

// Decode reads a command's stdout as JSON.
func Decode[T any](tb testing.TB, result Result) (value T) {
	tb.Helper()
	require.NoError(tb, json.Unmarshal([]byte(result.Stdout), &value), "%s%s", result.Stdout, result.Stderr)
	return value
}

// JSON runs nettb with --json, requires success, and decodes what it prints.
func JSON[T any](r *Runner, args ...string) T {
	r.tb.Helper()
	return Decode[T](r.tb, r.Must(append([]string{"--json"}, args...)...))
}

// RunWithNamespaceIn runs a command in mounts of its own, where a folder under /run has a namespace by the name blue.
func (r *Runner) RunWithNamespaceIn(folder string, blue *lab.Namespace, args ...string) Result {
	const script = `mount -n -t tmpfs tmpfs /run && mkdir -p "$1" && : >"$1/blue" &&
		mount -n --no-canonicalize --bind "$0" "$1/blue" && shift && exec "$@"`
	cmd := r.Command(args...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, blue.Path(), folder}, cmd.Args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // Go also makes every mount private
	return r.Exec(cmd)
}
