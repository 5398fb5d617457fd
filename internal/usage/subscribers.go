package usage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/maps"
)

// A name is no longer saved once it has had no plan for so long.
const namesKeptFor = 400 * 24 * time.Hour

// numbersOf returns what is saved beside the count and the time of removal, in this order.
func numbersOf(n *table.Counts) []*uint64 {
	numbers := make([]*uint64, 0, 22)
	for _, c := range []*maps.Counters{&n.Down, &n.Up} {
		for _, count := range []*maps.Count{&c.Passed, &c.Delayed, &c.Dropped, &c.WouldDrop, &c.WouldDelay} {
			numbers = append(numbers, &count.Packets, &count.Bytes)
		}
		numbers = append(numbers, &c.Marked)
	}
	return numbers
}

// SavedFile is the path of the saved counts.
func (k Keeper) SavedFile(t table.Table) string { return filepath.Join(k.Dir(), t.Name()) }

// SaveSubscribers is a table.Saver.
func (k Keeper) SaveSubscribers(t table.Table, all []table.Counts, lost, now time.Time) error {
	file, longAgo := File{Lost: lost}, now.Add(-namesKeptFor).Unix()
	for i := range all {
		counts := &all[i]
		if counts.Removed != 0 && counts.Removed < longAgo {
			continue
		}
		if counts.QuotaCount.Window != (maps.Window{}) {
			counts.QuotaCount.Name = counts.Name
			file.Quotas = append(file.Quotas, counts.QuotaCount)
		} else if counts.Down == (maps.Counters{}) && counts.Up == counts.Down {
			continue
		}
		numbers := numbersOf(counts)
		saved := Numbers{Name: counts.Name, Numbers: append(make([]int64, 0, 1+len(numbers)), counts.Removed)}
		for _, number := range numbers {
			saved.Numbers = append(saved.Numbers, int64(*number))
		}
		file.Counters = append(file.Counters, saved)
	}
	// What could not be read at the start is kept, once, for whoever wants to rescue it.
	if !file.Lost.IsZero() {
		aside := fmt.Sprintf("%s.damaged-%s", k.SavedFile(t), file.Lost.UTC().Format("20060102T150405Z"))
		if _, err := os.Lstat(aside); err != nil {
			if err := os.Rename(k.SavedFile(t), aside); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return file.Write(k.SavedFile(t))
}

// SavedCounts returns when counts were lost, if they were: now, if the file cannot be read.
func (k Keeper) SavedCounts(t table.Table) (all []table.Counts, lost time.Time) {
	file, err := ReadFile(k.SavedFile(t))
	if err != nil {
		return nil, time.Now()
	}
	counts := make(map[string]*maps.QuotaCount, len(file.Quotas))
	for i := range file.Quotas {
		counts[file.Quotas[i].Name] = &file.Quotas[i]
	}
	all = make([]table.Counts, len(file.Counters))
	for i, saved := range file.Counters {
		numbers := numbersOf(&all[i])
		if len(saved.Numbers) != 1+len(numbers) {
			return nil, time.Now()
		}
		all[i].Name, all[i].Removed = saved.Name, saved.Numbers[0]
		for j, number := range numbers {
			*number = uint64(saved.Numbers[1+j])
		}
		if count := counts[saved.Name]; count != nil {
			all[i].QuotaCount = *count
		}
	}
	return all, time.Time{}
}
