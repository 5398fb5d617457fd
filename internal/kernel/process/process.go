// Package process finds the local process behind a flow, from the socket tables and the
// descriptors in /proc. What it may not read, it does not find.
package process

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// Process is a running program. It chooses its own Name, which may hold any bytes.
type Process struct {
	PID  int
	Name string
}

// Owners knows which process holds each socket.
type Owners struct {
	byInode map[uint64]*Process
	freshness
}

// Of returns the process that holds a socket, or nil. Of several, it is the one with the lowest id.
func (o *Owners) Of(inode uint64) *Process {
	if inode != 0 && o.byInode[inode] == nil {
		o.renew(func() { o.byInode = scanDescriptors() })
	}
	return o.byInode[inode]
}

func scanDescriptors() map[uint64]*Process {
	owners := map[uint64]*Process{}
	procs, _ := procfs.AllProcs()
	for _, proc := range procs {
		owner := &Process{PID: proc.PID}
		for inode := range SocketInodes(proc.PID) {
			if rival := owners[inode]; rival != nil && rival.PID < proc.PID {
				continue
			}
			if owners[inode] = owner; owner.Name == "" {
				owner.Name, _ = proc.Comm()
			}
		}
	}
	return owners
}

// SocketInodes returns the sockets that some processes hold.
func SocketInodes(pids ...int) map[uint64]bool {
	inodes := map[uint64]bool{}
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			continue // it has ended
		}
		targets, _ := proc.FileDescriptorTargets()
		for _, target := range targets {
			if number, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
				inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
				inodes[inode] = true
			}
		}
	}
	return inodes
}

// freshness keeps a reading until taking it again would cost a small share of a core, however
// many sockets and processes the host has.
type freshness struct{ until time.Time }

func (f *freshness) renew(read func()) {
	const shortest, longest, inverseShare = 900 * time.Millisecond, 30 * time.Second, 200
	if start := time.Now(); start.After(f.until) {
		read()
		f.until = time.Now().Add(min(max(inverseShare*time.Since(start), shortest), longest))
	}
}
