package loader

import (
	"cmp"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/policy"
)

// A quota for both directions stands in each of a target's two limits, and this file keeps the two
// in step. Where the other direction has no limit it gets a follower, which goes with the quota.

// couple carries each request's quotas for both directions over to the other direction, and adds a
// request for that where the requests have none.
func (p *planner) couple(located []*localRequest) []*localRequest {
	byID := map[record.ID]*localRequest{}
	for _, r := range located {
		byID[r.at.ID] = r
	}
	for _, r := range slices.Clone(located) {
		if r.err != nil {
			continue
		}
		if !r.concernsBoth() {
			// A killed command may have left a follower without its quota.
			if _, follows := loadFollower(p.Store, r.at.ID); !follows {
				continue
			}
		}
		other, isAsked := byID[r.at.ID.Opposite()]
		if !isAsked {
			other = p.opposite(r)
		} else if r.restage != nil && r.wanted.Follows && policy.HasQuotaBoth(r.wanted.Limit) {
			continue // it is left a follower, so the other leads
		}
		if r.err = other.err; r.err == nil {
			r.err = p.follow(other, r, isAsked)
		}
		if r.err == nil && !isAsked {
			located = append(located, other)
		}
	}
	return located
}

// concernsBoth reports whether the limit has a quota for both directions at any time, before or after the request.
func (r *localRequest) concernsBoth() bool {
	for _, wanted := range []*record.Wanted{r.base.Asked(), &r.wanted} {
		for stage := range wanted.Stages() {
			if policy.HasQuotaBoth(stage.Limit) {
				return true
			}
		}
	}
	return false
}

// loadFollower returns the other direction's record, if that is a follower.
func loadFollower(store record.Store, id record.ID) (other record.Record, follows bool) {
	other = store.Load(id.Opposite())
	return other, other.Latest() != nil && other.Latest().Follows
}

// opposite returns a request for the other direction to stay as it is.
func (p *planner) opposite(r *localRequest) *localRequest {
	other := &localRequest{Request: r.Request, index: r.index, isCarried: true, wanted: record.Wanted{Follows: true}}
	other.Direction = record.Opposite(r.Direction)
	found, err := other.locate(p.Session)
	i := slices.IndexFunc(found, func(at target.Location) bool { return at.ID == r.at.ID.Lasting().Opposite() })
	if other.err = err; i < 0 {
		if err == nil {
			other.err = ErrAbsent
		}
		return other
	}
	other.at = found[i]
	other.at.ID = r.at.ID.Opposite()
	if other.err = p.load(other); other.base == nil {
		return other
	}
	isPruned := p.Prune != nil && isFrom(other.base, *p.Prune) && (!p.KeepEdits || !other.base.Edited)
	if !isPruned {
		other.wanted = other.base.Wanted
	}
	return other
}

// follow gives r the quotas for both directions that the leader is to have, now and after each trial
// of either has ended. So each direction's trial keeps its own time.
func (p *planner) follow(r, leader *localRequest, isAsked bool) error {
	before, own := leader.base.Asked(), r.wanted
	if isAsked && r.Source.Origin != FromSet {
		before = nil // a file states both limits whole, so neither takes anything off the other
	}
	var undo *record.Undo
	for _, start := range slices.Backward(stageStarts(before, &leader.wanted, &own)) {
		stage, err := followStage(own.At(start), before.At(start), leader.wanted.At(start), leader.Source.Origin == FromSet)
		if err == nil {
			err = stage.Limit.Validate(r.Direction)
		}
		if err != nil {
			return err
		}
		if stage.Undo = undo; undo != nil && undo.Follows && asksTheSame(&stage, undo.To) {
			stage.Undo = cmp.Or(undo.To, new(record.Wanted)).Undo
		}
		r.wanted, undo = stage, &record.Undo{At: start, To: &stage, Follows: !start.Equal(own.TrialEnds())}
		if isIdle(&stage) {
			undo.To = nil
		}
	}
	for _, name := range policy.ExemptOneWay(leader.wanted.Limit, r.wanted.Limit) {
		leader.warnings = append(leader.warnings, "rule "+name+" is exempt in this direction only, so the quota holds its answers; give the other direction an exempt rule too")
	}
	return nil
}

