package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cgroup"
	"github.com/nettb/nettb/internal/run"
	"github.com/nettb/nettb/internal/state"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	waiterName = "wait-to-undo"
	// longestOverdue is how long the waiter tries to undo a change. Then it is left to later commands.
	longestOverdue = 10 * time.Minute
)

// startWaiter starts the process that undoes a `set --for` in time. It comes before the change, so
// that no change is ever without one, and starts to look when changed is called or this process ends.
func startWaiter(l *loader.Loader) (changed func(), err error) {
	dir, err := filepath.Abs(l.StateDir())
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/proc/self/exe", waiterName, "--state-dir", dir)
	cmd.Args[0], cmd.Dir, cmd.SysProcAttr = "nettb", "/", &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that undoes the change: %w", err)
	}
	// A login manager may kill all that is in a session's cgroup when its connection is lost.
	if root, err := cgroup.Root(); err == nil {
		_ = os.WriteFile(filepath.Join(root, "cgroup.procs"), fmt.Append(nil, cmd.Process.Pid), 0)
	}
	return func() { _ = input.Close() }, nil
}

func (a *app) waiterCommand() *cobra.Command {
	return &cobra.Command{
		Use: waiterName, Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, _ = io.Copy(io.Discard, a.stdin)
			return waitToUndo(cmd.Context(), a.loader())
		},
	}
}

// waitToUndo ends when no limit has a time left. It looks each second, as a later set may make one stay.
func waitToUndo(ctx context.Context, l *loader.Loader) error {
	for {
		next, err := l.CatchUp(ctx)
		if next.IsZero() || time.Since(next) > longestOverdue {
			return err
		}
		wait := time.Second
		if left := time.Until(next); left > 0 {
			wait = min(wait, left)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		}
	}
}

// catchUp does what a killed nettb could not: it removes what that left, and undoes what is due.
// A caller who may not do so can still run their own command.
func (a *app) catchUp(cmd *cobra.Command) {
	for _, flag := range []string{"dry-run", "check"} {
		if isSet, _ := cmd.Flags().GetBool(flag); isSet {
			return
		}
	}
	l := a.loader()
	_, _ = l.CatchUp(cmd.Context())
	_ = run.Sweep(state.Dir(l.StateDir()))
}

// printTimeLeft says when a limit is undone, if ever.
func (a *app) printTimeLeft(target policy.Target, direction policy.Direction, until time.Time) {
	if !until.IsZero() {
		a.printf("  It is undone in %s; `nettb set %s` makes it stay.", max(0, time.Until(until)).Round(time.Second), limitArgs(target, direction))
	}
}
