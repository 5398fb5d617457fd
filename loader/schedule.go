package loader

import (
	"time"

	"github.com/nettb/nettb/internal/engine/part"
)

// LocalTime is now, in the zone by which schedules and quotas go.
func (l *Loader) LocalTime() time.Time { return time.Now().In(l.store.Usage().Zone()) }

// ClockID changes when limits with a schedule need setting again, as it does with the time zone.
func (l *Loader) ClockID() string { return part.LocalClock(l.store).ID() }
