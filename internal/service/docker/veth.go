package docker

import (
	"context"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Podman makes a container's network before its first process, so a veth may have to wait for one.
const (
	firstLook, lastLook = time.Millisecond, 2 * time.Second
	// Each pause is this fraction of the wait so far.
	lookDivisor = 16
)

// followVeths tells found of each veth that newly leads to a container, and of that container's first
// process, until ctx ends or netlink fails.
func followVeths(ctx context.Context, found func(main process, veth int)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates := make(chan netlink.LinkUpdate, 64)
	if netlink.LinkSubscribe(updates, ctx.Done()) != nil {
		return
	}
	w := vethWatch{seen: map[int]bool{}}
	links, _ := netlink.LinkList()
	for _, link := range links {
		w.seen[link.Attrs().Index] = link.Attrs().NetNsID >= 0
	}
	for {
		select {
		case update, isOpen := <-updates:
			if !isOpen {
				return
			}
			if !w.note(update) {
				continue
			}
		case <-w.nextLook():
		}
		w.look(found)
	}
}

type vethWatch struct {
	// seen has the veths that lead to another namespace, by index.
	seen map[int]bool
	// waiting has those behind which no process is found yet, the oldest first.
	waiting []newVeth
}

type newVeth struct {
	index, namespaceID int
	since              time.Time
}

// note reports whether a veth newly leads to another namespace.
func (w *vethWatch) note(update netlink.LinkUpdate) bool {
	link := update.Link
	if link.Type() != "veth" {
		return false
	}
	if update.Header.Type == unix.RTM_DELLINK {
		delete(w.seen, link.Attrs().Index)
		// An end that is moved away is reported as deleted, and its peer not at all.
		peer, err := netlink.LinkByIndex(link.Attrs().ParentIndex)
		if err != nil || link.Attrs().NetNsID >= 0 {
			return false
		}
		link = peer
	}
	if link.Attrs().NetNsID < 0 || w.seen[link.Attrs().Index] {
		return false
	}
	w.seen[link.Attrs().Index] = true
	w.waiting = append(w.waiting, newVeth{link.Attrs().Index, link.Attrs().NetNsID, time.Now()})
	return true
}

func (w *vethWatch) nextLook() <-chan time.Time {
	if len(w.waiting) == 0 {
		return nil
	}
	return time.After(firstLook + time.Since(w.waiting[len(w.waiting)-1].since)/lookDivisor)
}

func (w *vethWatch) look(found func(main process, veth int)) {
	firstIn := map[string]process{}
	for _, p := range processes() {
		if name, err := os.Readlink(p.file("ns/net")); err == nil && firstIn[name] == 0 {
			firstIn[name] = p
		}
	}
	byID := map[int]process{}
	for _, p := range firstIn {
		byID[p.namespaceID()] = p
	}
	w.waiting = slices.DeleteFunc(w.waiting, func(veth newVeth) bool {
		if p, isThere := byID[veth.namespaceID]; isThere && p.containerID() != "" {
			found(p, veth.index)
			return true
		}
		return time.Since(veth.since) > lastLook
	})
}

// processes lists them in order of their ids.
func processes() (all []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			all = append(all, process(pid))
		}
	}
	slices.Sort(all)
	return all
}

// namespaceID is the number by which this network namespace knows the process's, or -1.
func (p process) namespaceID() int {
	id, err := netlink.GetNetNsIdByPid(int(p))
	if err != nil {
		return -1
	}
	return id
}
