// Package lab builds throwaway networks out of namespaces and veth pairs, sends
// bounded traffic through them, and measures what arrives. It needs root and no
// outside tools, and never touches the caller's own network namespace.
package lab

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Namespace is a network namespace held only by descriptors, so the kernel
// removes it and its interfaces however the process ends.
type Namespace struct {
	// Netlink acts inside the namespace from any thread.
	Netlink *netlink.Handle
	// closing keeps Close from a sender that is just opening a socket.
	closing sync.RWMutex
	handle  netns.NsHandle
}

// NewNamespace makes an empty namespace with its loopback up.
func NewNamespace() (*Namespace, error) {
	ns, err := hold(func() error { return unix.Unshare(unix.CLONE_NEWNET) })
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	err = errors.Join(
		ns.Netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
		// These are inherited from the machine, and would drop forged sources.
		ns.Sysctl("net/ipv4/conf/all/rp_filter", "0"),
		ns.Sysctl("net/ipv4/conf/default/rp_filter", "0"),
	)
	if err != nil {
		ns.Close()
		return nil, fmt.Errorf("prepare a network namespace: %w", err)
	}
	return ns, nil
}

// OpenNamespace holds an existing namespace, such as a container's /proc/PID/ns/net.
func OpenNamespace(path string) (*Namespace, error) {
	handle, err := netns.GetFromPath(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	defer handle.Close()
	return hold(func() error { return netns.Set(handle) })
}

// hold keeps the namespace that enter moves the thread to.
func hold(enter func() error) (*Namespace, error) {
	ns := &Namespace{handle: netns.None()}
	err := visit(enter, func() (err error) {
		if ns.handle, err = netns.Get(); err != nil {
			return err
		}
		ns.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	if err != nil {
		_ = ns.handle.Close()
		return nil, err
	}
	return ns, nil
}

// visit runs work on a thread that enter has moved, and moves the thread back.
func visit(enter, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	if err := enter(); err != nil {
		return err
	}
	defer func() {
		if err := netns.Set(home); err != nil {
			panic(fmt.Errorf("a thread is stuck in a lab namespace: %w", err))
		}
	}()
	return work()
}

// Close lets go of the namespace. It may be called twice.
func (ns *Namespace) Close() {
	ns.closing.Lock()
	defer ns.closing.Unlock()
	if ns.handle.IsOpen() {
		ns.Netlink.Close()
		_ = ns.handle.Close()
	}
}

// FD is the namespace's descriptor, valid until Close.
func (ns *Namespace) FD() int { return int(ns.handle) }

// Path names the namespace to other processes, until Close.
func (ns *Namespace) Path() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.FD())
}

// Do runs work inside the namespace, on the calling goroutine. Sockets that it
// opens stay inside; goroutines that it starts do NOT run inside.
func (ns *Namespace) Do(work func() error) error {
	return visit(func() error {
		ns.closing.RLock()
		defer ns.closing.RUnlock()
		return netns.Set(ns.handle)
	}, work)
}

// Start starts cmd inside the namespace. It is killed if this process dies.
func (ns *Namespace) Start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = unix.SIGKILL
	return ns.Do(cmd.Start)
}

// Output runs cmd inside the namespace and returns its stdout. An error quotes its stderr.
func (ns *Namespace) Output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := ns.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), err
}

// Sysctl sets one of the namespace's own settings, named like "net/ipv4/ip_forward".
func (ns *Namespace) Sysctl(name, value string) error {
	return ns.Do(func() error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) })
}
