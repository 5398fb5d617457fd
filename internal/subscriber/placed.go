package subscriber

import "github.com/nettb/nettb/maps"

// Placed returns what the kernel's table holds of the subscriber in a row.
func (s *Subscriber) Placed(row maps.Row) maps.Placed {
	return maps.Placed{Row: row, Addresses: s.Addresses, Site: s.Site, Down: maps.PlanRates(s.Down), Up: maps.PlanRates(s.Up), Quota: s.Quota}
}
