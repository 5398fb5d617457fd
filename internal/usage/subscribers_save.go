package usage

import (
	"errors"
	gomaps "maps"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

const (
	// batchBytes is about the most that is written in one step, so that no other writer waits long.
	batchBytes = 1 << 20
	// instanceShelf notes, by table, which instance of it the store has been in step with since it was last damaged.
	instanceShelf = "instance"
)

// SaveSubscribers writes a table's counts and their history to the store. It needs no lock, and has
// only a few shards in memory at a time.
func (k Keeper) SaveSubscribers(t table.Table) error {
	return t.Count(func(c *table.Counting) error {
		return k.UseStore(func(s *store.Store) error { return k.saveTable(s, t, c, table.EveryShard) })
	})
}

// SaveShards implements table.Keeper.
func (k Keeper) SaveShards(t table.Table, c *table.Counting, isDue func(shard int) bool) error {
	return k.UseStore(func(s *store.Store) error { return k.saveTable(s, t, c, isDue) })
}

// tableSaver is one save of a table.
type tableSaver struct {
	*recorder
	*table.Counting
	file string
	// ledgers are the table's, of which the last is open.
	ledgers []string
	pieces  []piece
	// dayStarts has the start of each piece's day, and days the history that was read last.
	dayStarts []int64
	days      map[daysKey][]dated
	// months has the start of each piece's month, by reset day.
	months map[uint8][]int64
	// isPartial is set if the table began without what was saved. IsUnknown is set if the store
	// may have lost shards whose counts the table holds.
	isPartial, isUnknown bool
	isEntered            map[string]bool

	// The rest is what the next step writes, and then raises in the kernel.
	counts  []store.Shard
	history []store.ShardPeriod
	bytes   int
	raised  []table.Counts
}

func (k Keeper) saveTable(s *store.Store, t table.Table, c *table.Counting, isDue func(shard int) bool) (err error) {
	saver := &tableSaver{Counting: c, file: t.Name(), months: map[uint8][]int64{}, isPartial: k.scratch.has(partialKind + t.Name()), isEntered: map[string]bool{}}
	now := c.Now().Moment
	if saver.recorder, err = newRecorder(s, now, k.Zone(), k.scratch.looked(t.Name())); err != nil {
		return err
	} else if saver.looked == 0 {
		saver.looked = now.SinceBoot
	}
	if saver.ledgers, err = ledgersOf(s, t.Name()); err != nil {
		return err
	}
	saver.pieces = interval{saver.wall(saver.looked), saver.now.Wall}.pieces(Day)
	saver.dayStarts = startsOf(saver.pieces, Day, 0)
	inStep, err := s.Note(instanceShelf, t.Name())
	step := c.Instance() + " " + s.Lost.UTC().Format(time.RFC3339Nano)
	// A table that has started from the store as it is now has nothing that the store has lost.
	saver.isUnknown = !s.Lost.IsZero() && string(inStep) != step && !c.Lost().Equal(s.Lost) && !saver.isPartial
	entered := readScratch[enteredReading](k.scratch, enteredKind+t.Name())
	gomaps.DeleteFunc(entered, func(_ string, reading enteredReading) bool { return !isDue(table.ShardOf(reading.Name)) })
	for _, reading := range entered {
		saver.isEntered[reading.Name] = true
		err = errors.Join(err, s.SetTime(enteredShelf+" "+t.Name(), reading.Name, reading.At))
	}
	isWhole := true
	for number := 0; err == nil && number < table.Shards; number++ {
		if !isDue(number) {
			isWhole = false
		} else if err = saver.saveShard(number); err == nil && saver.bytes >= batchBytes {
			err = saver.flush()
		}
	}
	if err == nil {
		err = saver.flush()
	}
	if err == nil && !isWhole {
		return removeScratch(entered)
	}
	if err == nil && saver.isUnknown {
		err = store.Notes.Put(s, store.Note{Shelf: instanceShelf, Key: t.Name(), Value: []byte(step)})
	}
	if err != nil {
		return err
	}
	return errors.Join(removeScratch(entered), os.RemoveAll(k.scratch.path(partialKind+t.Name())), writeScratch(k.scratch, lookedKind+t.Name(), now.SinceBoot))
}

// periodKey names a row of a shard's history.
type periodKey struct {
	span   Span
	starts int64
}

func (s *tableSaver) saveShard(number int) error {
	all, err := s.Shard(number)
	if err != nil || len(all) == 0 {
		return err
	}
	shard, isFound, err := readShard(s.Store, s.file, number)
	if err != nil {
		return err
	}
	find, passed, isListed := shard.finder(), map[periodKey]*traffic{}, make(map[string]bool, len(all))
	adds := s.isPartial && shard.Instance != s.Instance()
	hasChanged := adds
	for i := range all {
		counts := &all[i]
		saved, _ := find(counts.Name)
		before := saved.counts()
		isListed[counts.Name] = true
		if err := s.reconcile(number, counts, saved, &before, adds); err != nil {
			return err
		}
		if counts.Down == before.Down && counts.Up == before.Up && counts.Removed == before.Removed && isTheSame(before.QuotaCount, counts.QuotaCount, s.Now()) {
			continue
		}
		if saved.set(counts); isFound || !s.isUnknown {
			s.spreadGrowth(passed, counts, &before)
		}
		hasChanged = true
	}
	if !hasChanged {
		return nil
	}
	shard.Instance = s.Instance()
	shard.Subscribers = slices.DeleteFunc(shard.Subscribers, func(saved savedSubscriber) bool {
		return saved.Counters == nil || !isListed[saved.Name] && saved.isForgotten(s.now)
	})
	return s.queue(number, shard, passed)
}

// reconcile turns what the kernel has counted for a subscriber into what it should have, given what
// was saved. With adds, the kernel's counts began from nothing.
func (s *tableSaver) reconcile(number int, counts *table.Counts, saved *savedSubscriber, before *table.Counts, adds bool) error {
	if adds {
		theirs := numbersOf(&before.SubscriberCounts)
		for i, own := range numbersOf(&counts.SubscriberCounts) {
			*own += *theirs[i]
		}
	}
	isRaised := raiseCounters(counts, before) || adds
	now, own, old := s.Now(), counts.QuotaCount, before.QuotaCount
	switch hasOwn := own.Window != (maps.Window{}); {
	case old.Window == maps.Window{} || s.isEntered[counts.Name]:
	case !hasOwn:
		counts.QuotaCount, isRaised = old, true
	case adds:
		counts.QuotaCount = old.In(own.Window, now.Wall, now.Calendar).Plus(own.Used())
	default:
		used, err := s.windowUse(number, counts, saved, before)
		if err != nil {
			return err
		} else if used != own.Used() {
			counts.QuotaCount = own.Reading(used)
			if err := s.Correct(counts, own.Used()); err != nil {
				return err
			}
		}
	}
	if isRaised {
		s.raised = append(s.raised, *counts)
	}
	return nil
}

// windowUse returns what a subscriber's quota has used. The kernel carries a count whole into a new
// window, and forgets it as a short one turns. Here a window gets its own use, and one that returns its count.
func (s *tableSaver) windowUse(number int, counts *table.Counts, saved *savedSubscriber, before *table.Counts) (uint64, error) {
	now, own, old := s.Now(), counts.QuotaCount, before.QuotaCount
	passed, passedBefore := counts.Down.Passed.Bytes+counts.Up.Passed.Bytes, before.Down.Passed.Bytes+before.Up.Passed.Bytes
	if own.Window == old.Window {
		if now.Wall.Before(old.Ends) && old.Ends.Sub(now.Wall) <= old.Window.Step() && own.Used() < old.Used() {
			return old.Used() + passed - passedBefore, nil
		}
		return own.Used(), nil
	}
	if waiting, isWaiting := saved.park(own.Window, passedBefore, now.Wall); isWaiting {
		return waiting.Count.count("").Used() + passed - waiting.Passed, nil
	} else if isAboutAsLong(old.Window, own.Window) {
		return own.Used(), nil
	}
	return ownUse(old.At(now.Wall, now.Calendar).Plus(passed-passedBefore), own, s.now.Wall.Location(), func(within interval) (uint64, error) {
		sum, err := s.spentBy(number, counts.Name, within)
		if !within.to.Before(now.Wall) {
			sum += passed - passedBefore
		}
		return sum, err
	})
}

func (s *tableSaver) spentBy(number int, name string, within interval) (sum uint64, err error) {
	zone := s.now.Wall.Location()
	from := Day.key(within.from.In(zone))
	days, isRead := s.days[daysKey{number, from}]
	if !isRead {
		for _, ledger := range s.ledgers {
			some, err := readTraffic(s.Store, "span = ? AND file = ? AND shard = ? AND starts >= ?", Day, ledger, number, from)
			if days = append(days, some...); err != nil {
				return 0, err
			}
		}
		s.days = map[daysKey][]dated{{number, from}: days}
	}
	for _, one := range days {
		if i := slices.Index(one.Names, name); i >= 0 {
			down, up := one.at(i)
			starts, ends := Day.Around(Day.timeOf(one.starts, zone), 0)
			sum += within.share(down.Bytes+up.Bytes, starts, ends, s.now.Wall)
		}
	}
	return sum, nil
}

type daysKey struct {
	shard int
	from  int64
}

// spreadGrowth adds what a subscriber has passed since the last save to the days and months in which it did.
func (s *tableSaver) spreadGrowth(passed map[periodKey]*traffic, counts, before *table.Counts) {
	down, up := counts.Down.Passed.Minus(before.Down.Passed), counts.Up.Passed.Minus(before.Up.Passed)
	months := s.startsOf(counts.QuotaCount.Window.ResetDay)
	for i, piece := range s.pieces {
		down, up := piece.of(down), piece.of(up)
		if down == (maps.Count{}) && up == down {
			continue
		}
		for _, key := range [...]periodKey{{Day, s.dayStarts[i]}, {Month, months[i]}} {
			if passed[key] == nil {
				passed[key] = new(traffic)
			}
			passed[key].add(counts.Name, down, up)
		}
	}
}

func (s *tableSaver) startsOf(resetDay uint8) []int64 {
	if s.months[resetDay] == nil {
		s.months[resetDay] = startsOf(s.pieces, Month, resetDay)
	}
	return s.months[resetDay]
}

func startsOf(pieces []piece, span Span, resetDay uint8) (all []int64) {
	for _, piece := range pieces {
		starts, _ := span.Around(piece.at, resetDay)
		all = append(all, span.key(starts))
	}
	return all
}

// queue has the next step write a shard's counts and its history together.
func (s *tableSaver) queue(number int, shard *savedShard, passed map[periodKey]*traffic) (err error) {
	row := store.Shard{File: s.file, Number: int64(number)}
	if row.Data, err = encodeData(shard); err != nil {
		return err
	}
	s.counts, s.bytes = append(s.counts, row), s.bytes+len(row.Data)
	row.File = s.ledgers[len(s.ledgers)-1]
	for key, more := range passed {
		found, err := readTraffic(s.Store, "span = ? AND file = ? AND shard = ? AND starts = ?", key.span, row.File, number, key.starts)
		if err != nil {
			return err
		}
		sum := append(found, dated{traffic: new(traffic)})[0].traffic
		sum.merge(more)
		if row.Data, err = encodeData(sum); err != nil {
			return err
		}
		s.history, s.bytes = append(s.history, store.ShardPeriod{Span: string(key.span), Starts: key.starts, Shard: row}), s.bytes+len(row.Data)
	}
	return nil
}

// flush raises the kernel's counts last. If it is killed before, the next save finds them too low, and does.
func (s *tableSaver) flush() (err error) {
	if s.counts != nil {
		err = s.Write(func() (err error) {
			for i := 0; err == nil && i < len(s.counts); i++ {
				err = store.SubscriberCounts.Put(s.Store, s.counts[i])
			}
			for i := 0; err == nil && i < len(s.history); i++ {
				err = store.SubscriberHistory.Put(s.Store, s.history[i])
			}
			return err
		})
	}
	for i := 0; err == nil && i < len(s.raised); i++ {
		err = s.Raise(&s.raised[i])
	}
	s.counts, s.history, s.raised, s.bytes = nil, nil, nil, 0
	return err
}
