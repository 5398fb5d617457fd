package target

import (
	"fmt"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// Entrances finds the sides by which a sender's traffic comes into a namespace. If there are none,
// its error says why.
func (l *Locator) Entrances(sender policy.Sender, ns *netdev.Namespace) ([]Side, error) {
	sides, err := kindOf(policy.Target(sender)).entrances(l, sender, ns)
	if err == nil && len(sides) == 0 {
		err = fmt.Errorf("%s %w, or has no veth to this host", sender, ErrAbsent)
	}
	return sides, err
}

func outsideOf(locations []Location) (sides []Side) {
	for _, at := range locations {
		sides = append(sides, at.Outside...)
	}
	return sides
}
