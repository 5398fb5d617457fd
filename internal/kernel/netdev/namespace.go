// Package netdev finds network namespaces and their interfaces, and runs code inside them.
package netdev

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const ownPath = "/proc/thread-self/ns/net"

// NamespaceID says which namespace is meant and how to find it again. Only the cookie is never
// reused; the inode narrows a search, and the path is where the namespace was last seen.
type NamespaceID struct {
	Cookie uint64 `json:"cookie"`
	Inode  uint64 `json:"inode"`
	Path   string `json:"path,omitempty"`
}

// Namespace is an open network namespace. Its Path is empty if it is the caller's own.
type Namespace struct {
	NamespaceID
	file *os.File
}

// IsOwn reports whether this is the caller's own namespace.
func (ns *Namespace) IsOwn() bool { return ns.Path == "" }

func openNamespace(path string) (*Namespace, error) {
	// Without O_NONBLOCK, a path that names a FIFO would hang.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("%w; run as root, or with CAP_SYS_PTRACE for another user's process", err)
	} else if err != nil {
		return nil, err
	}
	ns := &Namespace{NamespaceID{Path: path}, file}
	var stat unix.Stat_t
	if err = unix.Fstat(int(file.Fd()), &stat); err == nil {
		ns.Inode = stat.Ino
		err = ns.Do(ns.readCookie)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return ns, nil
}

func (ns *Namespace) readCookie() error {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if ns.Cookie, err = unix.GetsockoptUint64(socket, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE); err != nil {
		return fmt.Errorf("identify the network namespace (nettb needs Linux 6.1 or later): %w", err)
	}
	return nil
}

// Do runs work inside the namespace. Goroutines that work starts do not run inside.
func (ns *Namespace) Do(work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if inodeOf(ownPath) == ns.Inode {
		return work()
	}
	result := make(chan error, 1)
	go func() { result <- ns.visit(work) }()
	return <-result
}

// visit takes a thread there and back. A thread that cannot return stays locked, and so ends
// with its goroutine.
func (ns *Namespace) visit(work func() error) error {
	runtime.LockOSThread()
	home, err := os.Open(ownPath)
	if err != nil {
		return err
	}
	defer home.Close()
	switch err = unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); {
	case errors.Is(err, unix.EPERM):
		err = fmt.Errorf("entering another network namespace needs CAP_SYS_ADMIN; run as root: %w", err)
	case err != nil:
		err = fmt.Errorf("%s is not a network namespace: %w", ns.Path, os.ErrNotExist)
	default:
		err = work()
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) != nil {
			return err
		}
	}
	runtime.UnlockOSThread()
	return err
}

// inodeOf returns 0 for a path that cannot be read.
func inodeOf(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return stat.Ino
}
