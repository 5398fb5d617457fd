// Package loader runs the life of a limit: it attaches, changes, inspects, upgrades and removes it.
//
// Limits live in the kernel and in a state folder, not in the calling process. Every method opens
// the state, acts and lets go, so a Loader needs no closing and may be shared between goroutines.
// A process that is killed at any point leaves the old limit or the new one in force.
//
// An interface with no namespace in its target is one of the calling thread's network namespace.
//
// Only the names that nettb's docs and this package's example show are promised to stay.
package loader

import (
	"cmp"
	"context"
	"os"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/engine/target"
)

// DefaultStateDir is the state folder unless Options or $NETTB_STATE_DIR name another.
const DefaultStateDir = state.DefaultDir

var (
	// ErrAbsent means that a target's interface, namespace, container or pod does not exist.
	ErrAbsent = target.ErrAbsent
	// ErrStopped means that a container exists but is not running.
	ErrStopped = target.ErrStopped
)

// Sandbox is the network namespace of a container or a pod. It has the runtime's ID, a container's
// Name or a pod's NAMESPACE/NAME, the path Netns, and for a pod its Interface.
type Sandbox = record.Sandbox

// Engine finds containers.
type Engine interface {
	// Locate finds a container by name or id. Its error wraps ErrAbsent if there is none, and
	// ErrStopped, beside the container's ID and Name, if it is not running.
	Locate(ctx context.Context, nameOrID string) (Sandbox, error)
}

// Options configure a Loader.
type Options struct {
	StateDir string
	// DataDir is where usage outlasts a reboot. It is made when a limit first has any.
	DataDir string
	// Engine is needed for container targets.
	Engine Engine
}

// Loader manages the limits of one state folder.
type Loader struct {
	store  record.Store
	engine Engine
	// savesOnRequest leaves it to SaveUsage to save.
	savesOnRequest bool
}

// New returns a Loader. It touches nothing yet.
func New(options Options) *Loader {
	dir := state.Dir(cmp.Or(options.StateDir, os.Getenv("NETTB_STATE_DIR"), DefaultStateDir))
	store := record.NewStore(dir)
	store.DataDir = cmp.Or(options.DataDir, os.Getenv("NETTB_DATA_DIR"))
	return &Loader{store: store, engine: options.Engine}
}

// StateDir returns the state folder in use.
func (l *Loader) StateDir() string { return string(l.store.Dir) }

// Sweep finishes what an interrupted process left half done, and removes the limits of interfaces,
// containers and pods that are gone. Apply, Clear and Upgrade include it.
func (l *Loader) Sweep(ctx context.Context) error { return l.write(ctx, (*enforce.Session).Sweep) }

func (l *Loader) read(ctx context.Context, work func(*enforce.Session) error) error {
	return enforce.Read(ctx, l.store, l.engine, work)
}

func (l *Loader) write(ctx context.Context, work func(*enforce.Session) error) error {
	defer l.callSaver(ctx)
	return enforce.Write(ctx, l.store, l.engine, func(s *enforce.Session) error {
		if !l.savesOnRequest {
			defer saveUsage(s, part.LeftTables, nil) //nolint:errcheck // the change stands all the same, and Status reports the failure
		}
		return work(s)
	})
}
