package maps

import (
	"errors"
)

// StartQuotas gives each of a config's quotas a count that starts now, and the quota table the calendar
// of that moment's zone. It is for a simulation.
func (t *QuotaTable) StartQuotas(config Config, now Moment) error {
	calendar := NewCalendar(now.Wall)
	err := t.SetCommon(Common{Calendar: calendar, WallOffset: now.WallOffset})
	for _, quota := range config.Quotas() {
		err = errors.Join(err, t.Put(NewQuotaCount(quota.Name, WindowOf(quota.Quota), now.Wall, calendar), now))
	}
	return err
}

func (s *Simulator) closeQuotaTable() error {
	if !s.ownsQuotaTable {
		return nil
	}
	return s.QuotaTable.Close()
}
