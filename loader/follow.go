package loader

import (
	"cmp"
	"time"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/policy"
)

// What limits follow on the machine: its clock, and its default routes.

// LocalTime is now, in the zone by which schedules go. It reads the limits' records.
func (l *Loader) LocalTime() time.Time {
	followed, _ := l.Followed() // a record that cannot be read has no schedule to show
	return time.Now().In(part.Zone(l.store, followed.clockDir))
}

// ClockID changes when limits with a schedule need setting again, as it does with the time zone.
func (l *Loader) ClockID(followed Followed) string {
	return part.LocalClock(l.store, followed.clockDir).ID()
}

// Followed says what a service must watch for the limits that there are.
type Followed struct {
	Clock bool
	// OnDefault has the ids of the limits that default names. Routes must be watched for them.
	OnDefault []string
	// Holders is for temporary limits, whose processes may be killed.
	Holders bool

	clockDir string
}

// Followed reads the limits' records, and not the kernel.
func (l *Loader) Followed() (followed Followed, err error) {
	records, err := l.store.Everything()
	for _, rec := range records {
		if rev := rec.Latest(); rec.ID.Holder() != "" {
			followed.Holders = true
		} else if rev != nil {
			followed.Clock, followed.clockDir = followed.Clock || rev.Clock != "", cmp.Or(followed.clockDir, rev.ClockDir)
			if rec.Target.Kind == policy.Interface && hasDefault(rev.Asked()) {
				followed.OnDefault = append(followed.OnDefault, string(rec.ID))
			}
		}
	}
	return followed, err
}
