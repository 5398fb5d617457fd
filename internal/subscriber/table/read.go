package table

import (
	"fmt"
	"strings"
	"time"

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
	// IsByHand is set if its plan is not its file's, and IsInFile if that has the name at all.
	IsByHand, IsInFile bool
}

// Each visits the members that are wanted, in no order, and keeps none. When isWanted meets one, that
// has no counts yet.
func (t Table) Each(isWanted func(*Member) bool, visit func(*Member)) error {
	return t.withCalendar(func(v *view) error {
		lines := subscriber.NewLines()
		return v.index.scan(func(e entry) error {
			member, err := e.member(lines)
			if err != nil || !isWanted(member) {
				return err
			}
			if member.SubscriberCounts, err = v.kernel.CopyCounts(e.row, v.now); err == nil {
				visit(member)
			}
			return err
		})
	})
}

// member copies the line, so that one which is kept does not hold on to its whole file.
func (e entry) member(lines subscriber.Lines) (m *Member, err error) {
	m = &Member{IsRemoved: e.removed != 0, IsByHand: e.standing().IsByHand(), IsInFile: e.filed != ""}
	if m.IsRemoved {
		m.Name = strings.Clone(e.name())
	} else {
		m.Subscriber, err = lines.Decode(strings.Clone(e.line))
	}
	return m, err
}

// Find returns the member of a name or, failing that, the one that has such an address. It also
// returns the end of its trial by hand, if it has one.
func (t Table) Find(text string) (member *Member, until time.Time, err error) {
	err = t.withCalendar(func(v *view) error {
		if err := v.index.readShard(shardOf(text)); err != nil {
			return err
		}
		e := v.index.get(text)
		if address, notOne := subscriber.ParseAddress(text); notOne == nil && e.planLine() == "" {
			row, _, err := v.kernel.RowOf(address)
			if err == nil && row != 0 {
				e, err = v.index.entryAt(row)
			}
			if err != nil {
				return err
			}
		}
		if e.row == 0 {
			return fmt.Errorf("%s %w", policy.Quote(text), ErrNoSuchName)
		}
		all, err := t.trials()
		if until = all.last(e.name()).Until; err != nil {
			return err
		}
		if member, err = e.member(subscriber.NewLines()); err == nil {
			member.SubscriberCounts, err = v.kernel.CopyCounts(e.row, v.now)
		}
		return err
	})
	return member, until, err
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
