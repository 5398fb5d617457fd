package loader

import (
	"time"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// LeftBehind is what a quota has used in its present window under a name that no limit has any more.
type LeftBehind struct {
	Target, Direction, Rule string
	Used                    uint64
}

// Foresee fills in each quota's UsedUpAt and LeftBehind, for which it reads the store.
func (l *Loader) Foresee(all []Usage, now time.Time) error {
	var quotas []maps.Quota
	var inUse []string
	for _, one := range all {
		if one.Subscriber == "" {
			quotas = append(quotas, one.quota)
		}
	}
	records, err := l.store.All()
	if err != nil {
		return err
	}
	for _, rec := range records {
		for _, quota := range part.Quotas(rec.Latest()) {
			inUse = append(inUse, quota.Name)
		}
	}
	pasts, err := l.store.Usage().Pasts(quotas, inUse)
	zone := l.TimeZone()
	for i := range all {
		var past usage.Past
		if all[i].Subscriber == "" {
			past, pasts = pasts[0], pasts[1:]
		}
		all[i].UsedUpAt = all[i].forecast(past.Since, now.In(zone))
		for _, count := range past.LeftBehind {
			name := maps.ParseQuotaName(count.Name)
			all[i].LeftBehind = append(all[i].LeftBehind, LeftBehind{name.Target, name.Direction, name.Rule, count.Used()})
		}
	}
	return err
}

// forecast goes by the mean pace since the window began, or since counting did if that is later.
func (u Usage) forecast(countsSince, now time.Time) time.Time {
	// In less than this part of a window, one download looks like a pace.
	const leastPart = 50
	if u.Quota.Window == policy.Sliding || u.Used == 0 || u.IsExhausted() {
		return time.Time{}
	}
	start := usage.WindowStart(maps.QuotaCount{Window: maps.WindowOf(u.Quota), Ends: u.Resets}, now.Location())
	elapsed := min(now.Sub(start), now.Sub(countsSince), now.Sub(u.UnknownBefore))
	left := float64(elapsed) * float64(u.Left()) / float64(u.Used)
	if elapsed < u.Resets.Sub(start)/leastPart || left >= float64(u.Resets.Sub(now)) {
		return time.Time{}
	}
	return now.Add(time.Duration(left))
}
