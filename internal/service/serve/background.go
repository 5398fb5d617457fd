package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/loader"
)

// Where no service runs, a command that sets what needs upkeep starts one in the background. These
// are the names that they hold in the state folder.
const (
	// servicePresence is held by every real service, and makes the background one end.
	servicePresence = "service"
	// backgroundPresence is held by one background service at most.
	backgroundPresence = "background"
	// changePresence is held by a command that may be about to give it work.
	changePresence = "change"
)

// BackgroundFlag makes `nettb serve` call RunInBackground.
const BackgroundFlag = "background"

// The background service starts with two descriptors: one holds its name, and on the other it says that it is ready.
const inheritedHold, inheritedReady = 3, 4

// IsLookedAfter reports whether a service of either kind runs for the state folder.
func IsLookedAfter(l *loader.Loader) bool {
	dir := state.Dir(l.StateDir())
	return dir.IsHeld(servicePresence) || dir.IsHeld(backgroundPresence)
}

// LookAfter makes sure that a service runs until done is called, and from then on for as long as it
// has work. A command calls it before a change that must never be without one.
func LookAfter(l *loader.Loader) (done func(), err error) {
	dir := state.Dir(l.StateDir())
	if done, err = dir.Hold(changePresence); err != nil || dir.IsHeld(servicePresence) {
		return done, err
	}
	hold, err := dir.HoldAlone(backgroundPresence)
	if errors.Is(err, state.ErrHeld) {
		return done, nil
	} else if err == nil {
		defer hold.Close()
		err = start(dir, l.DataDir(), hold)
	}
	if err != nil {
		done()
		return nil, fmt.Errorf("start `nettb serve` in the background: %w", err)
	}
	return done, nil
}

func start(dir state.Dir, dataDir string, hold *os.File) error {
	path, err := filepath.Abs(string(dir))
	if err != nil {
		return err
	}
	args := []string{"serve", "--" + BackgroundFlag, "--state-dir", path}
	self, selfErr := os.Executable()
	dataDir, err = filepath.Abs(dataDir)
	if scope := scopeCommand(state.Dir(path).Pins(), dataDir); scope != nil && errors.Join(selfErr, err) == nil {
		// If systemd refuses, a plain process still does all but the save at a shutdown.
		if launch(exec.Command(scope[0], slices.Concat(scope[1:], []string{self}, args)...), hold, func(int) {}) == nil {
			return nil
		}
	}
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Args[0] = "nettb"
	return launch(cmd, hold, func(pid int) {
		// A login manager may kill all that is in a session's cgroup when its connection is lost.
		if root, err := cgroup.Root(); err == nil {
			_ = os.WriteFile(filepath.Join(root, "cgroup.procs"), fmt.Append(nil, pid), 0)
		}
	})
}

// launch starts the service, and waits until it is ready.
func launch(cmd *exec.Cmd, hold *os.File, started func(pid int)) error {
	ready, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd.Dir, cmd.SysProcAttr, cmd.ExtraFiles = "/", &syscall.SysProcAttr{Setsid: true}, []*os.File{hold, theirs}
	// The state folder knows the data folder, which this may name from another working folder.
	cmd.Env = append(os.Environ(), "NETTB_DATA_DIR=")
	// It must not keep what the caller has passed on, such as a script's lock.
	if err := unix.CloseRange(inheritedHold, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return err
	}
	started(cmd.Process.Pid)
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return errors.Join(errors.New("it has ended at once"), cmd.Wait())
	}
	return cmd.Process.Release()
}

// EndBackground has the background service save and end, as it does for a real one.
func EndBackground(ctx context.Context, l *loader.Loader) error {
	dir := state.Dir(l.StateDir())
	if !dir.IsHeld(backgroundPresence) {
		return nil
	}
	release, err := dir.Hold(servicePresence)
	if err != nil {
		return err
	}
	defer release()
	for deadline := time.Now().Add(2 * lastSavePatience); dir.IsHeld(backgroundPresence); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(ctx.Err(), errors.New("the `nettb serve` in the background does not end; kill it"))
		}
	}
	return nil
}

// RunInBackground does the upkeep until none is left, a real service takes over, or ctx ends. If its
// network namespace loses its name, it hands over to one outside, as it would keep that namespace alive.
func RunInBackground(ctx context.Context, l *loader.Loader, log *slog.Logger) error {
	dir, hold, name := state.Dir(l.StateDir()), os.NewFile(inheritedHold, backgroundPresence), netdev.OwnNamespaceName()
	_ = os.WriteFile("/proc/self/comm", []byte("nettb"), 0) // else ps and pgrep know it as "exe"
	ready := os.NewFile(inheritedReady, "ready")
	_, _ = ready.WriteString("\n") // the command may have been killed, and its change made all the same
	_ = ready.Close()
	u := &upkeep{loader: l, faults: journal{log: log}}
	mustMove := func() bool { return name != "" && netdev.OwnNamespaceName() == "" }
	mustEnd := func() bool { return ctx.Err() != nil || dir.IsHeld(servicePresence) || mustMove() }
	// A command lets go of its name only after its change, so the order of these two matters.
	isIdle := func() bool {
		isChanging := dir.IsHeld(changePresence)
		u.undoWhatIsDue(ctx)
		return !isChanging && !u.hasWork()
	}
	for {
		u.run(ctx, func() bool { return mustEnd() || isIdle() })
		// A command that has found the name held a moment ago counts on this process.
		isEnding := mustEnd()
		err := hold.Close()
		if ctx.Err() == nil && mustMove() {
			return errors.Join(err, moveOutside(l))
		} else if isEnding || isIdle() || err != nil {
			return err
		}
		if hold, err = dir.HoldAlone(backgroundPresence); errors.Is(err, state.ErrHeld) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// moveOutside starts a background service in the network namespace of the first process.
func moveOutside(l *loader.Loader) error {
	finder, err := netdev.NewFinder()
	if err != nil {
		return err
	}
	defer finder.Close()
	outside, err := finder.Open("/proc/1/ns/net")
	if err != nil {
		return err
	}
	return outside.Do(func() error {
		done, err := LookAfter(l)
		if err == nil {
			done()
		}
		return err
	})
}
