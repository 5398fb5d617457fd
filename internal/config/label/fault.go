package label

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nettb/nettb/policy"
)

// mostUnknown bounds the report on a workload with thousands of unknown labels.
const mostUnknown = 3

// Fault is a label that is passed over, and why.
type Fault struct {
	Label string
	Err   error
}

// Direction is the one that the label seems to speak of.
func (f Fault) Direction() policy.Direction { return directionOf(f.Label) }

// mayConcern takes an unknown label for either direction, as the slip may be in that word.
func (f Fault) mayConcern(direction policy.Direction) bool {
	return f.Direction() == direction || !isKnown(f.Label) || keyOf(f.Label) == exemptKey
}

// overValid is over, with each bad label passed over, so that the others hold.
func (r reader) overValid(defaults Limits) (Limits, Unmet) {
	var unmet Unmet
	all := r.labels
	r.labels, r.lowered = map[string]string{}, &unmet.Lowered
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if isKnown(name) {
			r.labels[name] = all[name]
		} else if IsOurs(name) && len(unmet.Faults) < mostUnknown {
			unmet.Faults = append(unmet.Faults, Fault{name, fmt.Errorf("%s %s is unknown: write %sKEY or %sKEY, where KEY is one of %s, %s",
				r.noun, policy.Quote(name), labelPrefix, ingressPrefix, strings.Join(policy.LimitKeys(), ", "), exemptKey)})
		}
	}
	for {
		unmet.Lowered = nil
		limits, fault := r.over(defaults)
		if fault == nil {
			return limits, unmet
		}
		unmet.Faults = append(unmet.Faults, *fault)
		if !r.has(fault.Label) { // the defaults are at fault
			return nil, unmet
		}
		delete(r.labels, fault.Label)
	}
}

// blame picks the label to pass over where settings do not go together. A rate goes last.
func (r reader) blame(direction policy.Direction, err error) *Fault {
	var suspects []string
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok && invalid.Key != "rate" && invalid.Key != "flow-rate" {
		suspects = append(suspects, invalid.Key)
		if invalid.Rule != "" || invalid.Key == "rules" {
			name, _ := r.exemption(direction)
			return &Fault{name, fmt.Errorf("%s %s: %w", r.noun, name, err)}
		}
	}
	keys := policy.LimitKeys()
	slices.Reverse(keys)
	fault := &Fault{Label: Name(direction, "rate"), Err: fmt.Errorf("%ss %s*: %w", r.noun, prefixOf(direction), err)}
	for _, key := range slices.Concat(suspects, []string{"mode"}, keys) {
		if r.has(Name(direction, key)) {
			fault.Label = Name(direction, key)
			break
		}
	}
	return fault
}

// NoLooserThan returns the limits to put in place of held, where faults make it unsure what is asked
// for. A direction that a fault may concern can only get tighter.
func (l Limits) NoLooserThan(held Limits, faults []Fault) Limits {
	kept := maps.Clone(held)
	maps.DeleteFunc(kept, func(direction policy.Direction, limit policy.Limit) bool {
		return !slices.ContainsFunc(faults, func(f Fault) bool { return f.mayConcern(direction) || limit.Quota.Both })
	})
	return kept.Tighten(l)
}

// Policeable leaves out the settings for which a limit is refused where packets cannot wait.
func (l Limits) Policeable() Limits {
	limits := Limits{}
	for direction, limit := range l {
		limit.Shared.Queue, limit.Shared.Peak, limit.Flow.Queue, limit.ShareBy = policy.Size{}, policy.Rate{}, policy.Size{}, policy.Per{}
		if limit.Mode != policy.Police {
			limit.Mode = policy.Auto
		}
		limits[direction] = limit
	}
	return limits
}
