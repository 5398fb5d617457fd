package usage

import (
	"errors"
	"fmt"
	gomaps "maps"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// Series is whose traffic a history holds. Target is an account, and Rule is empty for the whole target's.
type Series struct{ Target, Direction, Rule string }

// Counter is a reading of one of the kernel's counters, which only grows.
type Counter struct {
	// ID is never the same for two counters, even after a reboot.
	ID string
	Series
	// Owner, if set, is what the target is called at this reading.
	Owner    Owner
	ResetDay uint8
	// Base is what it had when its history began.
	Base, Count maps.Count
	// Began and Read are times since boot.
	Began, Read time.Duration
}

// KeepLast hands the last readings of counters that are about to go to the next save.
func (k Keeper) KeepLast(counters []Counter) error {
	for _, counter := range counters {
		if err := writeScratch(k.scratch, lastKind+counter.ID, counter); err != nil {
			return err
		}
	}
	return k.askForSaver()
}

// noP95 is in the place of a percentile that is not worked out.
const noP95 = -1

// The store's notes on the history.
const historyShelf, tidiedKey = "history", "tidied"

// recorder enters traffic in the history, within one of the store's writes.
type recorder struct {
	*store.Store
	// now has the zone in which days begin.
	now maps.Moment
	// looked is the time since boot up to which all is entered.
	looked     time.Duration
	hasWritten bool
}

func newRecorder(s *store.Store, now maps.Moment, zone *time.Location, looked time.Duration) (*recorder, error) {
	// While the clock is not set, the last day on record is nearer to the truth.
	if now.Wall.Before(earliestToday) {
		last, err := s.Time(historyShelf, tidiedKey)
		if now.Wall = today(last); err != nil {
			return nil, err
		}
	}
	now.Wall = now.Wall.In(zone)
	return &recorder{Store: s, now: now, looked: looked}, nil
}

// wall goes by the time since boot, so an interval has its true length however the clock was set meanwhile.
func (r *recorder) wall(sinceBoot time.Duration) time.Time {
	return r.now.Wall.Add(sinceBoot - r.now.SinceBoot)
}

// enter adds what a counter has grown by since it was last entered, evenly over the time between.
func (r *recorder) enter(counter Counter, spans ...Span) error {
	cursor, isKnown, err := store.Cursors.Find(r.Store, "counter = ?", counter.ID)
	entered := maps.Count{Packets: uint64(cursor.Packets), Bytes: uint64(cursor.Bytes)}
	if !isKnown {
		// If its cursor may have been lost, what it has counted may be in the history already.
		if entered = counter.Base; r.Lost.After(r.wall(counter.Began)) {
			entered = counter.Count
		}
	}
	growth := counter.Count.Minus(entered)
	if err != nil || isKnown && growth == (maps.Count{}) {
		return err
	}
	passed := interval{r.wall(max(r.looked, counter.Began)), r.wall(counter.Read)}
	for _, span := range spans {
		if err := r.spread(counter, span, passed, growth); err != nil {
			return err
		}
	}
	r.hasWritten, entered = true, entered.Plus(growth)
	return store.Cursors.Put(r.Store, store.Cursor{Counter: counter.ID, Bytes: int64(entered.Bytes), Packets: int64(entered.Packets), Moved: r.now.Wall.Unix()})
}

func (r *recorder) spread(counter Counter, span Span, passed interval, growth maps.Count) error {
	cut := span
	if span == Month {
		cut = Day // any day may start one
	}
	for _, piece := range passed.pieces(cut) {
		part := piece.of(growth)
		if part == (maps.Count{}) {
			continue
		}
		from, to := span.Around(piece.at, counter.ResetDay)
		starts, of := span.key(from), counter.Series
		row, isFound, err := store.History.Find(r.Store, "span = ? AND starts = ? AND "+ofSeries, span, starts, of.Target, of.Direction, of.Rule)
		if err == nil && span == Month && !isFound {
			// After a change to an earlier reset day, the month that is under way goes on.
			row, _, err = store.History.Find(r.Store, "span = ?1 AND starts > ?2 AND starts <= ?3 AND ends > ?3 AND "+ofSeries+" ORDER BY starts DESC",
				span, starts, span.key(piece.at), of.Target, of.Direction, of.Rule)
		}
		if err != nil {
			return err
		}
		err = store.History.Put(r.Store, store.Period{
			Span: string(span), Starts: max(starts, row.Starts), Ends: span.key(to), Target: of.Target, Direction: of.Direction, Rule: of.Rule,
			Bytes: row.Bytes + int64(part.Bytes), Packets: row.Packets + int64(part.Packets), P95: noP95,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const ofSeries = "target = ? AND direction = ? AND rule = ?"

func (r *recorder) enterLimit(counter Counter) error {
	if counter.Rule != "" {
		return r.enter(counter, Hour, Day, Month)
	}
	return r.enter(counter, sample, Hour, Day, Month)
}

// p95 returns the 95th percentile of a month's samples by nearest rank, in bits per second, over all the
// accounts of its owner. A sample with no traffic counts, but not one from before they began or that is still to come.
func p95(s *store.Store, month store.Period, accounts Accounts, now time.Time) (int64, error) {
	if month.P95 != noP95 {
		return month.P95, nil
	}
	starts, ends := Month.timeOf(month.Starts, now.Location()).Unix(), Month.timeOf(month.Ends, now.Location()).Unix()
	samples, from, seconds := map[int64]int64{}, ends, int64(SampleLength/time.Second)
	all := append(accounts.of(accounts.OwnerOf(month.Target)), month.Target)
	slices.Sort(all)
	for _, account := range slices.Compact(all) {
		rows, err := store.History.Select(s, "span = ? AND starts >= ? AND starts < ? AND "+ofSeries, sample, starts, ends, account, month.Direction, "")
		_, hasEarlier, errEarlier := store.History.Find(s, "span IN (?, ?) AND ends <= ? AND "+ofSeries, Day, Month, month.Starts, account, month.Direction, "")
		if err := errors.Join(err, errEarlier); err != nil {
			return noP95, err
		}
		for _, row := range rows {
			samples[row.Starts], from = samples[row.Starts]+row.Bytes, min(from, row.Starts)
		}
		if hasEarlier {
			from = starts
		}
	}
	if len(samples) == 0 {
		return noP95, nil
	}
	sizes := make([]int64, max((min(ends, now.Unix())-from+seconds-1)/seconds, int64(len(samples))))
	copy(sizes, slices.Collect(gomaps.Values(samples)))
	slices.Sort(sizes)
	return sizes[(95*len(sizes)+99)/100-1] * 8 / seconds, nil
}

// tidy drops what is too old, once a day, and only beside a write that is made anyway.
func (r *recorder) tidy(live []Counter) error {
	now := r.now.Wall
	if last, err := r.Time(historyShelf, tidiedKey); err != nil || !r.hasWritten || now.Sub(last).Abs() < day {
		return err
	}
	if err := r.closeMonths(); err != nil {
		return err
	}
	// However far ahead a wrong clock is, so many of the latest periods stay.
	const tooOld = "span = ?1 AND starts < ?2 AND starts < (SELECT DISTINCT starts FROM %s WHERE span = ?1 ORDER BY starts DESC LIMIT 1 OFFSET ?3)"
	var err error
	for span, kept := range retention {
		before := now.Add(-time.Duration(kept.periods) * kept.length).Unix()
		err = errors.Join(err,
			store.History.Delete(r.Store, fmt.Sprintf(tooOld, "history"), span, before, kept.periods-1),
			store.SubscriberHistory.Delete(r.Store, fmt.Sprintf(tooOld, "subscriber_history"), span, before, kept.periods-1))
	}
	return errors.Join(err, r.dropUnused(live), r.SetTime(historyShelf, tidiedKey, now))
}

// closeMonths works out the percentile of the months that are over, before their samples go.
func (r *recorder) closeMonths() error {
	accounts, err := readAccounts(r.Store)
	if err != nil {
		return err
	}
	months, err := store.History.Select(r.Store, "span = ? AND rule = '' AND p95 = ? AND ends <= ?", Month, noP95, Month.key(r.now.Wall))
	for i := 0; err == nil && i < len(months); i++ {
		if months[i].P95, err = p95(r.Store, months[i], accounts, r.now.Wall); err == nil && months[i].P95 != noP95 {
			err = store.History.Put(r.Store, months[i])
		}
	}
	return err
}

// keptFor is how long the store keeps a count or a cursor that nothing uses. It is more than any window.
const keptFor = 400 * day

func (r *recorder) dropUnused(live []Counter) error {
	longAgo := r.now.Wall.Add(-keptFor)
	old, err := store.Cursors.Select(r.Store, "moved < ?", longAgo.Unix())
	for _, cursor := range old {
		if !slices.ContainsFunc(live, func(counter Counter) bool { return counter.ID == cursor.Counter }) {
			err = errors.Join(err, store.Cursors.Delete(r.Store, "counter = ?", cursor.Counter))
		}
	}
	// The next save puts back one that the kernel still has.
	return errors.Join(err, store.Quotas.Delete(r.Store, "saved_ns < ?", longAgo.UnixNano()))
}
