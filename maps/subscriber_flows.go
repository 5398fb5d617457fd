package maps

import (
	"net/netip"

	"github.com/nettb/nettb/policy"
)

// FlowSubscriber is a subscriber as its flows in one direction meet it.
type FlowSubscriber struct {
	Name string
	// Rate is its plan's, or the slower one that holds beyond its quota. It is zero for no limit.
	Rate policy.Rate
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

// AsMet returns a subscriber as its packets on a side meet it now.
func (t *SubscriberTable) AsMet(name string, s Placed, side policy.SubscriberSide, now Date) (FlowSubscriber, error) {
	met := FlowSubscriber{name, s.Down.Rate}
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
