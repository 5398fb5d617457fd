package enforce

import (
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
)

// PlanUpgrade plans to give a limit this build's programs. It returns nil if there is nothing to do.
func (s *Session) PlanUpgrade(rec record.Record) (*Change, error) {
	rev, err := s.InForce(rec)
	if err != nil || rev == nil || !part.IsOutdated(rev) || s.IsGone(rec, rev) {
		return nil, err
	}
	c, err := s.planAgain(rec, rev)
	if err != nil {
		return nil, err
	}
	c.Action, c.MayKeep = Upgraded, false
	return c, nil
}
