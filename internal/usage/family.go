package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
)

// The counts of one target or rule are a family: one for each direction and one for both, in each
// window that they have had. Each knows how much had ever been spent when it last counted. So one
// that comes back, as after a trial, adds what it has missed, and is exact.

const egress, ingress = "egress", "ingress"

// relative returns the name of the family's count for another direction.
func relative(name, direction string) string {
	parts := maps.ParseQuotaName(name)
	parts.Direction = direction
	return parts.String()
}

// spenders lists the directions that spend a count.
func spenders(name string) []string {
	if direction := maps.ParseQuotaName(name).Direction; direction != maps.Both {
		return []string{direction}
	}
	return []string{egress, ingress}
}

// counterparts names the counts that take the place of one as quota-both is turned on or off.
func counterparts(name string) []string {
	if len(spenders(name)) == 1 {
		return []string{relative(name, maps.Both)}
	}
	return []string{relative(name, egress), relative(name, ingress)}
}

// parked is the name under which a count waits while its quota has another window.
func parked(name string, window maps.Window) string {
	return fmt.Sprintf("%s%s%s,%d,%d,%t", name, parkedMark, window.Calendar, window.ResetDay, window.Length, window.IsSliding)
}

const parkedMark = "@"

func isParked(name string) bool { return strings.Contains(maps.ParseQuotaName(name).Unit, parkedMark) }

func everIn(ever *maps.Ever, direction string) *uint64 {
	if direction == ingress {
		return &ever.Ingress
	}
	return &ever.Egress
}

// member is a count as it was found.
type member struct {
	maps.QuotaCount
	isInKernel bool
}

// family is what is known of the counts around one name.
type family struct {
	*view
	members map[string]member
	// ever is the most that any has seen, and entered how much of that is in the history.
	ever, entered maps.Ever
}

// family reads the counts of a name's family, and those that are parked in a window. It passes over
// a partial one if the store is there to complete it.
func (v *view) family(name string, window maps.Window) (*family, error) {
	f := &family{view: v, members: map[string]member{}}
	for _, direction := range []string{egress, ingress, maps.Both} {
		for _, name := range []string{relative(name, direction), parked(relative(name, direction), window)} {
			if err := f.read(name); err != nil {
				return nil, err
			}
		}
		if v.store != nil && direction != maps.Both {
			cursor, _, err := store.Cursors.Find(v.store, "counter = ?", relative(name, direction))
			if err != nil {
				return nil, err
			}
			*everIn(&f.entered, direction) = uint64(cursor.Bytes)
		}
	}
	f.ever = maps.Ever{Egress: max(f.ever.Egress, f.entered.Egress), Ingress: max(f.ever.Ingress, f.entered.Ingress)}
	return f, nil
}

func (f *family) read(name string) error {
	count, isInKernel, err := f.inKernel(name)
	isInKernel = isInKernel && (!count.IsPartial || f.isUnread)
	isFound := isInKernel
	if err == nil && !isFound && f.store != nil {
		var saved savedQuota
		saved, isFound, err = findQuota(f.store, name)
		count = saved.QuotaCount
	}
	if isFound {
		f.members[name] = member{count, isInKernel}
	}
	if isFound && !count.IsPartial {
		f.ever = maps.Ever{Egress: max(f.ever.Egress, count.Ever.Egress), Ingress: max(f.ever.Ingress, count.Ever.Ingress)}
	}
	return err
}

// missed returns what others have counted in a count's place.
func (f *family) missed(count maps.QuotaCount) (missed uint64) {
	for _, direction := range spenders(count.Name) {
		if !count.IsPartial {
			missed += *everIn(&f.ever, direction) - *everIn(&count.Ever, direction)
		}
	}
	return missed
}

// own returns the count that a name has or had in a window, caught up. It is of no use if its
// window has ended while it was away, as some of what it has missed belongs to the one that is over.
func (f *family) own(name string, window maps.Window) (maps.QuotaCount, bool) {
	found, isFound := f.members[name]
	if !isFound || found.Window != window {
		found, isFound = f.members[parked(name, window)]
	}
	if !isFound {
		return found.QuotaCount, false
	}
	missed, ends := f.missed(found.QuotaCount), found.Ends
	if window.IsSliding {
		ends = ends.Add(window.Length)
	}
	return f.current(found.QuotaCount).Plus(missed), missed == 0 || f.now.Wall.Before(ends)
}

// lastCounted picks the count from which a name goes on if it has none of its own: the one that has
// counted last, and of several the fullest.
func (f *family) lastCounted(name string) (maps.QuotaCount, bool) {
	var found []member
	for _, name := range append(counterparts(name), name) {
		if one, isFound := f.members[name]; isFound {
			found = append(found, one)
		}
	}
	if found == nil {
		return maps.QuotaCount{}, false
	}
	return f.current(slices.MinFunc(found, func(a, b member) int {
		return cmp.Or(cmp.Compare(f.missed(a.QuotaCount), f.missed(b.QuotaCount)), cmp.Compare(f.current(b.QuotaCount).Used(), f.current(a.QuotaCount).Used()))
	}).QuotaCount), true
}

