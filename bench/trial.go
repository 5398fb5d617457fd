package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

// trial is one run of one entry, with its own namespaces and state folder. Like
// a test, it ends at its first error: see check.
type trial struct {
	row   *row
	entry entry
	round int
	last  bool
	// ready ends the set-up: it waits until the trials beside this one are set up too.
	ready func()

	sample sample
	err    error

	// ctx ends with the measurement, and stops the traffic in background.
	ctx        context.Context
	background *errgroup.Group
	dir        string
	cleanups   []func()
}

type failure struct{ error }

// check ends the enclosing attempt if there is an error.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// attempt returns the error that work passed to check.
func attempt(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

func (t *trial) run(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	t.background, t.ctx = errgroup.WithContext(ctx)
	err := attempt(func() {
		t.dir = must(os.MkdirTemp("", "nettb-bench-"))
		t.cleanup(func() {
			_ = unix.Unmount(filepath.Join(t.stateDir(), "bpf"), unix.MNT_DETACH)
			_ = os.RemoveAll(t.dir)
		})
		t.sample = t.recallOrMeasure()
	})
	cancel()
	t.err = cmp.Or(t.background.Wait(), err)
}

func (t *trial) cleanup(undo func()) { t.cleanups = append(t.cleanups, undo) }

func (t *trial) tearDown() {
	for _, undo := range slices.Backward(t.cleanups) {
		undo()
	}
	t.cleanups = nil
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-t.ctx.Done():
		check(t.ctx.Err())
	case <-time.After(d):
	}
}

func (t *trial) namespace() *lab.Namespace {
	ns := must(lab.NewNamespace())
	t.cleanup(ns.Close)
	return ns
}

// network makes a silent network, and returns it with the interface to limit:
// the sender's own, or the router's when the traffic is forwarded.
func (t *trial) network(forwarded bool) (*lab.Network, *lab.End) {
	build := lab.Pair
	if forwarded {
		build = lab.Routed
	}
	n := must(build(lab.Options{Silent: true}))
	t.cleanup(n.Close)
	return n, n.Receiver.Peer
}

// limited makes a network with a limiter in place.
func (t *trial) limited(l limiter, forwarded bool) *lab.Network {
	n, end := t.network(forwarded)
	l.install(t, end)
	return n
}

func (t *trial) stateDir() string { return filepath.Join(t.dir, "state") }

// command prepares a program, for the Start or Output of a namespace.
func (t *trial) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Env = append(os.Environ(), "NETTB_STATE_DIR="+t.stateDir(), "NETTB_DATA_DIR="+filepath.Join(t.dir, "data"))
	return cmd
}

func (t *trial) nettbCommand(args ...string) *exec.Cmd {
	return t.command(filepath.Join(*binDir, "nettb"), args...)
}

func (t *trial) nettb(ns *lab.Namespace, args ...string) []byte {
	return must(ns.Output(t.nettbCommand(args...)))
}

// daemon starts a program that runs until the measurement ends.
func (t *trial) daemon(ns *lab.Namespace, cmd *exec.Cmd) {
	check(ns.Start(cmd))
	t.background.Go(func() error {
		err := cmd.Wait()
		if t.ctx.Err() != nil {
			return nil
		}
		return fmt.Errorf("%s ended early: %w", cmd, cmp.Or(err, io.EOF))
	})
}

func decode[T any](text []byte) (value T) {
	check(json.Unmarshal(text, &value))
	return value
}

// timed is how long work takes, in milliseconds.
func timed(work func()) float64 {
	start := time.Now()
	work()
	return milliseconds(time.Since(start))
}
