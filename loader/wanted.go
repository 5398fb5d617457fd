package loader

import (
	"cmp"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/policy"
)

// localRequest is a request at one of the locations that it names.
type localRequest struct {
	Request
	index     int
	isPattern bool
	// isCarried is set if the request only keeps a quota for both directions in step with the other's.
	isCarried bool
	at        target.Location
	// patterns are those of all the requests that name the location.
	patterns []namingPattern

	rec record.Record
	// previous is the revision in force, and base the one that the request starts from. Both may be nil.
	previous, base *record.Revision
	wanted         record.Wanted
	warnings       []string
	err            error
}

type planner struct {
	*enforce.Session
	ApplyOptions
	records func() ([]record.Record, error)
}

// plan turns the requests into one step for each limit, and lists the followers that are left idle.
// It changes nothing.
func plan(s *enforce.Session, requests []Request, options ApplyOptions) (steps []*step, idle []record.Record) {
	located, steps := locateAll(s, requests)
	p := &planner{s, options, sync.OnceValues(s.Store.All)}
	for _, r := range located {
		r.err = p.want(r)
	}
	for _, r := range p.couple(located) {
		if r.err == nil && isIdle(&r.wanted) {
			if r.rec.Exists() {
				idle = append(idle, r.rec)
			}
			continue
		}
		change, err := p.change(r)
		if err != nil {
			err = &RequestError{r.index, err}
		}
		steps = append(steps, &step{r.at.Target, r.Direction, r.at.ID, change, err})
	}
	return steps, idle
}

// locateAll returns one request for each limit, and a failed step for each request that is refused.
// An exact name beats a pattern, and an earlier pattern a later one.
func locateAll(s *enforce.Session, requests []Request) (located []*localRequest, refused []*step) {
	indexOf, patterns := map[record.ID]int{}, map[record.ID][]namingPattern{}
	for index, request := range requests {
		request.Source.Origin = cmp.Or(request.Source.Origin, FromSet)
		isPattern := s.IsPattern(request.Target)
		request.Source.Pattern = isPattern && request.Source.Origin == FromFile
		found, err := request.locate(s)
		for _, at := range found {
			at.ID = at.ID.Of(s.Store.Holder)
			if isPattern || request.NamedBy != (policy.Target{}) {
				patterns[at.ID] = append(patterns[at.ID], namingPattern{cmp.Or(request.NamedBy, request.Target).Interface, index, request.Edit})
			}
			switch i, isKnown := indexOf[at.ID]; {
			case !isKnown:
				indexOf[at.ID], located = len(located), append(located, &localRequest{Request: request, index: index, isPattern: isPattern, at: at})
			case isPattern:
			case located[i].isPattern:
				located[i] = &localRequest{Request: request, index: index, isPattern: isPattern, at: at}
			default:
				err = &policy.InvalidError{Key: "target", Err: fmt.Errorf("%s is the same as %s; keep one", request.Target, located[i].Target)}
			}
		}
		if err != nil {
			refused = append(refused, &step{target: request.Target, direction: request.Direction, err: &RequestError{index, err}})
		}
	}
	for _, r := range located {
		r.patterns = patterns[r.at.ID]
	}
	return located, refused
}

func (r Request) locate(s *enforce.Session) ([]target.Location, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	if r.Pod != nil && r.Target.Kind == policy.Pod {
		return s.LocatePod(*r.Pod, r.Direction)
	}
	return s.Locate(r.Target, r.Direction)
}

// load finds what the request starts from.
func (p *planner) load(r *localRequest) (err error) {
	if r.at.Absence != nil && !r.Optional && !r.Source.Pattern {
		return r.at.Absence
	}
	r.rec = p.Store.Load(r.at.ID)
	if r.previous, err = p.InForce(r.rec); err != nil {
		return fmt.Errorf("%s: %w", r.at.Target, err)
	}
	if r.base = r.previous; r.base == nil && r.Source.Origin == FromSet && p.Store.Holder == "" {
		var all []record.Record
		all, err = p.records()
		r.base = predecessor(p.Session, all, r.at)
	}
	return err
}

