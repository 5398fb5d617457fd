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
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/cgroup"
	"github.com/nettb/nettb/policy"
)

const (
	recordVersion = 1
	namePrefix    = "nettb-run-"
)

// record is written before the cgroup is made, so that it is found if this process is killed.
type record struct {
	Version int      `json:"version"`
	Cgroup  string   `json:"cgroup"`
	Summary *Summary `json:"summary,omitempty"`
}

// A Summary says what a run limits. It has the command's name and not its arguments, which may be secret.
type Summary struct {
	Command     string      `json:"command"`
	Rate        policy.Rate `json:"rate,omitzero"`
	IngressRate policy.Rate `json:"ingress_rate,omitzero"`
}

// Active lists the runs that are under way, as far as the caller may read them.
func Active(dir state.Dir) (runs []Summary) {
	names, _ := shelfOf(dir).IDs()
	for _, name := range names {
		if found, err := shelfOf(dir).Read(name); err == nil && found.Summary != nil && dir.IsHeld(name) {
			runs = append(runs, *found.Summary)
		}
	}
	return runs
}

func shelfOf(dir state.Dir) state.Shelf[record] { return state.ShelfIn[record](dir, "runs") }

// group is a cgroup that nettb makes for a command. All that holds for the one above it still does.
type group struct {
	record
	dir     state.Dir
	folder  *os.File
	release func()
}

func newGroup(ctx context.Context, dir state.Dir, parent string, summary *Summary) (*group, error) {
	root, err := cgroup.Root()
	if err != nil {
		return nil, err
	}
	name := namePrefix + strings.ToLower(rand.Text()[:12])
	g := &group{record: record{recordVersion, path.Join(parent, name), summary}, dir: dir}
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

// openGroup holds a cgroup that another nettb has made.
func openGroup(dir state.Dir, at string) (g *group, err error) {
	g = &group{record: record{Version: recordVersion, Cgroup: at}, dir: dir}
	if g.release, err = dir.Hold(g.name()); err != nil {
		return nil, err
	}
	g.folder, _, err = cgroup.Open(at)
	return g, err
}

// abandon leaves the cgroup to whoever else holds it.
func (g *group) abandon() {
	_ = g.folder.Close()
	g.release()
}

func (r record) name() string { return path.Base(r.Cgroup) }

func (g *group) close() error {
	defer g.abandon()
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

// remove deletes the cgroup and then the record. Its processes go back to the cgroup above.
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
