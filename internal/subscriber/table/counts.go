package table

import (
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/nettb/nettb/maps"
)

// Counts is a subscriber's counts, with what the name index says of its name.
type Counts struct {
	maps.SubscriberCounts
	Name    string
	Removed int64
}

func (t Table) counts() (counts []Counts, err error) {
	err = t.withCalendar(func(v *view) error {
		counts, err = v.counts()
		return err
	})
	return counts, err
}

func (v *view) counts() ([]Counts, error) {
	all := make([]Counts, 0, v.head.Names)
	err := v.index.scan(func(e entry) error {
		counts, err := v.kernel.Counts(e.row, v.now)
		all = append(all, Counts{counts, e.name(), e.removed})
		return err
	})
	return all, err
}

// Saver writes the counts of a table, which were read at a time.
type Saver func(t Table, all []Counts, lost, now time.Time) error

// Save hands the counts to a saver. A failure is also kept in the kernel, for Summary.
func (t Table) Save(write Saver) error {
	return t.withCalendar(func(v *view) error {
		failure := t.save(v, write)
		errno, isErrno := errors.AsType[syscall.Errno](failure)
		if failure != nil && !isErrno {
			errno = syscall.EIO
		}
		if errno == v.head.SaveError {
			return failure
		}
		v.head.SaveError = errno
		return errors.Join(failure, v.kernel.SetHead(v.head))
	})
}

// SaveUnlocked is Save for a caller without the writers' lock, and so cannot note a failure.
func (t Table) SaveUnlocked(write Saver) error {
	return t.withCalendar(func(v *view) error { return t.save(v, write) })
}

// save leaves the file as it is if the table has never held its counts, or has lost some. It locks
// the name index's folder, so that an older reading never replaces a newer one.
func (t Table) save(v *view, write Saver) error {
	if v.head.State == maps.TableNew {
		return nil
	}
	folder, err := os.Open(v.index.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	all, err := v.counts()
	if err != nil || len(all) < int(v.head.Names) {
		return err
	}
	return write(t, all, v.head.Lost, v.now.Wall)
}
