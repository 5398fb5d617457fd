package loader

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// namingPattern is a request that has named an interface by a pattern.
type namingPattern struct {
	text  string
	index int
	edit  func(*policy.Limit) error
}

// revisePatterns works out what the patterns that name the request's interface ask for. A file states
// them anew, in its order. One that is typed is edited as a limit is, and beats those before it.
func (r *localRequest) revisePatterns(store record.Store) (patterns []record.Pattern) {
	var base *record.Wanted
	if r.base != nil && r.Source.Origin == FromSet {
		base, patterns = r.base.Asked(), slices.Clone(r.base.Patterns)
	}
	// A trial that stays on one interface does not stay for a pattern that is not named now.
	if base != nil && r.wanted.Undo == nil {
		patterns = slices.Clone(cmp.Or(base.Stays(), new(record.Wanted)).Patterns)
	}
	for _, named := range r.patterns {
		pattern := record.Pattern{Interface: named.text, Limit: startOf(base, named.text).Clone(), Rank: int64(named.index)}
		if i := patternIndex(patterns, named.text); i >= 0 {
			pattern.Rank = patterns[i].Rank
			patterns = slices.Delete(patterns, i, i+1)
		} else if r.NamedBy != (policy.Target{}) {
			continue
		} else if r.Source.Origin == FromSet {
			pattern.Rank = -time.Now().UnixNano()
			if base != nil && base.Follows {
				pattern.Limit = followerOf(patternLimit(store.Load(r.at.ID.Opposite()).Latest().Asked(), named.text))
			}
		}
		// An edit may build on settings that only the interface has.
		if named.edit(&pattern.Limit) != nil || pattern.Limit.Validate(r.Direction) != nil || resolveFiles(&pattern.Limit) != nil {
			pattern.Limit = r.wanted.Limit
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}

// startOf returns the limit that an edit of a pattern starts from: its own, or else that of the strongest
// wider one. The limit whose patterns these are may be nil.
func startOf(of *record.Wanted, text string) policy.Limit {
	if of == nil || patternIndex(of.Patterns, text) >= 0 {
		return patternLimit(of, text)
	}
	wider := slices.DeleteFunc(slices.Clone(of.Patterns), func(pattern record.Pattern) bool {
		isWider, _ := path.Match(pattern.Interface, text)
		return !isWider
	})
	if len(wider) == 0 {
		return policy.Limit{}
	}
	return strongest(wider).Limit
}

// followerOf returns what a limit's quotas for both directions ask of the other direction.
func followerOf(limit policy.Limit) (follower policy.Limit) {
	if policy.HasQuotaBoth(limit) {
		follower = policy.Follower(limit)
		_ = policy.FollowQuotas(&follower, policy.Limit{}, limit) // it has nothing of its own to clash with
	}
	return follower
}

// isAsAskedBy reports whether a limit, which may be nil, is just what one of its patterns asks for.
func isAsAskedBy(of *record.Wanted, text string) bool {
	return of != nil && patternIndex(of.Patterns, text) >= 0 && of.Limit.Equal(patternLimit(of, text))
}

func strongest(patterns []record.Pattern) record.Pattern {
	return slices.MinFunc(patterns, func(a, b record.Pattern) int { return cmp.Compare(a.Rank, b.Rank) })
}

func patternIndex(patterns []record.Pattern, text string) int {
	return slices.IndexFunc(patterns, func(pattern record.Pattern) bool { return pattern.Interface == text })
}

// patternLimit returns what one pattern of a limit, which may be nil, asks for.
func patternLimit(of *record.Wanted, text string) policy.Limit {
	if of == nil || patternIndex(of.Patterns, text) < 0 {
		return policy.Limit{}
	}
	return of.Patterns[patternIndex(of.Patterns, text)].Limit
}
