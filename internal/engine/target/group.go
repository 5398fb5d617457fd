package target

import (
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// group is the target group:NAME. It has no interface, so it is always there.
type group struct{ plain }

func (group) locate(_ *Locator, target policy.Target, direction policy.Direction) ([]Location, error) {
	return []Location{{ID: record.GroupID(target.Owner, direction), Target: target, Direction: direction, IsGroup: true}}, nil
}
