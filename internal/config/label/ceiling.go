package label

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/nettb/nettb/policy"
)

// LowerRate gives annotations a rate that was asked for in another way, unless theirs is lower.
func LowerRate(annotations map[string]string, direction policy.Direction, rate policy.Rate) {
	name := Name(direction, "rate")
	if own, err := policy.ParseRate(annotations[name]); err != nil || own.IsZero() || own.Packets || own.PerSecond > rate.PerSecond {
		annotations[name] = rate.String()
	}
}

// Annotate takes the limits as a default and a ceiling, and returns what annotations make of them.
func (l Limits) Annotate(annotations map[string]string) (limits Limits, unmet Unmet) {
	return l.AnnotateNamespace("", nil, annotations)
}

// AnnotateNamespace is Annotate for a namespace, whose pods join its group in each direction that has a total.
func (l Limits) AnnotateNamespace(namespace string, totals Limits, annotations map[string]string) (limits Limits, unmet Unmet) {
	r, defaults := reader{noun: "annotation", labels: maps.Clone(annotations)}, l.WithTotals(namespace, totals)
	// A default that only observes must not switch off a limit that is asked for below it.
	for name := range annotations {
		if direction := directionOf(name); IsOurs(name) && defaults[direction].Observe {
			defaults[direction] = policy.Limit{Rules: defaults[direction].Rules}
		}
	}
	asked, unmet := r.overValid(defaults)
	for _, fault := range unmet.Faults {
		delete(r.labels, fault.Label)
	}
	limits = l.Tighten(asked)
	var passedOver []string
	for direction, limit := range asked {
		for _, key := range policy.LimitKeys() {
			if r.has(Name(direction, key)) && !slices.Equal(valuesOf(limit, key), valuesOf(limits[direction], key)) {
				passedOver = append(passedOver, Name(direction, key))
			}
		}
		if name, isGiven := r.exemption(direction); isGiven && !slices.EqualFunc(limit.Rules, limits[direction].Rules, policy.Rule.Equal) {
			passedOver = append(passedOver, name)
		}
	}
	for _, direction := range slices.Sorted(maps.Keys(totals)) {
		if name := Name(direction, "observe"); limits[direction].Observe {
			unmet.Faults = append(unmet.Faults, Fault{name, fmt.Errorf("annotation %s would free the pods from the total too: remove one of them", name)})
		}
	}
	slices.Sort(passedOver)
	unmet.PassedOver = slices.Compact(passedOver)
	return limits.WithTotals(namespace, totals), unmet
}

func valuesOf(limit policy.Limit, key string) []string {
	for _, setting := range limit.Settings() {
		if setting.Key == key {
			return setting.Values
		}
	}
	return nil
}

// Tighten takes the limits as a ceiling, and lowers them by as much of asked as cannot let more
// through. A direction whose ceiling is absent, or only observes, gets what is asked.
func (l Limits) Tighten(asked Limits) Limits {
	limits := Limits{}
	maps.Copy(limits, l)
	for direction, limit := range asked {
		ceiling := l[direction]
		if !hasSettings(ceiling) || ceiling.Observe {
			limits[direction] = limit
		} else if limit = tighten(ceiling, limit); limit.Validate(direction) == nil {
			limits[direction] = limit
		}
	}
	l.settleQuotasOfBoth(limits)
	return limits
}

// settleQuotasOfBoth undoes a quota for both directions that only one of them has taken, as neither
// limit could then be set. That direction gets the ceiling's quota back.
func (l Limits) settleQuotasOfBoth(limits Limits) {
	if len(limits) < 2 || limits[policy.Egress].Quota == limits[policy.Ingress].Quota {
		return
	}
	for direction, limit := range limits {
		if limit.Quota.Both {
			limit.Quota = l[direction].Quota
			limits[direction] = limit
		}
	}
}

// tighten changes only the settings that it lists. Any other, also one that is added to nettb later,
// keeps the ceiling's value.
func tighten(ceiling, asked policy.Limit) policy.Limit {
	limit := ceiling.Clone()
	limit.Shared, limit.Flow = tightenBucket(ceiling.Shared, asked.Shared), tightenBucket(ceiling.Flow, asked.Flow)
	// Finer groups, or a table that forgets flows, would get more out of a ceiling on each flow.
	if ceiling.Flow.Rate.IsZero() {
		limit.Per, limit.MaxFlows = cmp.Or(asked.Per, ceiling.Per), cmp.Or(asked.MaxFlows, ceiling.MaxFlows)
	}
	limit.Quota = tightenQuota(ceiling.Quota, asked.Quota)
	return limit
}

// tightenQuota lets only the amount of a ceiling's quota change.
func tightenQuota(ceiling, asked policy.Quota) policy.Quota {
	lowered := ceiling
	lowered.Allowance.Amount.Amount = min(ceiling.Allowance.Amount.Amount, asked.Allowance.Amount.Amount)
	if ceiling.IsZero() || asked == lowered {
		return asked
	}
	return ceiling
}

func tightenBucket(ceiling, asked policy.Bucket) policy.Bucket {
	if ceiling.Rate.IsZero() {
		return asked
	}
	bucket := ceiling
	if isWithin(asked.Rate, ceiling.Rate) {
		bucket.Rate = asked.Rate
	}
	if ceiling.Peak.IsZero() || isWithin(asked.Peak, ceiling.Peak) {
		bucket.Peak = asked.Peak
	}
	smaller := func(most, size policy.Size) policy.Size {
		if most.IsZero() || size.IsZero() || size.Tokens(bucket.Rate) > most.Tokens(ceiling.Rate) {
			return most
		}
		return size
	}
	bucket.Burst, bucket.Queue = smaller(ceiling.Burst, asked.Burst), smaller(ceiling.Queue, asked.Queue)
	return bucket
}

func isWithin(rate, most policy.Rate) bool {
	return !rate.IsZero() && rate.Packets == most.Packets && rate.PerSecond <= most.PerSecond
}

// Effective leaves out the directions that have nothing but exemptions.
func (l Limits) Effective() Limits {
	limits := maps.Clone(l)
	maps.DeleteFunc(limits, func(_ policy.Direction, limit policy.Limit) bool { return !hasSettings(limit) })
	return limits
}

func hasSettings(limit policy.Limit) bool { return len(limit.Settings()) > 0 }
