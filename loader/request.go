package loader

import "github.com/nettb/nettb/policy"

// Origin is the kind of thing that asked for a limit.
type Origin string

// The origins.
const (
	FromSet   Origin = "set"
	FromFile  Origin = "file"
	FromLabel Origin = "label"
	FromCNI   Origin = "cni"
)

// Source is what asked for a limit.
type Source struct {
	Origin Origin `json:"origin"`
	// File is the config file's absolute path, or "-" for standard input.
	File string `json:"file,omitempty"`
	// Pattern is set by the loader if the target was named by one.
	Pattern bool `json:"pattern,omitempty"`
}

func (s Source) String() string {
	if s.Origin == FromFile {
		return "file " + s.File
	}
	return string(s.Origin)
}

// Request asks for one limit, or for one on each interface that a pattern matches.
type Request struct {
	Target    policy.Target
	Direction policy.Direction
	// Edit turns the target's limit, or the zero limit if it has none, into the one wanted.
	Edit func(*policy.Limit) error
	// Source is FromSet by default.
	Source Source
	// Optional lets the target be absent. The limit is then recorded as pending.
	Optional bool
	// Pod, if set, is the very pod that Target names.
	Pod *Pod
}

// RequestError says which request Apply refused while checking them.
type RequestError struct {
	Index int // of the request
	Err   error
}

func (e *RequestError) Error() string { return e.Err.Error() }

func (e *RequestError) Unwrap() error { return e.Err }

// Replace returns an Edit that replaces the whole limit.
func Replace(limit policy.Limit) func(*policy.Limit) error {
	return func(old *policy.Limit) error {
		*old = limit.Clone()
		return nil
	}
}

// ApplyOptions change what Apply does.
type ApplyOptions struct {
	// DryRun works out the changes, and makes none.
	DryRun bool
	// Prune removes the limits of this source that none of the requests name.
	Prune *Source
	// KeepEdits leaves a limit that was last written by a request FromSet as it is, but for
	// putting it back in force.
	KeepEdits bool
	// KeepGoing leaves a target that fails as it is, reports that in its Change, and goes on.
	KeepGoing bool
	// SkipSweep leaves out the Sweep that otherwise follows, whose time grows with the number of limits.
	SkipSweep bool
}

// Action is what a change does to a limit.
type Action string

// The actions.
const (
	Unchanged Action = "none"
	Created   Action = "create"
	Updated   Action = "update"
	Repaired  Action = "repair" // the same limit, put back in force
	Upgraded  Action = "upgrade"
	Removed   Action = "remove"
)

// Change reports what became of one limit.
type Change struct {
	Target    policy.Target
	Direction policy.Direction
	Action    Action
	// Before and After are nil where there is no limit.
	Before, After *policy.Limit
	// Plan is how After is enforced, unless it is Pending, that is, waiting for its target.
	Plan     policy.Plan
	Pending  bool
	Warnings []string
	// Err is why, under KeepGoing, the target was left as it was.
	Err error
}
