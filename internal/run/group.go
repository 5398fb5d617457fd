package run

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/cgroup"
	"github.com/nettb/nettb/internal/state"
)

const (
	recordVersion = 1
	namePrefix    = "nettb-run-"
)

// record is written before the cgroup is made, so that it is found if this process is killed.
type record struct {
	Version int    `json:"version"`
	Cgroup  string `json:"cgroup"`
}

func shelfOf(dir state.Dir) state.Shelf[record] { return state.ShelfIn[record](dir, "runs") }

// group is a command's cgroup. It lies below the caller's, so all that holds for that one still does.
type group struct {
	record
	dir     state.Dir
	folder  *os.File
	release func()
}

func newGroup(ctx context.Context, dir state.Dir) (*group, error) {
	root, err := cgroup.Root()
	if err != nil {
		return nil, errors.New("nettb run needs cgroup v2, which is not mounted here; " +
			"`ip netns exec` hides it, and `nsenter --net=/run/netns/NAME` does not")
	}
	parent, err := ownCgroup()
	if err != nil {
		return nil, err
	}
	name := namePrefix + strings.ToLower(rand.Text()[:12])
	g := &group{record: record{recordVersion, path.Join(parent, name)}, dir: dir}
	if g.release, err = dir.Hold(name); err != nil {
		return nil, err
	}
	unlock, err := dir.Lock(ctx)
	if err == nil {
		err = shelfOf(dir).Write(name, g.record)
		unlock()
	}
	if err == nil {
		err = os.Mkdir(filepath.Join(root, g.Cgroup), 0o755)
	}
	if err == nil {
		g.folder, _, err = cgroup.Open(g.Cgroup)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make a cgroup for the command: %w", err), g.close())
	}
	return g, nil
}

func ownCgroup() (string, error) {
	self, err := procfs.Self()
	if err != nil {
		return "", err
	}
	cgroups, err := self.Cgroups()
	i := slices.IndexFunc(cgroups, func(c procfs.Cgroup) bool { return c.HierarchyID == 0 })
	if i < 0 {
		return "", errors.Join(errors.New("this process is in no cgroup v2"), err)
	}
	return cgroups[i].Path, nil
}

func (r record) name() string { return path.Base(r.Cgroup) }

// hasCompany reports whether another command is running under a limit.
func (g *group) hasCompany() bool {
	names, _ := shelfOf(g.dir).IDs()
	return slices.ContainsFunc(names, func(name string) bool { return name != g.name() && g.dir.IsHeld(name) })
}

func (g *group) close() error {
	defer g.release()
	_ = g.folder.Close()
	return g.remove(g.dir)
}

// Sweep removes the cgroups of commands whose nettb was killed.
func Sweep(dir state.Dir) error {
	names, err := shelfOf(dir).IDs()
	for _, name := range names {
		found, unread := shelfOf(dir).Read(name)
		isKnown := found.Version == recordVersion && found.name() == name && strings.HasPrefix(name, namePrefix)
		if unread == nil && isKnown && !dir.IsHeld(name) {
			err = errors.Join(err, found.remove(dir))
		}
	}
	return err
}

// remove deletes the cgroup and then the record. Processes that outlive the command go back to the caller's cgroup.
func (r record) remove(dir state.Dir) error {
	root, err := cgroup.Root()
	if err != nil {
		return err
	}
	folder := filepath.Join(root, r.Cgroup)
	// A process that forks or exits meanwhile keeps the cgroup busy for a moment.
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(time.Millisecond) {
		if err = dissolve(folder, filepath.Dir(folder)); !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("remove the command's cgroup: %w", err)
	}
	return shelfOf(dir).Delete(r.name())
}

// dissolve removes a cgroup and those below it, and moves their processes to another.
func dissolve(folder, into string) error {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			_ = dissolve(filepath.Join(folder, entry.Name()), into) // what stays fails the removal below
		}
	}
	pids, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
	for pid := range strings.FieldsSeq(string(pids)) {
		_ = os.WriteFile(filepath.Join(into, "cgroup.procs"), []byte(pid), 0)
	}
	if err := os.Remove(folder); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
