package usage

import (
	"errors"
	gomaps "maps"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// Limits is what a save must know of the limits.
type Limits struct {
	Counters []Counter
	Links    []Link
	// Quotas names the counts that must stay in the kernel. With KeepsAll, every one does.
	Quotas   []string
	KeepsAll bool
	// KeepsCalendar has the kernel's table stay even if no count is left in it.
	KeepsCalendar bool
	// Failure is why the subscribers could not be saved, if so.
	Failure error
}

// Save writes the quotas' counts and the history to the store, in one step, and then takes the counts
// out of the kernel that are no longer needed. A failure is also kept in the kernel, for Read to report.
func (k Keeper) Save(limits Limits) error {
	return k.with(func(v *view) error {
		if v.table == nil {
			return nil
		}
		last := readScratch[Counter](k.scratch, lastKind)
		gone := slices.Collect(gomaps.Values(last))
		var counts []maps.QuotaCount
		failure := errors.Join(k.takeUpSave(), k.UseStore(func(s *store.Store) (err error) {
			v.store = s
			if err := v.followRenames(limits, gone); err != nil {
				return err
			}
			if counts, err = v.wholeCounts(limits.Quotas); err != nil {
				return err
			}
			return s.Write(func() error { return v.write(counts, slices.Concat(limits.Counters, gone), limits.Links) })
		}))
		if failure == nil {
			failure = errors.Join(removeScratch(last), writeScratch(k.scratch, lookedKind+limitsKey, v.now.SinceBoot), writeScratch(k.scratch, linksFile, tablesOf(limits.Links)))
		}
		if err := v.refresh(errors.Join(failure, limits.Failure)); err != nil || failure != nil {
			return errors.Join(failure, err)
		}
		return v.release(counts, limits)
	})
}

// wholeCounts reads all of the kernel's counts, once it has completed the partial ones.
func (v *view) wholeCounts(known []string) ([]maps.QuotaCount, error) {
	known = slices.AppendSeq(slices.Clone(known), gomaps.Values(readScratch[string](v.scratch, nameKind)))
	counts, err := v.table.Counts(v.now, known)
	if err != nil || !slices.ContainsFunc(counts, func(count maps.QuotaCount) bool { return count.IsPartial }) {
		return counts, err
	}
	err = v.verify()
	for i := 0; err == nil && i < len(counts); i++ {
		err = v.complete(counts[i].Name)
	}
	if err != nil {
		return nil, err
	}
	return v.table.Counts(v.now, known)
}

func (v *view) write(counts []maps.QuotaCount, counters []Counter, links []Link) error {
	r, err := newRecorder(v.store, v.now, v.Zone(), v.scratch.looked(limitsKey))
	if err != nil {
		return err
	}
	live := slices.Clone(counters)
	for _, count := range counts {
		if err := v.writeCount(count); err != nil {
			return err
		}
		for _, counter := range spending(count, r) {
			live = append(live, counter)
			if err := r.enter(counter, spentHour, spentDay); err != nil {
				return err
			}
		}
	}
	for i := 0; err == nil && i < len(counters); i++ {
		err = r.enterLimit(counters[i])
	}
	if err == nil {
		err = putLinks(v.store, links, v.LeftTables(links))
	}
	if err != nil {
		return err
	}
	return r.tidy(live)
}

func (v *view) writeCount(count maps.QuotaCount) error {
	saved, isSaved, err := findQuota(v.store, count.Name)
	if err != nil || isSaved && isTheSame(saved.QuotaCount, count, maps.Date{Moment: v.now, Calendar: v.Common.Calendar}) {
		return err
	} else if !isSaved {
		saved.began = v.now.Wall
	}
	return putQuota(v.store, count, saved.began)
}

// spending returns what a count says its directions have ever spent. In packets too, it is in Bytes.
func spending(count maps.QuotaCount, r *recorder) (counters []Counter) {
	for _, direction := range spenders(count.Name) {
		if name := relative(count.Name, direction); !isParked(name) {
			counter := Counter{ID: name, Series: Series{Target: name, Direction: direction}, Began: r.looked, Read: r.now.SinceBoot}
			if counter.Count.Bytes = *everIn(&count.Ever, direction); r.looked == 0 {
				counter.Began = counter.Read
			}
			counters = append(counters, counter)
		}
	}
	return counters
}

func (v *view) release(counts []maps.QuotaCount, limits Limits) (err error) {
	isNeeded := map[string]bool{}
	for _, name := range limits.Quotas {
		isNeeded[name] = true
	}
	unneeded := slices.DeleteFunc(slices.Clone(counts), func(count maps.QuotaCount) bool { return limits.KeepsAll || isNeeded[count.Name] })
	if len(unneeded) == len(counts) && !limits.KeepsCalendar {
		return errors.Join(os.RemoveAll(string(v.scratch)), os.RemoveAll(v.pins))
	}
	for _, count := range unneeded {
		err = errors.Join(err, v.table.Delete(count.Name))
	}
	return err
}

// refresh notes the outcome of a save, and follows the clock: a time daemon sets the offset of TAI
// some time after boot.
func (v *view) refresh(failure error) error {
	errno, covers := store.Errno(failure), v.Common.Calendar.Covers(today(v.now.Wall))
	if covers && errno == v.SaveError && v.now.WallOffset == v.WallOffset {
		return nil
	}
	if !covers {
		v.Common.Calendar = v.calendarFor(v.now.Wall, nil)
	}
	v.SaveError, v.WallOffset = errno, v.now.WallOffset
	return v.table.SetCommon(v.Common)
}
