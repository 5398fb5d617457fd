package roster

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nettb/nettb/internal/ledger"
	"github.com/nettb/nettb/internal/usage"
	"github.com/nettb/nettb/maps"
)

// A name is no longer saved once it has had no plan for so long.
const keptFor = 400 * 24 * time.Hour

// named is an account, with what the book says of its name.
type named struct {
	maps.Account
	name    string
	removed int64
}

// numbers are what is saved beside the meter and the time of removal, in this order.
func (n *named) numbers() []*uint64 {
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
func (r Roster) SavedFile() string { return filepath.Join(ledger.Of(r.store).Dir(), r.name) }

func (r Roster) accounts() (accounts []named, err error) {
	err = r.withCalendar(func(v *view) error {
		accounts, err = v.accounts()
		return err
	})
	return accounts, err
}

func (v *view) accounts() ([]named, error) {
	accounts := make([]named, 0, v.head.Names)
	err := v.book.scan(func(e entry) error {
		account, err := v.table.Account(e.row, v.now)
		accounts = append(accounts, named{account, e.name(), e.removed})
		return err
	})
	return accounts, err
}

// Save writes the counts to the data folder. A failure is also kept in the kernel, for Summary.
func (r Roster) Save() error {
	return r.withCalendar(func(v *view) error {
		failure := r.save(v)
		errno, isErrno := errors.AsType[syscall.Errno](failure)
		if failure != nil && !isErrno {
			errno = syscall.EIO
		}
		if errno == v.head.SaveError {
			return failure
		}
		v.head.SaveError = errno
		return errors.Join(failure, v.table.SetHead(v.head))
	})
}

// SaveUnlocked is Save for a caller without the writers' lock, and so cannot note a failure.
func (r Roster) SaveUnlocked() error { return r.withCalendar(r.save) }

// save leaves the file as it is if the roster has never held its counts, or has lost some. It locks
// the book's folder, so that an older reading never replaces a newer one.
func (r Roster) save(v *view) error {
	if v.head.State == maps.TableNew {
		return nil
	}
	folder, err := os.Open(v.book.dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	accounts, err := v.accounts()
	if err != nil || len(accounts) < int(v.head.Names) {
		return err
	}
	return r.write(accounts, v)
}

func (r Roster) write(accounts []named, v *view) error {
	file, longAgo := usage.File{Lost: v.head.Lost}, v.now.Wall.Add(-keptFor).Unix()
	for i := range accounts {
		account := &accounts[i]
		if account.removed != 0 && account.removed < longAgo {
			continue
		}
		if account.Meter.Window != (usage.Window{}) {
			account.Meter.Name = account.name
			file.Meters = append(file.Meters, account.Meter)
		} else if account.Down == (maps.Counters{}) && account.Up == account.Down {
			continue
		}
		numbers := account.numbers()
		tally := usage.Tally{Name: account.name, Numbers: append(make([]int64, 0, 1+len(numbers)), account.removed)}
		for _, number := range numbers {
			tally.Numbers = append(tally.Numbers, int64(*number))
		}
		file.Tallies = append(file.Tallies, tally)
	}
	// What could not be read at the start is kept, once, for whoever wants to rescue it.
	if !file.Lost.IsZero() {
		aside := fmt.Sprintf("%s.damaged-%s", r.SavedFile(), file.Lost.UTC().Format("20060102T150405Z"))
		if _, err := os.Lstat(aside); err != nil {
			if err := os.Rename(r.SavedFile(), aside); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return file.Write(r.SavedFile())
}

// readSaved returns when counts were lost, if they were: now, if the file cannot be read.
func (r Roster) readSaved() (accounts []named, lost time.Time) {
	file, err := usage.ReadFile(r.SavedFile())
	if err != nil {
		return nil, time.Now()
	}
	meters := make(map[string]*usage.Meter, len(file.Meters))
	for i := range file.Meters {
		meters[file.Meters[i].Name] = &file.Meters[i]
	}
	accounts = make([]named, len(file.Tallies))
	for i, tally := range file.Tallies {
		numbers := accounts[i].numbers()
		if len(tally.Numbers) != 1+len(numbers) {
			return nil, time.Now()
		}
		accounts[i].name, accounts[i].removed = tally.Name, tally.Numbers[0]
		for j, number := range numbers {
			*number = uint64(tally.Numbers[1+j])
		}
		if meter := meters[tally.Name]; meter != nil {
			accounts[i].Meter = *meter
		}
	}
	return accounts, time.Time{}
}
