package enforce

import (
	"cmp"
	"errors"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
)

// ErrOvertaken means that someone else has changed a limit since the caller read it.
var ErrOvertaken = errors.New("has been changed meanwhile")

// SetLineRate moves the rate of a limit that follows the line, if its revision still has that serial.
// All that depends on the rate is worked out anew. It returns the revision that is then in force.
func (s *Session) SetLineRate(id record.ID, serial uint32, bitsPerSecond uint64) (*record.Revision, error) {
	rec := s.Store.Load(id)
	if rec.IsUnfinished() {
		return nil, cmp.Or(s.recover(rec), ErrOvertaken)
	}
	if rec.Current == nil || rec.Current.Serial != serial {
		return nil, ErrOvertaken
	}
	if part.IsOutdated(rec.Current) {
		return nil, errors.New("another build of nettb has set it; run `nettb upgrade`, and restart the service")
	}
	rev := *rec.Current
	rev.LineRate = bitsPerSecond
	c, err := s.planAgain(rec, &rev)
	if err != nil || c.Action == Unchanged {
		return rec.Current, err
	}
	outcomes, err := s.Apply([]*Change{c}, false)
	if err != nil {
		return nil, err
	}
	return c.Next, outcomes[0]
}
