package record

import (
	"iter"
	"slices"
	"time"
)

// Undo says when a trial, which is a change that was made for a time, ends, and what comes back then.
type Undo struct {
	At time.Time `json:"at"`
	// To is nil if the target had no limit. It is a trial in turn where two overlap, as those of a
	// target's two directions can.
	To *Wanted `json:"to,omitempty"`
	// Follows is set if it only follows the other direction's trial of a quota for both.
	Follows bool `json:"follows,omitempty"`
}

// Stages yields what is wanted now, and then what each undo brings back. In this file a nil Wanted is no limit.
func (w *Wanted) Stages() iter.Seq[*Wanted] {
	return func(yield func(*Wanted) bool) {
		for stage := w; stage != nil && yield(stage) && stage.Undo != nil; {
			stage = stage.Undo.To
		}
	}
}

// At returns the stage that holds at a time.
func (w *Wanted) At(when time.Time) *Wanted {
	for w != nil && w.Undo != nil && !when.Before(w.Undo.At) {
		w = w.Undo.To
	}
	return w
}

// Stays returns what is left once every trial has ended.
func (w *Wanted) Stays() *Wanted {
	for w != nil && w.Undo != nil {
		w = w.Undo.To
	}
	return w
}

// TrialEnds returns when the limit's own trial ends, or zero if it has none.
func (w *Wanted) TrialEnds() time.Time {
	for stage := range w.Stages() {
		if stage.Undo != nil && !stage.Undo.Follows {
			return stage.Undo.At
		}
	}
	return time.Time{}
}

// Equal reports whether two would be stored alike.
func (w *Wanted) Equal(other *Wanted) bool {
	if w == nil || other == nil {
		return w == other
	}
	return w.Source == other.Source && w.Edited == other.Edited && w.Optional == other.Optional && w.Follows == other.Follows &&
		w.Limit.Equal(other.Limit) && slices.EqualFunc(w.Patterns, other.Patterns, Pattern.equal) && w.Undo.equal(other.Undo)
}

func (u *Undo) equal(other *Undo) bool {
	if u == nil || other == nil {
		return u == other
	}
	return u.At.Equal(other.At) && u.Follows == other.Follows && u.To.Equal(other.To)
}

// Asked returns what a revision, which may be nil, was asked to be.
func (r *Revision) Asked() *Wanted {
	if r == nil {
		return nil
	}
	return &r.Wanted
}

// UndoAfter returns the Undo of a trial that starts from a revision, which may be nil.
func (r *Revision) UndoAfter(span time.Duration) *Undo {
	return &Undo{At: time.Now().Add(span).Round(0), To: r.Asked().Stays()}
}

// Until is when the revision is undone. It is zero if the revision stays, or is nil.
func (r *Revision) Until() time.Time {
	if r == nil || r.Undo == nil {
		return time.Time{}
	}
	return r.Undo.At
}

// IsOverdue reports whether the revision, which may be nil, should have been undone.
func (r *Revision) IsOverdue() bool { return !r.Until().IsZero() && !time.Now().Before(r.Until()) }