// want works out the limit that the request leads to.
func (p *planner) want(r *localRequest) (err error) {
	if err := p.load(r); err != nil {
		return err
	}
	if r.restage != nil {
		r.wanted = *cmp.Or(r.restage(r.base.Asked()), &record.Wanted{Follows: true}) // an idle follower is removed
		r.wanted.Optional = r.wanted.Optional || r.Optional
		return nil
	}
	r.wanted, r.warnings, err = r.revise(r.base, p.KeepEdits)
	if err != nil || r.base != nil && r.yieldsTo(r.base, p.KeepEdits) {
		return err
	}
	r.wanted.Undo = r.undo(r.base, p.KeepEdits)
	r.wanted.Patterns = r.revisePatterns(p.Store)
	if r.Source.Origin == FromSet && !r.isPattern {
		r.warnings = append(r.warnings, partingWarnings(r.base.Asked(), &r.wanted)...)
	}
	r.wanted.FallsBack = p.KeepGoing
	rereadsAll := r.Source.Origin != FromSet && !p.KeepEdits
	r.wanted.Rereads, r.wanted.RereadsSites = r.Reread || rereadsAll, r.RereadSites || rereadsAll
	// A follower becomes a limit of its own if it is edited, or outlasts the trial that made it.
	if r.base != nil && r.Source.Origin == FromSet && r.wanted.Limit.Equal(r.base.Limit) && r.wanted.Undo == r.base.Undo {
		r.wanted.Follows = r.base.Follows
	}
	return nil
}

func (p *planner) change(r *localRequest) (*enforce.Change, error) {
	if r.err != nil {
		return nil, r.err
	}
	change, err := p.Plan(r.rec, r.at, r.previous, r.wanted)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.at.Target, err)
	}
	change.Warnings = append(r.warnings, change.Warnings...)
	// A command that is killed and repeated knows what to carry over only while its own limit is unchanged.
	change.GoesFirst = r.isCarried
	if r.at.Absence == nil {
		change.Replaces = p.PendingID(r.Target, r.Direction).Of(p.Store.Holder)
	}
	return change, nil
}

// predecessor finds the limit that an interface of this name had before it was recreated, or that
// waited for it, so that settings which are left out keep their value.
func predecessor(s *enforce.Session, records []record.Record, at target.Location) *record.Revision {
	for _, rec := range records {
		if rec.Direction == at.Direction && rec.Target == at.Target && rec.Current != nil && !s.IsForeign(rec, rec.Target) &&
			(rec.Current.IsPending() || s.IsGone(rec, rec.Current)) {
			return rec.Current
		}
	}
	return nil
}

// revise works out the limit and its source, given the revision that it starts from, if any.
func (r *localRequest) revise(base *record.Revision, keepEdits bool) (wanted record.Wanted, warnings []string, err error) {
	wanted = record.Wanted{Source: r.Source, Optional: r.Optional || r.Source.Pattern}
	if base != nil {
		if r.yieldsTo(base, keepEdits) {
			return base.Wanted, nil, nil
		}
		wanted.Limit = base.Limit.Clone()
	}
	if err := r.Edit(&wanted.Limit); err != nil {
		return wanted, nil, err
	}
	if err := cmp.Or(resolveFiles(&wanted.Limit), wanted.Limit.ValidateFor(r.Target, r.Direction)); err != nil {
		return wanted, nil, err
	}
	if base == nil || base.Source.Origin == r.Source.Origin && r.Source.File != "-" {
		return wanted, nil, nil
	}
	isSame := wanted.Limit.Equal(base.Limit)
	switch {
	case r.Source.Origin == FromSet:
		wanted.Source, wanted.Edited, wanted.Optional = base.Source, base.Edited || !isSame, base.Optional
		warnings = []string{fmt.Sprintf("this limit comes from %s; the change holds until that is next applied", base.Source)}
	case r.Source.File == "-" && isSame:
		wanted = base.Wanted
	}
	return wanted, warnings, nil
}

// resolveFiles makes the limit's paths absolute, as another process may read them.
func resolveFiles(limit *policy.Limit) (err error) {
	for _, file := range limit.Files() {
		if *file, err = filepath.Abs(*file); err != nil {
			return err
		}
	}
	return nil
}

// undo says when the request is undone. One that only keeps a limit in force leaves its time running.
func (r *localRequest) undo(base *record.Revision, keepEdits bool) *record.Undo {
	switch {
	case r.For > 0:
		return base.UndoAfter(r.For)
	case base != nil && keepEdits:
		return base.Undo
	default:
		return nil
	}
}

// yieldsTo reports whether the limit that is there beats the request.
func (r *localRequest) yieldsTo(base *record.Revision, keepEdits bool) bool {
	held := base.Source
	switch {
	case r.Source.Origin == FromSet:
		return false
	case keepEdits && (base.Edited || held.Origin == FromSet || !base.TrialEnds().IsZero()):
		return true
	case r.Source.Origin == FromLabel || r.Source.Origin == FromAnnotation:
		return held.Origin == FromFile
	case held.Origin == FromSet && isAsAskedBy(base.Asked(), r.Target.Interface):
		return false // it was typed for this very pattern, and not for the interface
	default:
		return r.Source.Pattern && !held.Pattern && (held.Origin != FromFile || held.File != r.Source.File)
	}
}
