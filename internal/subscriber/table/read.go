package table

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Member is a subscriber, and what it has used.
type Member struct {
	subscriber.Subscriber
	maps.SubscriberCounts
	// IsRemoved is set for a name that only has its counts left.
	IsRemoved bool
}

// Members reads the whole table, in the order of the names.
func (t Table) Members() (members []*Member, err error) {
	err = t.withCalendar(func(v *view) error {
		lines := subscriber.NewLines()
		return v.index.scan(func(e entry) (err error) {
			member := &Member{Subscriber: subscriber.Subscriber{Name: e.name()}, IsRemoved: e.removed != 0}
			if !member.IsRemoved {
				if member.Subscriber, err = lines.Decode(e.line); err != nil {
					return err
				}
			}
			members = append(members, member)
			member.SubscriberCounts, err = v.kernel.Counts(e.row, v.now)
			return err
		})
	})
	slices.SortFunc(members, func(a, b *Member) int { return cmp.Compare(a.Name, b.Name) })
	return members, err
}

// ByAddress returns the subscriber that has each address, where one does, as packets with that address
// on a side meet it.
func (t Table) ByAddress(addresses []netip.Addr, side policy.SubscriberSide) (map[netip.Addr]*maps.FlowSubscriber, error) {
	byAddress := map[netip.Addr]*maps.FlowSubscriber{}
	err := t.withCalendar(func(v *view) error {
		rows, err := v.kernel.RowsOf(addresses)
		if err != nil {
			return err
		}
		found, lines := map[maps.Row]*maps.FlowSubscriber{}, subscriber.NewLines()
		for address, row := range rows {
			if found[row] == nil {
				found[row] = new(maps.FlowSubscriber)
			}
			byAddress[address] = found[row]
		}
		return v.index.scan(func(e entry) error {
			if found[e.row] == nil || e.removed != 0 {
				return nil
			}
			s, err := lines.Decode(strings.Clone(e.line))
			if err == nil {
				*found[e.row], err = v.kernel.AsMet(s.Name, s.Placed(e.row), side, v.now)
			}
			return err
		})
	})
	return byAddress, err
}

func (x *nameIndex) nameOf(row maps.Row) (name string, err error) {
	err = x.scan(func(e entry) error {
		if e.row == row {
			name = e.name()
		}
		return nil
	})
	return name, err
}
