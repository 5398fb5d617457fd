package maps

import (
	"net/netip"
	"slices"

	"github.com/nettb/nettb/policy"
)

// FlowSubscriber is a subscriber as its flows in one direction meet it.
type FlowSubscriber struct {
	Name, Label, Site string
	// Rate is its plan's, or the slower one that holds beyond its quota. It is zero for no limit.
	Rate policy.Rate
}

// Title is the name, with the label beside it.
func (s FlowSubscriber) Title() string {
	if s.Label == "" || s.Label == s.Name {
		return s.Name
	}
	return s.Name + " (" + s.Label + ")"
}

// At returns the address on a side.
func (k FlowKey) At(side policy.SubscriberSide) netip.Addr {
	if side == policy.SubscriberSrc {
		return k.Src
	}
	return k.Dst
}

// SubscriberName is empty for a flow of no subscriber.
func (f *Flow) SubscriberName() string {
	if f.Subscriber == nil {
		return ""
	}
	return f.Subscriber.Name
}

// Site is that of the flow's subscriber, if it has one.
func (f *Flow) Site() string {
	if f.Subscriber == nil {
		return ""
	}
	return f.Subscriber.Site
}

// SubscriberTitle is SubscriberName with the label.
func (f *Flow) SubscriberTitle() string {
	if f.Subscriber == nil {
		return ""
	}
	return f.Subscriber.Title()
}

// NameFlows gives each flow its subscriber, as packets on a side meet that now. The function find
// fills in those of some rows that have a plan.
//
// A flow's entry has no MAC address, so it stays with the subscriber that its last packet met if
// that one has any. Otherwise it follows its IP address.
func (t *SubscriberTable) NameFlows(flows []Flow, side policy.SubscriberSide, now Date, find func(map[Row]*NamedPlan) error) error {
	rows, plans := map[netip.Addr]Row{}, map[Row]*NamedPlan{}
	for i := range flows {
		address := flows[i].At(side)
		if _, isKnown := rows[address]; !isKnown && address.IsValid() {
			row, _, err := t.RowOf(SubscriberAddress{Prefix: netip.PrefixFrom(address, address.BitLen())})
			if err != nil {
				return err
			}
			rows[address], plans[row] = row, nil
		}
		plans[flows[i].lastRow] = nil
	}
	if err := find(plans); err != nil {
		return err
	}
	met := map[Row]*FlowSubscriber{}
	for row, plan := range plans {
		if plan != nil {
			one, err := t.asMet(plan, side, now)
			if err != nil {
				return err
			}
			met[row] = &one
		}
	}
	for i := range flows {
		row := flows[i].lastRow
		if plans[row] == nil || !slices.ContainsFunc(plans[row].Addresses, SubscriberAddress.IsMAC) {
			row = rows[flows[i].At(side)]
		}
		flows[i].Subscriber = met[row]
	}
	return nil
}

// NamedPlan is a subscriber in its row, with what the kernel does not know.
type NamedPlan struct {
	Name, Label string
	Placed
}

func (t *SubscriberTable) asMet(s *NamedPlan, side policy.SubscriberSide, now Date) (FlowSubscriber, error) {
	met := FlowSubscriber{s.Name, s.Label, s.Site, s.Down.Rate}
	if side == policy.SubscriberSrc {
		met.Rate = s.Up.Rate
	}
	if s.Quota.IsZero() {
		return met, nil
	}
	counts, err := t.Counts(s.Row, now)
	if counts.QuotaCount.Used() >= s.Quota.Allowance.Amount.Amount {
		if slowed := s.Quota.Over.Rate(); !slowed.IsZero() && (met.Rate.IsZero() || slowed.PerSecond < met.Rate.PerSecond) {
			met.Rate = slowed
		}
	}
	return met, err
}
