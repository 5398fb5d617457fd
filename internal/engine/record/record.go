// Package record is what nettb stores of a limit: plain data with a layout number, and the
// migrations from earlier layouts. A record holds facts. Sentences are made from them when needed.
package record

import (
	"slices"

	"github.com/nettb/nettb/policy"
)

// Layout numbers the format in which records are written.
const Layout = 2

// Header is the same in every layout, so any build can name a limit that it cannot read.
type Header struct {
	Layout    int              `json:"layout"`
	Target    policy.Target    `json:"target"`
	Direction policy.Direction `json:"direction"`
}

// Record is the stored form of one limit.
type Record struct {
	Header
	Current *Revision `json:"current,omitempty"`
	// Next is written before a change. While it is there, only the kernel knows which of the two holds.
	Next *Revision `json:"next,omitempty"`
	// Clearing is written before a removal.
	Clearing bool `json:"clearing,omitempty"`
	// Failure is why the last try to undo, finish or remove the limit has failed, if it has.
	Failure string `json:"failure,omitempty"`

	ID ID `json:"-"`
	// Damage is why the record cannot be used. It then has no revisions.
	Damage error `json:"-"`
}

// Exists reports whether anything is stored under the record's id.
func (r Record) Exists() bool { return r.Latest() != nil || r.Damage != nil }

// IsUnfinished reports whether a writer is changing the limit, or was killed doing so.
func (r Record) IsUnfinished() bool { return r.Next != nil || r.Clearing }

// Revisions returns those of Current and Next that are there.
func (r Record) Revisions() []*Revision {
	return slices.DeleteFunc([]*Revision{r.Current, r.Next}, func(rev *Revision) bool { return rev == nil })
}

// Latest is the newest revision, whether or not it came into force.
func (r Record) Latest() *Revision {
	if r.Next != nil {
		return r.Next
	}
	return r.Current
}

func (r Record) isWhole() bool {
	return r.Exists() && !slices.ContainsFunc(r.Revisions(), func(rev *Revision) bool { return !rev.isWhole(r.Direction) })
}
