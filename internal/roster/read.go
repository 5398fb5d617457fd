package roster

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
	maps.Account
	// IsRemoved is set for a name that only has its counts left.
	IsRemoved bool
}

// Members reads the whole roster, in the order of the names.
func (r Roster) Members() (members []*Member, err error) {
	err = r.withCalendar(func(v *view) error {
		lines := subscriber.NewLines()
		return v.book.scan(func(e entry) (err error) {
			member := &Member{Subscriber: subscriber.Subscriber{Name: e.name()}, IsRemoved: e.removed != 0}
			if !member.IsRemoved {
				if member.Subscriber, err = lines.Decode(e.line); err != nil {
					return err
				}
			}
			members = append(members, member)
			member.Account, err = v.table.Account(e.row, v.now)
			return err
		})
	})
	slices.SortFunc(members, func(a, b *Member) int { return cmp.Compare(a.Name, b.Name) })
	return members, err
}

// Owners returns the subscriber that has each address, where one does, as packets with that address
// on a side meet it.
func (r Roster) Owners(addresses []netip.Addr, side policy.SubscriberSide) (map[netip.Addr]*maps.FlowSubscriber, error) {
	owners := map[netip.Addr]*maps.FlowSubscriber{}
	err := r.withCalendar(func(v *view) error {
		rows, err := v.table.OwnersOf(addresses)
		if err != nil {
			return err
		}
		found, lines := map[maps.Row]*maps.FlowSubscriber{}, subscriber.NewLines()
		for address, row := range rows {
			if found[row] == nil {
				found[row] = new(maps.FlowSubscriber)
			}
			owners[address] = found[row]
		}
		return v.book.scan(func(e entry) error {
			if found[e.row] == nil || e.removed != 0 {
				return nil
			}
			s, err := lines.Decode(strings.Clone(e.line))
			if err == nil {
				*found[e.row], err = v.table.AsMet(maps.Placed{Row: e.row, Subscriber: &s}, side, v.now)
			}
			return err
		})
	})
	return owners, err
}

func (b *book) nameOf(row maps.Row) (name string, err error) {
	err = b.scan(func(e entry) error {
		if e.row == row {
			name = e.name()
		}
		return nil
	})
	return name, err
}
