package label

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nettb/nettb/policy"
)

const totalPrefix, totalGroupPrefix = labelPrefix + "total.", "total."

// totalKeys are the settings of a total. Each may need those before it.
var totalKeys = []string{"rate", "quota", "over-quota", "reset-day"}

// TotalGroup names the group in which a node holds its part of a namespace's total.
func TotalGroup(namespace string) string { return totalGroupPrefix + namespace }

// NamespaceOfTotal is the reverse of TotalGroup.
func NamespaceOfTotal(target policy.Target) (namespace string, isTotal bool) {
	namespace, isTotal = strings.CutPrefix(target.Owner, totalGroupPrefix)
	return namespace, isTotal && target.Kind == policy.Group
}

// ReadTotals returns what a namespace's annotations ask for all its pods together, and its other
// annotations. A fault has the label that would say the same of one pod.
func ReadTotals(annotations map[string]string) (totals Limits, others map[string]string, faults []Fault) {
	totals, others = Limits{}, maps.Clone(annotations)
	for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
		for _, key := range totalKeys {
			name := totalPrefix + strings.TrimPrefix(Name(direction, key), labelPrefix)
			value, isGiven := others[name]
			if delete(others, name); !isGiven {
				continue
			}
			if total, err := withSetting(totals[direction], direction, key, value); err != nil {
				faults = append(faults, Fault{Name(direction, key), fmt.Errorf("annotation %s %w", name, err)})
			} else if hasSettings(total) {
				totals[direction] = total
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if !IsOurs(name) || !strings.Contains(strings.ToLower(name), "total") {
			continue
		}
		if delete(others, name); len(faults) < mostUnknown {
			faults = append(faults, Fault{name, fmt.Errorf("annotation %s is unknown: write %sKEY or %[2]singress.KEY, where KEY is one of %s",
				policy.Quote(name), totalPrefix, strings.Join(totalKeys, ", "))})
		}
	}
	return totals, others, faults
}

func withSetting(total policy.Limit, direction policy.Direction, key, value string) (policy.Limit, error) {
	if err := total.Set(key, value); err != nil || !hasSettings(total) {
		return total, err
	}
	if allowance := total.Quota.Allowance; !allowance.IsZero() && !allowance.Period.IsCalendar() {
		return total, fmt.Errorf("%s would start at another time on each node: write a day, week, month or year", allowance)
	}
	err := total.ValidateFor(policy.GroupTarget("total"), direction)
	if invalid, ok := errors.AsType[*policy.InvalidError](err); ok && invalid.Key == key {
		return total, invalid.Err
	}
	return total, err
}

// WithTotals returns the limits with the namespace's group in each direction that has a total, and in no
// other. A limit that only observes would bind no pod, so the group takes its place.
func (l Limits) WithTotals(namespace string, totals Limits) Limits {
	limits := Limits{}
	for direction, limit := range l {
		if limit.Group == TotalGroup(namespace) {
			limit.Group = ""
		}
		limits[direction] = limit
	}
	for direction := range totals {
		limit := limits[direction]
		if limit.Observe {
			limit = policy.Limit{Rules: limit.Rules}
		}
		limit.Group = TotalGroup(namespace)
		limits[direction] = limit
	}
	return limits
}
