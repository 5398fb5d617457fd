package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/cgroup"
)

// A home is a cgroup whose sockets are the command's. The first is the one that the command starts in.
type home struct {
	path string
	id   uint64
	gate *gate
	// group is set if nettb has made the cgroup.
	group *group
}

func (h *home) holds(cgroup string) bool { return strings.HasPrefix(cgroup+"/", h.path+"/") }

func (h *home) close() error {
	err := h.gate.close()
	if h.group != nil {
		err = errors.Join(err, h.group.close())
	}
	return err
}

func (k *keeper) loadSpare() (err error) {
	if k.spare == nil {
		k.spare, err = newGate(k.Rates, k.bell)
	}
	return err
}

func (k *keeper) closeSpare() (err error) {
	if k.spare != nil {
		err, k.spare = k.spare.close(), nil
	}
	return err
}

// adopt makes a home of a cgroup, behind a closed gate. It returns nil if the cgroup is gone.
func (k *keeper) adopt(path string) (*home, error) {
	folder, id, err := cgroup.Open(path)
	if folder == nil {
		return nil, err
	}
	defer folder.Close()
	if err := k.loadSpare(); err != nil {
		return nil, err
	}
	h := &home{path: path, id: id, gate: k.spare}
	k.spare = nil
	if err := h.gate.attach(folder); err != nil {
		return nil, errors.Join(err, h.close())
	}
	k.homes, k.isStale = append(k.homes, h), true
	return h, nil
}

// build makes a home below a cgroup. Only the first has a summary.
func (k *keeper) build(ctx context.Context, parent string, summary *Summary) (*home, error) {
	made, err := newGroup(ctx, k.dir, parent, summary)
	if err != nil {
		return nil, err
	}
	h, err := k.adopt(made.Cgroup)
	if h == nil {
		return nil, errors.Join(fmt.Errorf("watch the command's traffic: %w", err), made.close())
	}
	h.group = made
	return h, nil
}

// followFamily gives each of the command's processes a home, and gives up the homes that are gone or
// that another program has entered.
func (k *keeper) followFamily(ctx context.Context) (err error) {
	first := k.homes[0]
	k.homes = slices.DeleteFunc(k.homes, func(h *home) bool {
		if h == first {
			return false
		}
		if id, _ := cgroup.ID(h.path); id == h.id && (h.group != nil || k.family.hasToItself(h.path)) {
			return false
		}
		err, k.isStale = errors.Join(err, h.close()), true
		return true
	})
	for _, pid := range k.family.members() {
		at, unread := cgroupOf(pid)
		if unread != nil || slices.ContainsFunc(k.homes, func(h *home) bool { return h.holds(at) }) || hasEnded(pid) {
			continue
		}
		if failure := k.house(ctx, pid, at); failure != nil {
			err = errors.Join(err, fmt.Errorf("the command is not limited in cgroup %s: %w", at, failure))
		}
	}
	return err
}

// house follows a process into another cgroup. One that the family has to itself is taken as it is, as
// snapd knows a snap by the name of its cgroup. In any other the process goes one level down, where all
// that holds for that cgroup still does.
func (k *keeper) house(ctx context.Context, pid int, at string) (err error) {
	if strings.HasPrefix(at+"/", "/../") {
		return errors.New("it is outside this cgroup namespace")
	}
	if k.family.hasToItself(at) {
		_, err = k.adopt(at)
		return err
	}
	var below *home
	if i := slices.IndexFunc(k.homes, func(h *home) bool { return h.group != nil && path.Dir(h.path) == at }); i >= 0 {
		below = k.homes[i]
	} else if below, err = k.build(ctx, at, nil); err != nil {
		return err
	}
	if now, _ := cgroupOf(pid); now != at {
		return nil // it has moved on, which has rung the bell
	}
	k.old.isBehind = true
	err = os.WriteFile(path.Join(below.group.folder.Name(), "cgroup.procs"), fmt.Append(nil, pid), 0)
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}
