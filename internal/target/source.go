package target

import (
	"fmt"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

// Entrances finds the sides by which a source's traffic comes into a namespace. If there are none,
// its error says why.
func (l *Locator) Entrances(source policy.Source, ns *netdev.Namespace) ([]Side, error) {
	sides, err := kindOf(policy.Target(source)).entrances(l, source, ns)
	if err == nil && len(sides) == 0 {
		err = fmt.Errorf("%s %w, or has no veth to this host", source, ErrAbsent)
	}
	return sides, err
}

func outsideOf(locations []Location) (sides []Side) {
	for _, at := range locations {
		sides = append(sides, at.Outside...)
	}
	return sides
}
