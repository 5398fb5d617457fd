package record

import "time"

// Undo says when a change that was made for a time ends, and what comes back then.
type Undo struct {
	At time.Time `json:"at"`
	// To is nil if the target had no limit.
	To *Wanted `json:"to,omitempty"`
}

// UndoAfter returns the Undo of a change to a revision, which may be nil. If that revision is itself
// to be undone, the change goes back to the one before it.
func (r *Revision) UndoAfter(span time.Duration) *Undo {
	undo := &Undo{At: time.Now().Add(span).Round(0)}
	switch {
	case r == nil:
	case r.Undo != nil:
		undo.To = r.Undo.To
	default:
		undo.To = new(r.Wanted)
	}
	return undo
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
