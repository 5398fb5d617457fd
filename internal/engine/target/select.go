package target

import (
	"path"
	"slices"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// Select lists the limits of the targets: those of what a target names now, and those that bear
// its name though their interface or container is gone.
func (l *Locator) Select(targets []policy.Target) ([]record.ID, error) {
	records, err := l.Store.All()
	if err != nil {
		return nil, err
	}
	var ids []record.ID
	for _, target := range targets {
		before, isExact := len(ids), l.isExactName(target, records)
		for _, rec := range records {
			if name := l.NameOf(rec); (name == target || !isExact && (Covers(target, name) || hasNamed(target, name, rec))) && !l.IsForeign(rec, name) {
				ids = append(ids, rec.ID)
			}
		}
		if isExact && len(ids) > before {
			continue
		}
		aliases, err := kindOf(target).aliases(l, target, records, len(ids) > before)
		if err != nil {
			return nil, err
		}
		ids = append(ids, aliases...)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// hasNamed reports whether the target is default, and once named a limit that the route may since have left.
func hasNamed(target, name policy.Target, rec record.Record) bool {
	return rec.Latest() != nil && CoversAsDefault(target, name, rec.Latest().Patterns)
}

// CoversAsDefault reports whether a target is default, and is among the patterns that have named another.
func CoversAsDefault(target, other policy.Target, patterns []record.Pattern) bool {
	return target.Interface == policy.Default && target.Kind == other.Kind && target.Owner == other.Owner &&
		slices.ContainsFunc(patterns, func(pattern record.Pattern) bool { return pattern.Interface == policy.Default })
}

// isExactName reports whether what looks like a pattern is the name of an interface, or of one that
// is gone and has left its limit.
func (l *Locator) isExactName(target policy.Target, records []record.Record) bool {
	if !target.IsPattern() {
		return false
	}
	return !l.IsPattern(target) || slices.ContainsFunc(records, func(rec record.Record) bool {
		_, isInterface := rec.ID.Interface()
		return isInterface && l.NameOf(rec) == target && !l.IsForeign(rec, target)
	})
}

// Covers reports whether a target, which may be a pattern or a whole pod, names another.
func Covers(target, other policy.Target) bool {
	if target.Kind != other.Kind || target.Owner != other.Owner {
		return false
	}
	matches, _ := path.Match(target.Interface, other.Interface)
	return matches || target.Interface == other.Interface || target.Interface == ""
}
