package labtest

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/engine/state"
)

// Background lists the services that commands have started in the background for a state folder.
func Background(tb testing.TB, stateDir string) (pids []int) {
	tb.Helper()
	all, err := procfs.AllProcs()
	require.NoError(tb, err)
	for _, proc := range all {
		if args, _ := proc.CmdLine(); len(args) > 0 && slices.Equal(args[1:], []string{"serve", "--background", "--state-dir", stateDir}) {
			pids = append(pids, proc.PID)
		}
	}
	return pids
}

// SignalBackground ends a state folder's background service with a signal, and waits for that.
func SignalBackground(tb testing.TB, stateDir string, signal syscall.Signal) {
	tb.Helper()
	for deadline, sent := time.Now().Add(time.Minute), map[int]bool{}; state.Dir(stateDir).IsHeld("background"); time.Sleep(10 * time.Millisecond) {
		require.True(tb, time.Now().Before(deadline), "the background service does not end")
		for _, pid := range Background(tb, stateDir) {
			if !sent[pid] {
				sent[pid], _ = true, syscall.Kill(pid, signal)
			}
		}
	}
}
