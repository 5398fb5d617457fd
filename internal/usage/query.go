package usage

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// Query chooses some of the history.
type Query struct {
	Span Span
	// From and To, where set, keep to the periods that start at From or later, and before To.
	From, To time.Time
	// Label returns the Target of an account's periods in a direction, or nothing to leave them out.
	// Those with one label are added up.
	Label func(account, direction string) string
	// With none of these, it is for the whole target's traffic.
	Rule, Subscriber string
	AllSubscribers   bool
}

// IsOfSubscribers reports whether it asks for one subscriber or for all.
func (q Query) IsOfSubscribers() bool { return q.AllSubscribers || q.Subscriber != "" }

// bounds returns the keys of the starts that it asks for: from one, and up to the other.
func (q Query) bounds(zone *time.Location) (from, to int64) {
	firstFrom := func(at time.Time) int64 {
		key := q.Span.key(at.In(zone))
		if q.Span.timeOf(key, zone).Before(at) {
			key++
		}
		return key
	}
	if from, to = firstFrom(q.From), math.MaxInt64; !q.To.IsZero() {
		to = firstFrom(q.To)
	}
	return from, to
}

// Period is the traffic of a name in one span of time.
type Period struct {
	Series
	Subscriber string
	// Starts is in the zone in which days begin.
	Starts time.Time
	maps.Count
	// P95 is in bits per second, and nil but for a target's month.
	P95 *uint64
}

func comparePeriods(a, b Period) int {
	return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Subscriber, b.Subscriber), cmp.Compare(a.Direction, b.Direction), a.Starts.Compare(b.Starts))
}

// addUp sorts periods, and makes one of those that a name has had under several accounts or files.
func addUp(all []Period) []Period {
	slices.SortFunc(all, comparePeriods)
	merged := all[:0]
	for _, period := range all {
		if last := len(merged) - 1; last >= 0 && comparePeriods(merged[last], period) == 0 {
			merged[last].Count = merged[last].Plus(period.Count)
		} else {
			merged = append(merged, period)
		}
	}
	return merged
}

// History hands visit the periods that had traffic, some at a time. Lost, if set, says that any of
// them may lack traffic from before that time.
func (k Keeper) History(q Query, visit func([]Period) error) (lost time.Time, err error) {
	if !k.hasSaved() {
		return lost, nil
	} else if q.IsOfSubscribers() {
		return k.subscriberHistory(q, visit)
	}
	var all []Period
	err = k.UseStore(func(s *store.Store) (err error) {
		lost = s.Lost
		all, err = limitHistory(s, q, time.Now().In(k.Zone()))
		return err
	})
	if err != nil {
		return lost, err
	}
	return lost, visit(all)
}

func limitHistory(s *store.Store, q Query, now time.Time) (all []Period, err error) {
	from, to := q.bounds(now.Location())
	rows, err := store.History.Select(s, "span = ? AND starts >= ? AND starts < ? AND rule = ?", q.Span, from, to, q.Rule)
	accounts, errAccounts := readAccounts(s)
	if err := errors.Join(err, errAccounts); err != nil {
		return nil, err
	}
	for _, row := range rows {
		label := q.Label(row.Target, row.Direction)
		if label == "" {
			continue
		}
		period := Period{
			Series: Series{label, row.Direction, row.Rule}, Starts: q.Span.timeOf(row.Starts, now.Location()),
			Count: maps.Count{Packets: uint64(row.Packets), Bytes: uint64(row.Bytes)},
		}
		if q.Span == Month && q.Rule == "" {
			if rate, err := p95(s, row, accounts, now); err != nil {
				return nil, err
			} else if rate != noP95 {
				period.P95 = new(uint64(rate))
			}
		}
		all = append(all, period)
	}
	return addUp(all), nil
}
