package usage

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// savedShard is the data of a row of store.SubscriberCounts. Its counters are also the cursors of the
// subscribers' history: what the kernel has beyond them is not entered yet. So the kernel's are
// never raised to more than is saved.
type savedShard struct {
	// Instance is that of the kernel's table that it was last saved from.
	Instance    string
	Subscribers []savedSubscriber
}

type savedSubscriber struct {
	Name    string
	Removed int64
	// Counters are what numbersOf lists.
	Counters []uint64
	Quota    savedCount
	// Waiting has the counts of the windows that its quota had before.
	Waiting []waitingCount
}

// waitingCount is a count that a quota has left, and the bytes that its subscriber had passed by then.
type waitingCount struct {
	Count  savedCount
	Passed uint64
}

// park lets the saved count wait, and takes out the one of the next window if that is not over.
func (s *savedSubscriber) park(next maps.Window, passed uint64, now time.Time) (found waitingCount, isFound bool) {
	all := slices.Concat(s.Waiting, []waitingCount{{s.Quota, passed}})
	s.Waiting = nil
	for _, one := range all {
		switch {
		case !now.Before(time.Unix(0, one.Count.Ends)):
		case one.Count.window() == next:
			found, isFound = one, true
		default:
			s.Waiting = append(s.Waiting, one)
		}
	}
	return found, isFound
}

const numbersEach = 22

// numbersOf lists the counters in the order in which they are saved.
func numbersOf(of *maps.SubscriberCounts) (numbers [numbersEach]*uint64) {
	next := numbers[:0]
	for _, c := range [...]*maps.Counters{&of.Down, &of.Up} {
		for _, count := range [...]*maps.Count{&c.Passed, &c.Delayed, &c.Dropped, &c.WouldDrop, &c.WouldDelay} {
			next = append(next, &count.Packets, &count.Bytes)
		}
		next = append(next, &c.Marked)
	}
	return numbers
}

func (s *savedSubscriber) counts() (counts table.Counts) {
	counts.Name, counts.Removed, counts.QuotaCount = s.Name, s.Removed, s.Quota.count("")
	for i, number := range numbersOf(&counts.SubscriberCounts) {
		if i < len(s.Counters) {
			*number = s.Counters[i]
		}
	}
	return counts
}

func (s *savedSubscriber) set(counts *table.Counts) {
	s.Name, s.Removed, s.Quota, s.Counters = counts.Name, counts.Removed, toSaved(counts.QuotaCount), s.Counters[:0]
	if cap(s.Counters) < numbersEach {
		s.Counters = make([]uint64, 0, numbersEach)
	}
	for _, number := range numbersOf(&counts.SubscriberCounts) {
		s.Counters = append(s.Counters, *number)
	}
}

// finder returns a function that finds a name's entry, and adds an empty one if there is none.
// An entry is valid until the next call.
func (s *savedShard) finder() func(name string) (entry *savedSubscriber, isSaved bool) {
	index := make(map[string]int, len(s.Subscribers))
	for i := range s.Subscribers {
		index[s.Subscribers[i].Name] = i
	}
	return func(name string) (*savedSubscriber, bool) {
		i, isSaved := index[name]
		if !isSaved {
			i, s.Subscribers = len(s.Subscribers), append(s.Subscribers, savedSubscriber{Name: name})
		}
		return &s.Subscribers[i], isSaved
	}
}

// traffic is the data of a row of store.SubscriberHistory.
type traffic struct {
	Names []string
	// Numbers has four for each name: the packets and bytes down, and then up.
	Numbers []uint64
}

func (t *traffic) add(name string, down, up maps.Count) {
	t.Names, t.Numbers = append(t.Names, name), append(t.Numbers, down.Packets, down.Bytes, up.Packets, up.Bytes)
}

func (t *traffic) at(i int) (down, up maps.Count) {
	numbers := t.Numbers[4*i:]
	return maps.Count{Packets: numbers[0], Bytes: numbers[1]}, maps.Count{Packets: numbers[2], Bytes: numbers[3]}
}

