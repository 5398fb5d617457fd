package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// ErrUnfit means that a process cannot be limited by itself.
var ErrUnfit = errors.New("cannot be limited")

// Attach limits a running process and its descendants until it ends, or the context does. It calls
// started with the process's name once the limit holds.
func Attach(ctx context.Context, pid int, options Options, started func(name string)) (err error) {
	handle, name, err := openProcess(pid)
	if err != nil {
		return err
	}
	defer handle.Close()
	k, err := newKeeper(ctx, options, pid, fmt.Sprint(name, "/", pid))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.end()) }()
	running, stop := context.WithCancel(ctx)
	defer stop()
	links, err := watchLinks(running)
	if err != nil {
		return err
	}
	// The open sockets get their rules first, so that they meet no closed gate for long.
	if err := errors.Join(k.followSockets(), k.start(ctx)); err != nil {
		return err
	}
	if err := k.follow(ctx); err != nil {
		return err
	}
	if k.isStale {
		if err := k.apply(ctx); err != nil {
			return err
		}
	}
	started(name)
	go func() {
		defer stop()
		if conn, err := handle.SyscallConn(); err == nil {
			_ = conn.Read(func(fd uintptr) bool { // ends with an error if the handle is closed
				ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				return ready > 0
			})
		}
	}()
	if k.keep(running, links); ctx.Err() == nil {
		if pids := k.awaitSurvivors(); len(pids) > 0 {
			k.say(leftRunning(name, pids) + ", no longer under the limit")
		}
	}
	return nil
}

// openProcess returns a handle that becomes readable as the process ends.
func openProcess(pid int) (handle *os.File, name string, err error) {
	const kernelThread = 0x00200000 // PF_KTHREAD
	unfit := func(format string, args ...any) error {
		return fmt.Errorf("process %d %w: %s", pid, ErrUnfit, fmt.Sprintf(format, args...))
	}
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, "", unfit("there is none with that id; `pidof NAME` finds a program's")
	} else if err != nil {
		return nil, "", fmt.Errorf("open process %d: %w", pid, err)
	}
	handle = os.NewFile(uintptr(fd), "process")
	stat, err := statOf(pid)
	own, _ := os.Readlink("/proc/self/ns/net")
	switch theirs, unread := os.Readlink(filepath.Join("/proc", fmt.Sprint(pid), "ns/net")); {
	case err != nil || stat.State == "Z":
		err = unfit("it has ended")
	case pid == 1 || pid == os.Getpid() || stat.Flags&kernelThread != 0:
		err = unfit("it is part of the system; to limit all programs, use `nettb set`")
	case unread != nil:
		err = fmt.Errorf("look at process %d: %w; run as root, for example with sudo", pid, unread)
	case theirs != own:
		err = unfit("it has another network namespace; limit that with `nettb set pid:%d/eth0`", pid)
	default:
		return handle, stat.Comm, nil
	}
	return nil, "", errors.Join(err, handle.Close())
}
