// Package refusal keeps what a config file, containers and pods ask for and do not get. Only the
// service knows that, so it leaves a list for `status` and the metrics.
package refusal

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const layout = 1

// Refusal is one reason why a direction of a target is not limited as was asked.
type Refusal struct {
	// ID and Interface are those of a workload's sandbox. An entry of a file has neither.
	ID        string           `json:"id"`
	Interface string           `json:"interface,omitempty"`
	Target    policy.Target    `json:"target"`
	Direction policy.Direction `json:"direction"`
	Reason    string           `json:"reason"`
}

type stored struct {
	Layout   int       `json:"layout"`
	Refusals []Refusal `json:"refusals"`
}

func shelfOf(l *loader.Loader) state.Shelf[stored] {
	return state.ShelfIn[stored](state.Dir(l.StateDir()), "refusals")
}

func presenceOf(origin loader.Origin) string { return "refusals " + string(origin) }

// Keep says that an origin's list is kept up to date, until release or the end of the process.
func Keep(l *loader.Loader, origin loader.Origin) (release func(), err error) {
	return state.Dir(l.StateDir()).Hold(presenceOf(origin))
}

// Load returns what Save has stored for an origin.
func Load(l *loader.Loader, origin loader.Origin) ([]Refusal, error) {
	found, err := shelfOf(l).Read(string(origin))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err == nil && found.Layout != layout {
		err = fmt.Errorf("layout %d is unknown", found.Layout)
	}
	if err != nil {
		return nil, fmt.Errorf("read what was refused of a %s: %w; the service's next pass writes them anew", origin, err)
	}
	return found.Refusals, nil
}

// Save replaces an origin's list, if it differs. One service follows an origin, so it needs no lock.
func Save(l *loader.Loader, origin loader.Origin, refusals []Refusal) error {
	if old, err := Load(l, origin); err == nil && slices.Equal(old, refusals) {
		return nil
	}
	if len(refusals) == 0 {
		return shelfOf(l).Delete(string(origin))
	}
	return shelfOf(l).Write(string(origin), stored{layout, refusals})
}

// Report marks as broken the limits that fall short of what their workloads ask for. It adds an
// entry for a direction with no limit at all, if isWanted says so, and only while the service runs,
// as nothing else notices when the workload goes.
func Report(l *loader.Loader, limits []loader.Status, isWanted func(Refusal) bool) ([]loader.Status, error) {
	var failure error
	for _, origin := range []loader.Origin{loader.FromFile, loader.FromLabel, loader.FromAnnotation} {
		refusals, err := Load(l, origin)
		failure = errors.Join(failure, err)
		for _, r := range refusals {
			isKept := state.Dir(l.StateDir()).IsHeld(presenceOf(origin))
			if origin == loader.FromFile && !isKept {
				break // the file may have been applied by hand since
			}
			if i := slices.IndexFunc(limits, r.concerns); i >= 0 {
				r.mark(&limits[i], origin)
			} else if isWanted(r) && isKept {
				limits = append(limits, loader.Status{
					Target: r.Target, Direction: r.Direction, Sandbox: loader.Sandbox{ID: r.ID, Interface: r.Interface},
					Source: loader.Source{Origin: origin}, State: loader.Broken, Reason: r.Reason,
				})
			}
		}
	}
	return limits, failure
}

func (r Refusal) concerns(limit loader.Status) bool {
	if r.ID == "" {
		return limit.Target == r.Target && limit.Direction == r.Direction
	}
	return limit.Sandbox.ID == r.ID && limit.Sandbox.Interface == r.Interface && limit.Direction == r.Direction
}

// mark leaves alone a limit that overrides what the workload asks for.
func (r Refusal) mark(limit *loader.Status, origin loader.Origin) {
	switch {
	case origin != loader.FromFile && (limit.Edited || limit.Source.Origin != origin && limit.Source.Origin != loader.FromCNI):
	case limit.State == loader.Broken:
		limit.Reason += "; also, " + r.Reason
	case limit.State == loader.Enforced:
		limit.State, limit.Reason = loader.Broken, "the limit shown is in force, but "+r.Reason
	default:
		limit.State, limit.Reason = loader.Broken, r.Reason
	}
}
