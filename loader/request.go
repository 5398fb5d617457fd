package loader

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// Origin is the kind of thing that asked for a limit.
type Origin = record.Origin

// The origins.
const (
	FromSet   = record.FromSet
	FromFile  = record.FromFile
	FromLabel = record.FromLabel
	FromCNI   = record.FromCNI
	// FromAnnotation is a pod's or its namespace's, as nettb-agent follows them.
	FromAnnotation = record.FromAnnotation
)

// Source is what asked for a limit: its Origin and, for FromFile, the File's absolute path or "-"
// for standard input. The loader sets Pattern if the target was named by one.
type Source = record.Source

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
	// For, if set, has the change undone after so long, by CatchUp or by any method that writes.
	// A later request without it makes the limit stay, unless that has KeepEdits.
	For time.Duration
	// Reread reads the subscribers' file anew, and RereadSites that of the sites. A request that is not
	// FromSet does both in any case, unless it has KeepEdits.
	Reread, RereadSites bool
	// NamedBy, if set, is the pattern by which the caller has chosen Target. The edit then holds for that pattern too.
	NamedBy policy.Target

	// restage, if set, stands in for Edit, and changes a limit with its source and its trial. Nil is no limit.
	restage func(*record.Wanted) *record.Wanted
}

func (r Request) check() error {
	if r.Edit == nil {
		return errors.New("the request has no Edit: give it one, such as Replace(limit)")
	}
	if !slices.Contains(record.Directions, r.Direction) {
		return fmt.Errorf("%s is not a direction: use policy.Egress or policy.Ingress", r.Direction)
	}
	if r.Pod != nil {
		return cmp.Or(checkTarget(r.Target), checkTarget(r.Pod.Target()))
	}
	return checkTarget(r.Target)
}

// checkTarget refuses a target, built in Go, that would not read back from a record.
func checkTarget(target policy.Target) error {
	var read policy.Target
	err := read.UnmarshalText([]byte(target.String()))
	if err == nil && (read != target || target == policy.Target{}) {
		err = fmt.Errorf("%s is not a target: make one with policy.ParseTarget", policy.Quote(target.String()))
	}
	if err != nil {
		return &policy.InvalidError{Key: "target", Err: err}
	}
	return nil
}

// RequestError says which request Apply refused while checking them.
type RequestError struct {
	Index int // of the request
	Err   error
}

func (e *RequestError) Error() string { return fmt.Sprint(e.Err) }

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
	// File, if set, is the config file that the requests come from, which Apply notes for
	// [Loader.AppliedText]. With KeepEdits it fails with ErrFileChanged instead, if another text has been applied.
	File *ConfigFile
}

// ConfigFile is one version of a config file.
type ConfigFile struct {
	// Path is absolute.
	Path string
	Text []byte
}

// ErrFileChanged means that another version of a config file has been applied.
var ErrFileChanged = errors.New("another version of the file has been applied")

// Action is what a change does to a limit.
type Action = enforce.Action

// The actions.
const (
	Unchanged = enforce.Unchanged
	Created   = enforce.Created
	Updated   = enforce.Updated
	Repaired  = enforce.Repaired // the same limit, put back in force
	Upgraded  = enforce.Upgraded
	Removed   = enforce.Removed
)

// Change reports what became of one limit.
type Change struct {
	Target    policy.Target
	Direction policy.Direction
	Action    Action
	// Before and After are nil where there is no limit.
	Before, After *policy.Limit
	// Resolved is how After is enforced, unless it is Pending, that is, waiting for its target.
	Resolved policy.Resolved
	Pending  bool
	Warnings []string
	// Subscribers and Sites are what reading their files has changed.
	Subscribers, Sites SubscriberChanges
	// Until is when the change is undone, or zero.
	Until time.Time
	// IsAsDefault is set if After is the limit of the target default.
	IsAsDefault bool
	// WasUntil is set if the change makes a trial stay. It is when that would have been undone.
	WasUntil time.Time
	// Err is why, under KeepGoing, the target was left as it was.
	Err error
}
