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
	wishes, steps := locateAll(s, requests)
	p := &planner{s, options, sync.OnceValues(s.Store.All)}
	for _, w := range wishes {
		w.err = p.want(w)
	}
	for _, w := range p.couple(wishes) {
		if w.err == nil && isIdle(&w.wanted) {
			if w.rec.Exists() {
				idle = append(idle, w.rec)
			}
			continue
		}
		change, err := p.change(w)
		if err != nil {
			err = &RequestError{w.index, err}
		}
		steps = append(steps, &step{w.at.Target, w.Direction, w.at.ID, change, err})
	}
	return steps, idle
}

// locateAll returns one wish for each limit, and a failed step for each request that is refused.
// An exact name beats a pattern, and an earlier pattern a later one.
func locateAll(s *enforce.Session, requests []Request) (wishes []*localRequest, refused []*step) {
	wishFor, patterns := map[record.ID]int{}, map[record.ID][]namingPattern{}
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
			switch i, isKnown := wishFor[at.ID]; {
			case !isKnown:
				wishFor[at.ID], wishes = len(wishes), append(wishes, &localRequest{Request: request, index: index, isPattern: isPattern, at: at})
			case isPattern:
			case wishes[i].isPattern:
				wishes[i] = &localRequest{Request: request, index: index, isPattern: isPattern, at: at}
			default:
				err = &policy.InvalidError{Key: "target", Err: fmt.Errorf("%s is the same as %s; keep one", request.Target, wishes[i].Target)}
			}
		}
		if err != nil {
			refused = append(refused, &step{target: request.Target, direction: request.Direction, err: &RequestError{index, err}})
		}
	}
	for _, w := range wishes {
		w.patterns = patterns[w.at.ID]
	}
	return wishes, refused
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

// load finds what the wish starts from.
func (p *planner) load(w *localRequest) (err error) {
	if w.at.Absence != nil && !w.Optional && !w.Source.Pattern {
		return w.at.Absence
	}
	w.rec = p.Store.Load(w.at.ID)
	if w.previous, err = p.InForce(w.rec); err != nil {
		return fmt.Errorf("%s: %w", w.at.Target, err)
	}
	if w.base = w.previous; w.base == nil && w.Source.Origin == FromSet && p.Store.Holder == "" {
		var all []record.Record
		all, err = p.records()
		w.base = predecessor(p.Session, all, w.at)
	}
	return err
}

// want works out the limit that the wish leads to.
func (p *planner) want(w *localRequest) (err error) {
	if err := p.load(w); err != nil {
		return err
	}
	w.wanted, w.warnings, err = w.revise(w.base, p.KeepEdits)
	if err != nil || w.base != nil && w.yieldsTo(w.base, p.KeepEdits) {
		return err
	}
	w.wanted.Undo = w.undo(w.base, p.KeepEdits)
	w.wanted.Patterns = w.revisePatterns()
	w.wanted.Rereads = w.Reread || w.Source.Origin != FromSet && !p.KeepEdits
	// A follower becomes a limit of its own if it is edited, or outlasts the trial that made it.
	if w.base != nil && w.Source.Origin == FromSet && w.wanted.Limit.Equal(w.base.Limit) && w.wanted.Undo == w.base.Undo {
		w.wanted.Follows = w.base.Follows
	}
	return nil
}

func (p *planner) change(w *localRequest) (*enforce.Change, error) {
	if w.err != nil {
		return nil, w.err
	}
	change, err := p.Plan(w.rec, w.at, w.previous, w.wanted)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", w.at.Target, err)
	}
	change.Warnings = append(w.warnings, change.Warnings...)
	if w.at.Absence == nil {
		change.Replaces = p.PendingID(w.Target, w.Direction).Of(p.Store.Holder)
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
func (w *localRequest) revise(base *record.Revision, keepEdits bool) (wanted record.Wanted, warnings []string, err error) {
	wanted = record.Wanted{Source: w.Source, Optional: w.Optional || w.Source.Pattern}
	if base != nil {
		if w.yieldsTo(base, keepEdits) {
			return base.Wanted, nil, nil
		}
		wanted.Limit = base.Limit.Clone()
	}
	if err := w.Edit(&wanted.Limit); err != nil {
		return wanted, nil, err
	}
	if err := cmp.Or(resolveFiles(&wanted.Limit), wanted.Limit.Validate(w.Direction)); err != nil {
		return wanted, nil, err
	}
	if base == nil || base.Source.Origin == w.Source.Origin && w.Source.File != "-" {
		return wanted, nil, nil
	}
	isSame := wanted.Limit.Equal(base.Limit)
	switch {
	case w.Source.Origin == FromSet:
		wanted.Source, wanted.Edited, wanted.Optional = base.Source, base.Edited || !isSame, base.Optional
		warnings = []string{fmt.Sprintf("this limit comes from %s; the change holds until that is next applied", base.Source)}
	case w.Source.File == "-" && isSame:
		wanted = base.Wanted
	}
	return wanted, warnings, nil
}

// resolveFiles makes the limit's paths absolute, as another process may read them.
func resolveFiles(limit *policy.Limit) (err error) {
	if file := &limit.Subscribers.File; *file != "" {
		*file, err = filepath.Abs(*file)
	}
	return err
}

// undo says when the wish is undone. One that only keeps a limit in force leaves its time running.
func (w *localRequest) undo(base *record.Revision, keepEdits bool) *record.Undo {
	switch {
	case w.For > 0:
		return base.UndoAfter(w.For)
	case base != nil && keepEdits:
		return base.Undo
	default:
		return nil
	}
}

// yieldsTo reports whether the limit that is there beats the wish.
func (w *localRequest) yieldsTo(base *record.Revision, keepEdits bool) bool {
	held := base.Source
	switch {
	case w.Source.Origin == FromSet:
		return false
	case keepEdits && (base.Edited || held.Origin == FromSet || !base.TrialEnds().IsZero()):
		return true
	case w.Source.Origin == FromLabel || w.Source.Origin == FromAnnotation:
		return held.Origin == FromFile
	default:
		return w.Source.Pattern && !held.Pattern && (held.Origin != FromFile || held.File != w.Source.File)
	}
}
