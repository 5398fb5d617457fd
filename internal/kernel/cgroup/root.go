package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
)

// Root returns the folder that a rule's path starts from: the top of the hierarchy as process 1 sees
// it. So a path means the same inside a container that shares the host's processes as on the host.
var Root = sync.OnceValues(func() (string, error) {
	root, err := mountedFor("self")
	if err == nil && (isTop(root) || namespaceOf("1") == namespaceOf("self")) {
		return root, nil
	}
	if ofInit, initErr := mountedFor("1"); initErr == nil {
		return ofInit, nil
	}
	return root, err
})

// mountedFor finds the hierarchy among the mounts of a process.
func mountedFor(pid string) (string, error) {
	table, err := os.Open(filepath.Join("/proc", pid, "mountinfo"))
	if err != nil {
		return "", err
	}
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, mountinfo.FSTypeFilter("cgroup2"))
	for _, mount := range mounts {
		folder := mount.Mountpoint
		if pid != "self" {
			folder = filepath.Join("/proc", pid, "root", folder)
		}
		// A mount from above this process's cgroup namespace has a root like "/../..".
		if strings.Trim(mount.Root, "/.") == "" && exists(filepath.Join(folder, "cgroup.procs")) {
			return folder, nil
		}
	}
	return "", errors.Join(err, errors.New("a cgroup rule needs cgroup v2, which is not mounted; mount it, or match by mark"))
}

func namespaceOf(pid string) string {
	name, _ := os.Readlink(filepath.Join("/proc", pid, "ns/cgroup"))
	return name
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// isTop tells the top of the whole hierarchy from that of a cgroup namespace, which has a type.
func isTop(folder string) bool { return !exists(filepath.Join(folder, "cgroup.type")) }

// checkInSight refuses to call a cgroup absent where nettb cannot know: in a container that sees
// only its own cgroup, for a path that does not lead into that. A container with an init system of
// its own is a machine in this respect, and there no program runs at the top.
func checkInSight(root, path string) error {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	own, _ := os.ReadFile("/proc/self/cgroup")
	if isTop(root) || exists(filepath.Join(root, first)) || !slices.Contains(strings.Fields(string(own)), "0::/") {
		return nil
	}
	return fmt.Errorf("cgroup %s is out of sight from this private cgroup namespace; run the container with --pid=host or --cgroupns=host", path)
}
