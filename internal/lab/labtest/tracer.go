package labtest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/lab"
)

// KillAfter runs cmd under ptrace, and kills it as its nth step returns; never if n is 0. A step is
// a successful system call whose effect outlasts the process. It returns the steps that it saw.
func KillAfter(ns *lab.Namespace, cmd *exec.Cmd, n int) (steps int, err error) {
	return killAfter(ns, cmd, n, nil)
}

// KillAfterWrite is KillAfter with each write to a database as a step too.
func KillAfterWrite(ns *lab.Namespace, cmd *exec.Cmd, n int) (steps int, err error) {
	return killAfter(ns, cmd, n, []uint64{unix.SYS_PWRITE64, unix.SYS_FSYNC, unix.SYS_FTRUNCATE})
}

func killAfter(ns *lab.Namespace, cmd *exec.Cmd, n int, moreSteps []uint64) (steps int, err error) {
	runtime.LockOSThread() // only the thread that starts a process may trace it
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	if err := ns.Start(cmd); err != nil {
		return 0, err
	}
	defer func() { _ = cmd.Wait() }() // it is reaped by then; this frees the rest
	pid, inStep := cmd.Process.Pid, map[int]bool{}
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		signal := 0
		switch {
		case errors.Is(err, unix.EINTR) || err == nil && !status.Stopped() && thread != pid:
			continue
		case err != nil:
			return steps, err
		case status.Exited() && status.ExitStatus() != 0:
			return steps, fmt.Errorf("%s ended with status %d", cmd, status.ExitStatus())
		case !status.Stopped():
			return steps, nil
		case status.StopSignal() == unix.SIGTRAP|0x80:
			if call := syscallOf(thread); call.Op == unix.PTRACE_SYSCALL_INFO_ENTRY {
				inStep[thread] = call.isStep(thread) || slices.Contains(moreSteps, call.NumberOrResult)
			} else if inStep[thread] && int64(call.NumberOrResult) >= 0 {
				if steps++; steps == n {
					_ = unix.Kill(pid, unix.SIGKILL)
				}
			}
		case status.StopSignal() == unix.SIGTRAP: // at the start, and at each new thread
			_ = unix.PtraceSetOptions(thread, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_EXITKILL)
		case status.StopSignal() != unix.SIGSTOP:
			signal = int(status.StopSignal())
		}
		_ = unix.PtraceSyscall(thread, signal) // fails once the thread is killed
	}
}

// call is the kernel's struct ptrace_syscall_info.
type call struct {
	Op             uint8
	_              [23]byte
	NumberOrResult uint64
	Args           [6]uint64
}

func syscallOf(thread int) (c call) {
	_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(c), uintptr(unsafe.Pointer(&c)), 0, 0)
	return c
}

var (
	lastingBPF = []uint64{
		unix.BPF_MAP_UPDATE_ELEM, unix.BPF_OBJ_PIN, unix.BPF_LINK_CREATE, unix.BPF_LINK_UPDATE, unix.BPF_LINK_DETACH,
	}
	lastingNetlink = []uint16{
		unix.RTM_NEWQDISC, unix.RTM_DELQDISC, unix.RTM_NEWTCLASS, unix.RTM_DELTCLASS,
		unix.RTM_NEWTFILTER, unix.RTM_DELTFILTER, unix.RTM_SETLINK,
	}
)

func (c call) isStep(thread int) bool {
	switch c.NumberOrResult {
	case unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_MOUNT:
		return true
	case unix.SYS_OPENAT:
		return c.Args[2]&unix.O_TRUNC != 0
	case unix.SYS_BPF:
		return slices.Contains(lastingBPF, c.Args[0])
	case unix.SYS_SENDTO:
		var header [8]byte // the start of struct nlmsghdr
		_, _ = unix.PtracePeekData(thread, uintptr(c.Args[1]), header[:])
		return slices.Contains(lastingNetlink, binary.NativeEndian.Uint16(header[4:]))
	default:
		return false
	}
}
