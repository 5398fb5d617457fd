package maps

import (
	"errors"

	"github.com/nettb/nettb/internal/usage"
)

// StartQuotas gives each of a config's quotas a meter that starts now, and the ledger the calendar
// of that moment's zone. It is for a simulation.
func (l *Ledger) StartQuotas(config Config, now Moment) error {
	calendar := usage.NewCalendar(now.Wall)
	err := l.SetCommon(Common{Calendar: calendar, WallOffset: now.WallOffset})
	for _, quota := range config.Quotas() {
		err = errors.Join(err, l.Put(usage.NewMeter(quota.Meter, usage.WindowOf(quota.Quota), now.Wall, calendar), now))
	}
	return err
}

func (s *Simulator) closeLedger() error {
	if !s.ownsLedger {
		return nil
	}
	return s.Ledger.Close()
}
