// Package loader runs the life of a limit: it attaches, changes, inspects, upgrades and removes it.
//
// Limits live in the kernel and in a state folder, not in the calling process. Every method opens
// the state, acts and lets go, so a Loader needs no closing and may be shared between goroutines.
// A process that is killed at any point leaves the old limit or the new one in force.
//
// An interface with no namespace in its target is one of the calling thread's network namespace.
package loader

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/state"
)

// DefaultStateDir is the state folder unless Options or $NETTB_STATE_DIR name another.
const DefaultStateDir = "/run/nettb"

var (
	// ErrAbsent means that a target's interface, namespace, container or pod does not exist.
	ErrAbsent = errors.New("does not exist")
	// ErrStopped means that a container exists but is not running.
	ErrStopped = errors.New("is not running")
)

// Sandbox is the network namespace of a container or a pod.
type Sandbox struct {
	ID    string `json:"id"`    // the runtime's
	Name  string `json:"name"`  // a container's name, or a pod's NAMESPACE/NAME
	Netns string `json:"netns"` // a path to the namespace
	// Interface is the pod's interface. A container's limit covers all of its interfaces.
	Interface string `json:"interface,omitempty"`
}

// Engine finds containers.
type Engine interface {
	// Locate finds a container by name or id. Its error wraps ErrAbsent if there is none, and
	// ErrStopped, beside the container's ID and Name, if it is not running.
	Locate(ctx context.Context, nameOrID string) (Sandbox, error)
}

// Options configure a Loader.
type Options struct {
	StateDir string
	// Engine is needed for container targets.
	Engine Engine
}

// Loader manages the limits of one state folder.
type Loader struct {
	dir     state.Dir
	records state.Shelf[record]
	pods    state.Shelf[Pod]
	engine  Engine
}

// New returns a Loader. It touches nothing yet.
func New(options Options) *Loader {
	dir := state.Dir(cmp.Or(options.StateDir, os.Getenv("NETTB_STATE_DIR"), DefaultStateDir))
	return &Loader{
		dir: dir, engine: options.Engine,
		records: state.ShelfIn[record](dir, "limits"), pods: state.ShelfIn[Pod](dir, "pods"),
	}
}

// StateDir returns the state folder in use.
func (l *Loader) StateDir() string { return string(l.dir) }

// session is one operation, and the namespaces that it has open.
type session struct {
	*Loader
	finder *netdev.Finder
}

func (l *Loader) read(work func(*session) error) error {
	finder, err := netdev.NewFinder()
	if err != nil {
		return err
	}
	defer finder.Close()
	return work(&session{l, finder})
}

func (l *Loader) write(ctx context.Context, work func(*session) error) error {
	if err := needAdmin(); err != nil {
		return err
	}
	unlock, err := l.dir.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return l.read(work)
}
