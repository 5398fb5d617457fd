package table

import (
	"cmp"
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

// NameFlows gives each flow its subscriber, as packets on a side meet that.
func (t Table) NameFlows(flows []maps.Flow, side policy.SubscriberSide) error {
	return t.withCalendar(func(v *view) error {
		lines := subscriber.NewLines()
		return v.kernel.NameFlows(flows, side, v.now, func(plans map[maps.Row]*maps.NamedPlan) error {
			return v.index.scan(func(e entry) error {
				if _, isWanted := plans[e.row]; !isWanted || e.removed != 0 {
					return nil
				}
				s, err := lines.Decode(strings.Clone(e.line))
				plans[e.row] = s.Named(e.row)
				return err
			})
		})
	})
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
