// Package labtest joins package lab to tests: networks and state folders that
// clean up after themselves, the real binaries, and probes of the kernel.
// Without privileges a test fails and says so; it is never skipped for that.
package labtest

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
	_ "github.com/nettb/nettb/loader/sqlite" // tests save usage as nettb does
)

// Option changes the links of a network.
type Option func(*lab.Options)

// Silent makes links that send nothing of their own, so counters can be compared exactly.
func Silent(options *lab.Options) { options.Silent = true }

// Queues makes multi-queue links.
func Queues(n int) Option { return func(options *lab.Options) { options.Queues = n } }

// Emulated reports whether the tests run in an emulated guest, which is about 20 times slower.
func Emulated() bool { return os.Getenv("NETTB_TEST_EMULATED") == "1" }

// NeedRoot fails the test unless it runs as root.
func NeedRoot(tb testing.TB) {
	tb.Helper()
	if os.Geteuid() != 0 {
		tb.Fatal("this test loads BPF programs or makes network namespaces, which needs root: run make test")
	}
}

func requirePrivileged(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, os.ErrPermission) {
		tb.Fatalf("%v: this test needs root with CAP_SYS_ADMIN, CAP_NET_ADMIN and CAP_BPF: run make test", err)
	}
	require.NoError(tb, err)
}

// Namespace makes an empty network namespace.
func Namespace(tb testing.TB) *lab.Namespace {
	tb.Helper()
	ns, err := lab.NewNamespace()
	requirePrivileged(tb, err)
	tb.Cleanup(ns.Close)
	return ns
}

// Pair makes a lab.Pair.
func Pair(tb testing.TB, options ...Option) *lab.Network {
	tb.Helper()
	return network(tb, lab.Pair, options)
}

// Routed makes a lab.Routed.
func Routed(tb testing.TB, options ...Option) *lab.Network {
	tb.Helper()
	return network(tb, lab.Routed, options)
}

func network(tb testing.TB, build func(lab.Options) (*lab.Network, error), changes []Option) *lab.Network {
	tb.Helper()
	var options lab.Options
	for _, change := range changes {
		change(&options)
	}
	n, err := build(options)
	requirePrivileged(tb, err)
	tb.Cleanup(n.Close)
	return n
}

// Sink starts a UDP sink on the end's IPv4 address, on a port that the kernel chooses.
func Sink(tb testing.TB, end *lab.End) *lab.Sink {
	tb.Helper()
	sink, err := end.Listen(end.IPv4, 0)
	require.NoError(tb, err)
	tb.Cleanup(sink.Close)
	return sink
}

// StateDir makes an empty state folder. When the test ends, its background service is killed, and the
// bpffs that nettb mounted in it is unmounted, which frees everything pinned there.
func StateDir(tb testing.TB) string {
	tb.Helper()
	NeedRoot(tb)
	dir := tb.TempDir()
	tb.Cleanup(func() {
		SignalBackground(tb, dir, unix.SIGKILL)
		_ = unix.Unmount(filepath.Join(dir, "bpf"), unix.MNT_DETACH)
	})
	return dir
}

// DataDir names a data folder that does not exist yet.
func DataDir(tb testing.TB) string { return filepath.Join(tb.TempDir(), "data") }
