package target

import (
	"errors"
	"fmt"
	"os"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// plain is what a kind of target does unless it says otherwise.
type plain struct{}

func (plain) locate(_ *Locator, target policy.Target, _ policy.Direction) ([]Location, error) {
	return nil, fmt.Errorf("%s is of no known kind of target", target)
}

func (plain) aliases(l *Locator, target policy.Target, _ []record.Record, _ bool) (ids []record.ID, err error) {
	for _, direction := range record.Directions {
		found, err := l.Locate(target, direction)
		if errors.Is(err, os.ErrPermission) {
			return nil, err
		}
		for _, at := range found {
			ids = append(ids, at.ID)
		}
	}
	return ids, nil
}

func (plain) entrances(*Locator, policy.Sender, *netdev.Namespace) ([]Side, error) { return nil, nil }

func (plain) mayReturn(*Locator, *record.Revision) bool { return false }

func (plain) whyGone(cause error) string {
	if errors.Is(cause, netdev.ErrNoDevice) {
		return "its interface was deleted, or moved to another namespace; set or apply it again, or clear it"
	}
	return cause.Error() + "; clear it"
}

func (plain) uncovered(*Locator, *record.Revision) ([]string, error) { return nil, nil }
