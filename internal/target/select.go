package target

import (
	"path"
	"slices"

	"github.com/nettb/nettb/internal/record"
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
		before := len(ids)
		for _, rec := range records {
			if name := l.NameOf(rec); Covers(target, name) && !l.IsForeign(rec, name) {
				ids = append(ids, rec.ID)
			}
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

// Covers reports whether a target, which may be a pattern or a whole pod, names another.
func Covers(target, other policy.Target) bool {
	if target.Kind != other.Kind || target.Owner != other.Owner {
		return false
	}
	matches, _ := path.Match(target.Interface, other.Interface)
	return matches || target.Interface == other.Interface || target.Interface == ""
}