// stageStarts lists in order the zero time, which stands for now, and each time at which one of the limits is undone.
func stageStarts(limits ...*record.Wanted) []time.Time {
	starts := []time.Time{{}}
	for _, limit := range limits {
		for stage := range limit.Stages() {
			if stage.Undo != nil {
				starts = append(starts, stage.Undo.At)
			}
		}
	}
	slices.SortFunc(starts, time.Time.Compare)
	return slices.CompactFunc(starts, time.Time.Equal)
}

// followStage keeps one stage of a limit in step with the other direction's, as that changes from before
// to after. Each is nil for no limit.
func followStage(own, before, after *record.Wanted, isByHand bool) (stage record.Wanted, err error) {
	before, after = cmp.Or(before, new(record.Wanted)), cmp.Or(after, new(record.Wanted))
	if own == nil || own.Follows {
		stage = record.Wanted{Source: after.Source, Edited: after.Edited, Optional: after.Optional, Limit: policy.Follower(after.Limit), Follows: true}
		return stage, policy.FollowQuotas(&stage.Limit, policy.Limit{}, after.Limit)
	}
	stage = *own
	stage.Limit, stage.Patterns = own.Limit.Clone(), slices.Clone(own.Patterns)
	err = policy.FollowQuotas(&stage.Limit, before.Limit, after.Limit)
	stage.Edited = own.Edited || isByHand && own.Source.Origin != FromSet && !stage.Limit.Equal(own.Limit)
	for i := range stage.Patterns {
		pattern := &stage.Patterns[i]
		pattern.Limit = pattern.Limit.Clone()
		err = cmp.Or(err, policy.FollowQuotas(&pattern.Limit, patternLimit(before, pattern.Interface), patternLimit(after, pattern.Interface)))
	}
	return stage, err
}

func asksTheSame(stage, next *record.Wanted) bool {
	if next == nil {
		return stage.Follows && !policy.HasQuotaBoth(stage.Limit)
	}
	return stage.Follows == next.Follows && stage.Limit.Equal(next.Limit)
}

// isIdle reports whether a limit is a follower with no quota left to follow, now or after an undo.
func isIdle(r *record.Wanted) bool {
	return r.Follows && !policy.HasQuotaBoth(r.Limit) && (r.Undo == nil || r.Undo.To == nil)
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
		if other, follows := loadFollower(s.Store, rec.ID); follows {
			followers = append(followers, other)
		}
	}
	return withIdle(records, followers)
}

// bereft asks for each limit to stay as it is whose quota for both directions is about to lose the
// other one. That then gets a follower.
func bereft(s *enforce.Session, steps []*step, unwanted []record.Record) (requests []Request) {
	for _, rec := range unwanted {
		other := s.Store.Load(rec.ID.Opposite())
		if rev := other.Latest(); rev != nil && !rev.Follows && policy.HasQuotaBoth(rev.Limit) && !isAmong(unwanted, other.ID) &&
			!slices.ContainsFunc(steps, func(s *step) bool { return s.id == other.ID }) {
			requests = append(requests, restaging(other.Target, other.Direction, func(asked *record.Wanted) *record.Wanted { return asked }))
		}
	}
	return requests
}

// removalWarnings say if removing a limit, among others, leaves a quota for both directions with one.
func removalWarnings(s *enforce.Session, rec record.Record, removed []record.Record) []string {
	warnings, rev, opposite := s.RemovalWarnings(rec), rec.Latest(), rec.ID.Opposite()
	if rev == nil || !policy.HasQuotaBoth(rev.Limit) || isAmong(removed, opposite) {
		return warnings
	}
	if other := s.Store.Load(opposite).Latest(); other != nil && policy.HasQuotaBoth(other.Limit) {
		warnings = append(warnings, "the other direction keeps a quota for both, and is broken until you set it again, or set its quota-both to none")
	}
	return warnings
}
