package loader

import (
	"slices"

	"github.com/nettb/nettb/internal/both"
	"github.com/nettb/nettb/internal/enforce"
	"github.com/nettb/nettb/internal/record"
	"github.com/nettb/nettb/internal/target"
	"github.com/nettb/nettb/policy"
)

// A quota for both directions stands in each of a target's two limits, and this file keeps the two
// in step. Where the other direction has no limit it gets a follower, which goes with the quota.

// couple carries each wish's quotas for both directions over to the other direction, and adds a
// wish for that where the requests have none.
func (p *planner) couple(wishes []*wish) []*wish {
	byID := map[record.ID]*wish{}
	for _, w := range wishes {
		byID[w.at.ID] = w
	}
	for _, w := range slices.Clone(wishes) {
		if w.err != nil || !w.concernsBoth() {
			continue
		}
		other, isAsked := byID[w.at.ID.Opposite()]
		if !isAsked {
			other = p.opposite(w)
		}
		if w.err = other.err; w.err == nil {
			w.err = p.follow(other, w, isAsked)
		}
		if w.err == nil && !isAsked {
			wishes = append(wishes, other)
		}
	}
	return wishes
}

// concernsBoth reports whether the limit had a quota for both directions, gets one, or is due to get one back.
func (w *wish) concernsBoth() bool {
	if w.base != nil && w.base.Undo != nil && w.base.Undo.To != nil && both.HasQuota(w.base.Undo.To.Limit) {
		return true
	}
	return both.HasQuota(w.before()) || both.HasQuota(w.wanted.Limit)
}

func (w *wish) before() policy.Limit {
	if w.base == nil {
		return policy.Limit{}
	}
	return w.base.Limit
}

// opposite returns a wish for the other direction to stay as it is.
func (p *planner) opposite(w *wish) *wish {
	other := &wish{Request: w.Request, index: w.index, wanted: record.Wanted{Follows: true}}
	other.Direction = record.Opposite(w.Direction)
	found, err := other.locate(p.Session)
	i := slices.IndexFunc(found, func(at target.Location) bool { return at.ID == w.at.ID.Lasting().Opposite() })
	if other.err = err; i < 0 {
		if err == nil {
			other.err = ErrAbsent
		}
		return other
	}
	other.at = found[i]
	other.at.ID = w.at.ID.Opposite()
	if other.err = p.load(other); other.base == nil {
		return other
	}
	isPruned := p.Prune != nil && isFrom(other.base, *p.Prune) && (!p.KeepEdits || !other.base.Edited)
	if !isPruned {
		other.wanted = other.base.Wanted
	}
	return other
}

// follow gives w the quotas for both directions that the leader is to have.
func (p *planner) follow(w, leader *wish, isAsked bool) error {
	before, after, own := leader.before(), leader.wanted.Limit, w.wanted.Limit
	if isAsked && w.Source.Origin != FromSet {
		before = policy.Limit{} // a file states both limits whole, so neither takes anything off the other
	}
	if w.wanted.Follows {
		w.wanted = leader.wanted
		w.wanted.Follows, own, before = true, both.Follower(after), policy.Limit{}
	}
	w.wanted.Limit = own.Clone()
	if err := both.FollowQuotas(&w.wanted.Limit, before, after); err != nil {
		return err
	}
	isChanged := !w.wanted.Limit.Equal(w.before())
	if isChanged && !w.wanted.Follows && leader.Source.Origin == FromSet && w.wanted.Source.Origin != FromSet {
		w.wanted.Edited = true
	}
	// A change for a time is undone in both directions, or stays in both.
	if isChanged || w.wanted.Follows || !leader.base.Until().IsZero() {
		w.wanted.Undo = leader.undo(w.base, p.KeepEdits)
	}
	for _, name := range both.ExemptOneWay(after, w.wanted.Limit) {
		leader.warnings = append(leader.warnings, "rule "+name+" is exempt in this direction only, so the quota holds its answers; give the other direction an exempt rule too")
	}
	return w.wanted.Limit.Validate(w.Direction)
}

// isIdle reports whether the wish is for a follower with no quota left to follow, now or after an undo.
func (w *wish) isIdle() bool {
	return w.err == nil && w.wanted.Follows && !both.HasQuota(w.wanted.Limit) && (w.wanted.Undo == nil || w.wanted.Undo.To == nil)
}

func withIdle(unwanted, idle []record.Record) []record.Record {
	for _, rec := range idle {
		if !isAmong(unwanted, rec.ID) {
			unwanted = append(unwanted, rec)
		}
	}
	return unwanted
}

func isAmong(records []record.Record, id record.ID) bool {
	return slices.ContainsFunc(records, func(rec record.Record) bool { return rec.ID == id })
}

// withFollowers adds the followers of limits that are to be removed.
func withFollowers(s *enforce.Session, records []record.Record) []record.Record {
	var followers []record.Record
	for _, rec := range records {
		if other := s.Store.Load(rec.ID.Opposite()); other.Latest() != nil && other.Latest().Follows {
			followers = append(followers, other)
		}
	}
	return withIdle(records, followers)
}

// removalWarnings say if removing a limit, among others, leaves a quota for both directions with one.
func removalWarnings(s *enforce.Session, rec record.Record, removed []record.Record) []string {
	warnings, rev, opposite := s.RemovalWarnings(rec), rec.Latest(), rec.ID.Opposite()
	if rev == nil || !both.HasQuota(rev.Limit) || isAmong(removed, opposite) {
		return warnings
	}
	if other := s.Store.Load(opposite).Latest(); other != nil && both.HasQuota(other.Limit) {
		warnings = append(warnings, "the other direction keeps a quota for both, and is broken until you set it again, or set its quota-both to none")
	}
	return warnings
}
