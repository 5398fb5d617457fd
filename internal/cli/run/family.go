package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/cgroup"
)

// A family is the command and all its descendants. If this process has started the command, it is their
// subreaper, so they stay below it when their parents end.
type family struct {
	// isAdopted is set if the family was running before. It is then its roots and their descendants.
	isAdopted bool
	roots     []int
	command   int
	// inherited are the children that this process had before, from the shell that became it.
	inherited []int
}

// newFamily is for a running process or, given this one, for a command that it will start.
func newFamily(pid int) (*family, error) {
	f := &family{command: pid, isAdopted: pid != os.Getpid(), roots: []int{pid}}
	if _, err := os.Stat("/proc/thread-self/children"); err != nil {
		return f, errors.New("this kernel does not list a process's children (CONFIG_PROC_CHILDREN)")
	} else if f.isAdopted {
		return f, nil
	}
	f.inherited = childrenOf(pid)
	return f, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// pidsIn reads a list of process ids. One that cannot be read belongs to something that has just ended.
func pidsIn(file string) (pids []int) {
	text, _ := os.ReadFile(file)
	for word := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}

func childrenOf(pid int) (children []int) {
	tasks := fmt.Sprintf("/proc/%d/task", pid)
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads {
		children = append(children, pidsIn(filepath.Join(tasks, thread.Name(), "children"))...)
	}
	return children
}

// members leaves out this process, which an adopted shell may have started.
func (f *family) members() []int {
	pids := slices.Clone(f.roots)
	if !f.isAdopted {
		pids = f.reapedChildren()
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, slices.DeleteFunc(childrenOf(pids[i]), func(pid int) bool {
			return pid == os.Getpid() || slices.Contains(f.roots, pid)
		})...)
	}
	return pids
}

// reapedChildren reaps the orphans that have ended. The command itself is left to whoever waits for it.
func (f *family) reapedChildren() []int {
	return slices.DeleteFunc(childrenOf(os.Getpid()), func(pid int) bool {
		if pid == f.command {
			return false
		}
		ended, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil)
		return ended == pid || slices.Contains(f.inherited, pid)
	})
}

// isStranger reports whether a process runs, and is not of the family. One of another PID namespace has id 0.
func (f *family) isStranger(pid int) bool {
	const mostRetries = 8
	for above, retries := pid, 0; above > 1 && retries < mostRetries && !slices.Contains(f.inherited, above); {
		switch stat, err := statOf(above); {
		case err != nil && above == pid:
			return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ESRCH)
		case err != nil:
			above, retries = pid, retries+1 // an ancestor has ended, so the process has new ones
		case f.isAdopted && above == os.Getpid():
			return true
		case f.isAdopted && slices.Contains(f.roots, above), !f.isAdopted && stat.PPID == os.Getpid():
			return false
		default:
			above = stat.PPID
		}
	}
	return true
}

// hasToItself reports whether no stranger is in a cgroup or below it.
func (f *family) hasToItself(path string) bool {
	_, err := cgroup.Root()
	return err == nil && !slices.ContainsFunc(pidsBelow(path, "cgroup.threads"), f.isStranger)
}

// pidsBelow reads one list of process ids from a cgroup and from each below it.
func pidsBelow(path, list string) (pids []int) {
	root, _ := cgroup.Root()
	_ = filepath.WalkDir(filepath.Join(root, path), func(folder string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			pids = append(pids, pidsIn(filepath.Join(folder, list))...)
		}
		return nil
	})
	return pids
}

// stillRunning names each process once.
func stillRunning(pids []int) []int {
	slices.Sort(pids)
	return slices.DeleteFunc(slices.Compact(pids), hasEnded)
}

// hasEnded holds for a zombie too, which cannot be moved.
func hasEnded(pid int) bool {
	stat, err := statOf(pid)
	return err != nil || stat.State == "Z"
}

func statOf(pid int) (procfs.ProcStat, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return proc.Stat()
}

func cgroupOf(pid int) (string, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return "", err
	}
	cgroups, err := proc.Cgroups()
	i := slices.IndexFunc(cgroups, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 })
	if i < 0 {
		return "", errors.Join(fmt.Errorf("process %d is in no cgroup v2", pid), err)
	}
	return cgroups[i].Path, nil
}