func (t *traffic) merge(more *traffic) {
	index := make(map[string]int, len(t.Names))
	for i, name := range t.Names {
		index[name] = i
	}
	for from, name := range more.Names {
		to, isKnown := index[name]
		if !isKnown {
			to, index[name] = len(t.Names), len(t.Names)
			t.add(name, maps.Count{}, maps.Count{})
		}
		for i := range 4 {
			t.Numbers[4*to+i] += more.Numbers[4*from+i]
		}
	}
}

func encodeData[T savedShard | traffic](data *T) ([]byte, error) {
	var buffer bytes.Buffer
	err := gob.NewEncoder(&buffer).Encode(data)
	return buffer.Bytes(), err
}

// decodeData takes a row that was not found for an empty one.
func decodeData[T savedShard | traffic](row store.Shard) (*T, error) {
	data := new(T)
	if row.Data == nil {
		return data, nil
	}
	if err := gob.NewDecoder(bytes.NewReader(row.Data)).Decode(data); err != nil {
		return nil, fmt.Errorf("shard %d of %s cannot be read: %w", row.Number, row.File, err)
	}
	return data, nil
}

func readShard(s *store.Store, file string, number int) (shard *savedShard, isFound bool, err error) {
	row, isFound, err := store.SubscriberCounts.Find(s, "file = ? AND shard = ?", file, number)
	if err == nil {
		shard, err = decodeData[savedShard](row)
	}
	return shard, isFound, err
}

// readSaved returns all of a file's subscribers, but for those that have had no plan for long.
func readSaved(s *store.Store, file string, now maps.Moment) (all []table.Counts, err error) {
	for number := range table.Shards {
		shard, _, err := readShard(s, file, number)
		if err != nil {
			return nil, err
		}
		for i := range shard.Subscribers {
			if saved := &shard.Subscribers[i]; !saved.isForgotten(now) {
				all = append(all, saved.counts())
			}
		}
	}
	return all, nil
}

func (s *savedSubscriber) isForgotten(now maps.Moment) bool {
	return s.Removed != 0 && s.Removed < now.Wall.Add(-keptFor).Unix()
}

// raiseSaved brings what is saved of a file's subscribers up to some counts, with no entry in the history.
func raiseSaved(s *store.Store, file string, all []table.Counts, now maps.Date) error {
	byShard := map[int][]*table.Counts{}
	for i := range all {
		byShard[table.ShardOf(all[i].Name)] = append(byShard[table.ShardOf(all[i].Name)], &all[i])
	}
	for number, some := range byShard {
		shard, _, err := readShard(s, file, number)
		if err != nil {
			return err
		}
		find := shard.finder()
		for _, to := range some {
			saved, isSaved := find(to.Name)
			counts := saved.counts()
			if raiseCounters(&counts, to); !isSaved {
				counts.Removed = to.Removed
			}
			if isFuller(to.QuotaCount, counts.QuotaCount, now) {
				counts.QuotaCount = to.QuotaCount
			}
			saved.set(&counts)
		}
		data, err := encodeData(shard)
		if err == nil {
			err = store.SubscriberCounts.Put(s, store.Shard{File: file, Number: int64(number), Data: data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// raiseCounters reports whether any was lower.
func raiseCounters(counts, to *table.Counts) (hasRaised bool) {
	theirs := numbersOf(&to.SubscriberCounts)
	for i, number := range numbersOf(&counts.SubscriberCounts) {
		hasRaised = hasRaised || *theirs[i] > *number
		*number = max(*number, *theirs[i])
	}
	return hasRaised
}

// isFuller takes a count with no window for none.
func isFuller(count, than maps.QuotaCount, now maps.Date) bool {
	if count.Window == (maps.Window{}) || than.Window == (maps.Window{}) {
		return count.Window != maps.Window{}
	}
	return count.At(now.Wall, now.Calendar).Used() > than.At(now.Wall, now.Calendar).Used()
}
