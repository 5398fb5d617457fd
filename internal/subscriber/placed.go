package subscriber

import "github.com/nettb/nettb/maps"

// Placed returns what the kernel's table holds of the subscriber in a row.
func (s *Subscriber) Placed(row maps.Row) maps.Placed {
	return maps.Placed{
		Row: row, Addresses: s.AllAddresses(), Site: s.Site, Down: maps.PlanRates(s.Down), Up: maps.PlanRates(s.Up), Quota: s.Quota,
		BoostBytes: s.BoostBytes(), Peak: s.Peak, IsSuspended: s.IsSuspended,
	}
}

// Named is Placed, with the name and the label.
func (s *Subscriber) Named(row maps.Row) *maps.NamedPlan {
	return &maps.NamedPlan{Name: s.Name, Label: s.Label, Placed: s.Placed(row)}
}
