package usage

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/nettb/nettb/maps"
)

// How long the file keeps a count that no limit uses, after all of its use has come back. That way
// a target which returns finds its window where it was.
const keptFor = 35 * 24 * time.Hour

// Save writes the kernel's counts to the file, and then takes those out of the kernel that are no
// longer needed. A failure to write is also kept in the kernel, for Read to report. With the last
// count the calendar goes too, unless it is to be kept.
func (k Keeper) Save(isNeeded func(count string) bool, keepsCalendar bool) error {
	return k.with(func(v *view) error {
		if v.table == nil {
			return nil
		}
		counts, err := v.table.Counts(v.now)
		if err != nil {
			return err
		}
		failure := k.write(v, counts)
		if err := v.refresh(failure); err != nil || failure != nil {
			return errors.Join(failure, err)
		}
		unneeded := slices.DeleteFunc(slices.Clone(counts), func(count maps.QuotaCount) bool { return isNeeded(count.Name) })
		if len(unneeded) == len(counts) && !keepsCalendar {
			return os.RemoveAll(k.pins)
		}
		for _, count := range unneeded {
			err = errors.Join(err, v.table.Delete(count.Name))
		}
		return err
	})
}

func (k Keeper) write(v *view, counts []maps.QuotaCount) error {
	file, err := v.file()
	if errors.Is(err, ErrDamaged) {
		file.Lost, err = v.now.Wall, k.keepDamaged()
	}
	if err != nil {
		return err
	}
	isInKernel, longAgo := map[string]bool{}, v.now.Wall.Add(-keptFor)
	for _, count := range counts {
		isInKernel[count.Name] = true
	}
	file.Quotas = append(slices.DeleteFunc(file.Quotas, func(count maps.QuotaCount) bool {
		return isInKernel[count.Name] || count.Ends.Before(longAgo) && count.At(longAgo, v.Calendar).Used() == 0
	}), counts...)
	slices.SortFunc(file.Quotas, func(a, b maps.QuotaCount) int { return cmp.Compare(a.Name, b.Name) })
	return file.Write(k.File())
}

// keepDamaged copies the file aside. The copy is named by the file's time, so trying again makes no second one.
func (k Keeper) keepDamaged() error {
	info, err := os.Stat(k.File())
	if err != nil {
		return err
	}
	data, err := os.ReadFile(k.File())
	if err != nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("%s.damaged-%s", k.File(), info.ModTime().UTC().Format("20060102T150405.000Z")), data, 0o600)
}

// refresh notes the outcome of a save, and follows the clock: a time daemon sets the offset of TAI
// some time after boot.
func (v *view) refresh(failure error) error {
	errno, isErrno := errors.AsType[syscall.Errno](failure)
	if failure != nil && !isErrno {
		errno = syscall.EIO
	}
	covers := v.Calendar.Covers(today(v.now.Wall))
	if covers && errno == v.SaveError && v.now.WallOffset == v.WallOffset {
		return nil
	}
	if !covers {
		v.Calendar = calendarFor(v.now.Wall)
	}
	v.SaveError, v.WallOffset = errno, v.now.WallOffset
	return v.table.SetCommon(v.Common)
}
