package labtest

import (
	"errors"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// loopback is the index of the only interface of a scratch namespace.
const loopback = 1

// HasFQ reports whether the kernel has the fq qdisc.
func HasFQ(tb testing.TB) bool {
	tb.Helper()
	ns := Namespace(tb)
	defer ns.Close()
	err := ns.Netlink.QdiscAdd(netlink.NewFq(netlink.QdiscAttrs{LinkIndex: loopback, Parent: netlink.HANDLE_ROOT}))
	if errors.Is(err, unix.ENOENT) {
		return false
	}
	require.NoError(tb, err)
	return true
}

// NeedFQ skips the test on a kernel without fq.
func NeedFQ(tb testing.TB) {
	tb.Helper()
	if !HasFQ(tb) {
		tb.Skip("needs a kernel with fq")
	}
}

// NeedNoFQ skips the test on a kernel with fq.
func NeedNoFQ(tb testing.TB) {
	tb.Helper()
	if HasFQ(tb) {
		tb.Skip("needs a kernel without fq")
	}
}

// HasTCX reports whether the kernel attaches programs with tcx.
func HasTCX(tb testing.TB) bool {
	tb.Helper()
	ns := Namespace(tb)
	defer ns.Close()
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type:         ebpf.SchedCLS,
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, -1), asm.Return()},
	})
	requirePrivileged(tb, err)
	defer program.Close()
	err = ns.Do(func() error {
		attached, err := link.AttachTCX(link.TCXOptions{Interface: loopback, Program: program, Attach: ebpf.AttachTCXEgress})
		if err != nil {
			return err
		}
		return attached.Close()
	})
	if errors.Is(err, ebpf.ErrNotSupported) {
		return false
	}
	require.NoError(tb, err)
	return true
}
