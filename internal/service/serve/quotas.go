package serve

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const (
	quotaPoll = time.Second
	// How long a quota stays out of the log after a reset. A short window would otherwise fill the log.
	quietAfterReset = time.Minute
)

// quotaWatch logs when a quota is used up, and when it resets.
type quotaWatch struct {
	mutex  sync.Mutex
	limits []loader.Status

	known map[string]watchedQuota
}

type watchedQuota struct {
	loader.Usage
	quietUntil time.Time
}

// watch replaces the limits whose quotas are looked at.
func (w *quotaWatch) watch(limits []loader.Status) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.limits = slices.DeleteFunc(slices.Clone(limits), func(limit loader.Status) bool { return len(limit.Usage) == 0 })
}

func (w *quotaWatch) watched() []loader.Status {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.limits
}

// note compares a reading of all quotas with the one before.
func (w *quotaWatch) note(log *slog.Logger, all []loader.Usage, now time.Time) {
	known := map[string]watchedQuota{}
	for _, usage := range loader.DistinctUsage(all) {
		name := usage.Name()
		known[name] = w.known[name].follow(log, usage, now)
	}
	w.known = known
}

func (was watchedQuota) follow(log *slog.Logger, usage loader.Usage, now time.Time) watchedQuota {
	if now.Before(was.quietUntil) {
		return was
	}
	say := func(level slog.Level, message string, more ...slog.Attr) {
		log.With("target", usage.Target.String(), "direction", usage.Directions(), "rule", usage.Rule, "quota", usage.Quota.Allowance.String()).
			LogAttrs(context.Background(), level, message, append(more, slog.Time("resets", usage.Resets))...)
	}
	wasExhausted := was.Used > 0 && was.IsExhausted()
	hasEnded := was.Used > 0 && usage.Quota == was.Quota && usage.Quota.Window != policy.Sliding &&
		usage.Resets.Sub(was.Resets) > usage.Quota.Allowance.Period.Length()/2
	switch {
	case hasEnded || wasExhausted && !usage.IsExhausted():
		say(slog.LevelInfo, "quota reset")
		if was.Used = 0; wasExhausted && usage.Quota.Allowance.Period.Length() < quietAfterReset {
			return watchedQuota{quietUntil: now.Add(quietAfterReset)}
		}
		return was.follow(log, usage, now)
	case usage.IsExhausted() && !wasExhausted:
		say(slog.LevelWarn, "quota exhausted", slog.String("state", usage.State()))
	}
	return watchedQuota{Usage: usage}
}

// followQuotas runs beside the passes, so that a long one delays no line of the log.
func (s *service) followQuotas(ctx context.Context) error {
	faults := journal{log: s.Log}
	for polls := time.Tick(quotaPoll); ; faults.endRound() {
		select {
		case <-ctx.Done():
			return nil
		case <-polls:
			all, err := s.Loader.Usage(s.quotas.watched()...)
			if faults.report(err); err == nil {
				s.quotas.note(s.Log, all, time.Now())
			}
		}
	}
}