// startingCount returns what a quota has used if it comes into force now.
func (v *view) startingCount(name string, window maps.Window) (maps.QuotaCount, error) {
	f, err := v.family(name, window)
	if err != nil {
		return maps.QuotaCount{}, err
	}
	return f.startingCount(name, window)
}

func (f *family) startingCount(name string, window maps.Window) (count maps.QuotaCount, err error) {
	count, isFound := f.own(name, window)
	if !isFound {
		if count, isFound = f.lastCounted(name); isFound {
			count, err = f.convert(count, window)
		} else {
			count = f.fresh(window)
		}
	}
	if count.Name = name; !count.IsPartial {
		count.Ever = f.ever
	}
	return count, err
}

// fresh returns a count that has used nothing, as far as is known.
func (v *view) fresh(window maps.Window) maps.QuotaCount {
	count := maps.NewQuotaCount("", window, v.now.Wall, v.Common.Calendar)
	if v.isUnread {
		count.Lost, count.IsPartial = v.now.Wall, true
	} else if v.store != nil && !v.store.Lost.IsZero() {
		// The damaged file may have held this count, which matters until the window of that time is over.
		then := maps.NewQuotaCount("", window, v.store.Lost, v.Common.Calendar)
		then.Lost = v.store.Lost
		count.Lost = v.current(then).Lost
	}
	return count
}

// convert moves a count to another window, with that window's own use.
func (f *family) convert(count maps.QuotaCount, window maps.Window) (maps.QuotaCount, error) {
	moved := count.In(window, f.now.Wall, f.Common.Calendar)
	if f.isUnread || isAboutAsLong(count.Window, window) {
		return moved, nil
	}
	used, err := ownUse(count, moved, f.Zone(), func(within interval) (uint64, error) { return f.spent(count.Name, within) })
	lost := moved.Lost
	moved = moved.Reading(used)
	moved.Lost = lost
	return moved, err
}

// isAboutAsLong holds for a month and 30 days, or a month from another day. Such a change corrects a
// quota, and a reading that was entered for it stays.
func isAboutAsLong(a, b maps.Window) bool {
	one, other := cmp.Or(a.Length, a.Calendar.Length()), cmp.Or(b.Length, b.Calendar.Length())
	return (one - other).Abs() <= max(one, other)/10
}

// ownUse returns how much was spent in the window of moved, given the count in another window and the
// history. A window with a length takes what the same time before it has spent, as far as the count has that.
func ownUse(count, moved maps.QuotaCount, zone *time.Location, spent func(interval) (uint64, error)) (uint64, error) {
	oldStart, newStart := WindowStart(count, zone), moved.Read.Add(-moved.Window.Length)
	if moved.Window.Calendar != "" {
		newStart = WindowStart(moved, zone)
	}
	// A window with a length may have begun just now, and yet hold a reading for all of that length.
	switch isShorter := cmp.Or(moved.Window.Length, moved.Window.Calendar.Length()) < count.Window.Length; {
	case newStart.After(oldStart) || isShorter:
		since, err := spent(interval{newStart, moved.Read})
		return min(count.Used(), since), err
	case moved.Window.Calendar != "" && newStart.Before(oldStart):
		before, err := spent(interval{newStart, oldStart})
		return count.Used() + before, err
	default:
		return count.Used(), nil
	}
}

// spent returns what the directions that spend a count have spent in an interval.
func (f *family) spent(name string, within interval) (sum uint64, err error) {
	span, zone := spentHour, f.Zone()
	if kept := retention[span]; f.now.Wall.Sub(within.from) > time.Duration(kept.periods)*kept.length {
		span = spentDay
	}
	for _, direction := range spenders(name) {
		if !within.to.Before(f.now.Wall) {
			sum += *everIn(&f.ever, direction) - *everIn(&f.entered, direction)
		}
		if f.store == nil {
			continue
		}
		rows, err := store.History.Select(f.store, "span = ? AND starts <= ? AND ends > ? AND "+ofSeries,
			span, span.key(within.to.In(zone)), span.key(within.from.In(zone)), relative(name, direction), direction, "")
		if err != nil {
			return 0, err
		}
		for _, row := range rows {
			sum += within.share(uint64(row.Bytes), span.timeOf(row.Starts, zone), span.timeOf(row.Ends, zone), f.now.Wall)
		}
	}
	return sum, nil
}

// share returns how much of a period's amount lies within the interval, if it was even up to now.
func (i interval) share(amount uint64, starts, ends, now time.Time) uint64 {
	whole := max(min(ends.Sub(starts), now.Sub(starts)), 1)
	part := min(i.to.Sub(starts), whole) - max(i.from.Sub(starts), 0)
	return proportion(amount, uint64(max(part, 0)), uint64(whole))
}
