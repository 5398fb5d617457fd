package table

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/nettb/nettb/maps"
)

// Shards is the number of parts in which counts are read. It and ShardOf are part of the store's format.
const Shards = shards

// ShardOf returns the part that has a name.
func ShardOf(name string) int { return shardOf(name) }

// Counts is a subscriber's counts, with what the name index says of its name.
type Counts struct {
	maps.SubscriberCounts
	Name    string
	Removed int64

	// These are set if it was read from a table: its row, and what had passed then.
	row      maps.Row
	down, up maps.Count
}

// Counting is a table that is open for saving its counts. Writers may change it meanwhile.
type Counting struct {
	*view
	instance string
}

// Count runs work as the only one who saves the table, and needs no writers' lock. It does nothing
// for a table that has never held its counts.
func (t Table) Count(work func(*Counting) error) error {
	return t.counting(func(c *Counting) error {
		if c.head.State == maps.TableNew {
			return nil
		}
		return work(c)
	})
}

func (t Table) counting(work func(*Counting) error) error {
	folder, err := os.Open(t.index().dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := syscall.Flock(int(folder.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return t.withCalendar(func(v *view) error {
		id, err := v.kernel.ID()
		if err != nil {
			return err
		}
		boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, the id must do
		return work(&Counting{v, fmt.Sprint(strings.TrimSpace(string(boot)), " ", id)})
	})
}

// Now is when the counting began.
func (c *Counting) Now() maps.Date { return c.now }

// Instance tells the kernel's table from every other that has had the same name.
func (c *Counting) Instance() string { return c.instance }

// Lost is what Keeper.SavedCounts said as the table began.
func (c *Counting) Lost() time.Time { return c.head.Lost }

// Shard reads the counts of the names in one part.
func (c *Counting) Shard(number int) (all []Counts, err error) {
	all = make([]Counts, 0, c.head.Names/Shards*9/8)
	err = c.index.scanShard(number, func(e entry) error {
		counts, err := c.kernel.Counts(e.row, c.now)
		all = append(all, Counts{counts, e.name(), e.removed, e.row, counts.Down.Passed, counts.Up.Passed})
		return err
	})
	return all, err
}

// Raise brings the kernel up to counts from Shard that have been raised, and keeps what has passed since.
func (c *Counting) Raise(to *Counts) error {
	now, err := c.kernel.Counts(to.row, c.now)
	if err != nil {
		return err
	}
	to.Down.Passed, to.Up.Passed = to.Down.Passed.Plus(now.Down.Passed.Minus(to.down)), to.Up.Passed.Plus(now.Up.Passed.Minus(to.up))
	return c.kernel.Raise(to.row, &to.SubscriberCounts, c.now)
}

// Correct gives the kernel the quota's count of counts from Shard, and keeps what has been used since.
func (c *Counting) Correct(to *Counts, wasUsed uint64) error {
	now, err := c.kernel.Counts(to.row, c.now)
	if err != nil {
		return err
	}
	return c.kernel.Enter(to.row, to.QuotaCount.Used()+max(now.QuotaCount.Used(), wasUsed)-wasUsed, c.now)
}

// AllCounts reads every name's.
func (t Table) AllCounts() (all []Counts, err error) {
	err = t.Count(func(c *Counting) error {
		for number := range Shards {
			some, err := c.Shard(number)
			if all = append(all, some...); err != nil {
				return err
			}
		}
		return nil
	})
	return all, err
}

// Raise brings the table's counts up to some from elsewhere, also for names that have no plan in it.
func (t Table) Raise(all []Counts) error {
	changing.Lock()
	defer changing.Unlock()
	return t.redraft(func(d *draft) error {
		d.adopt(all)
		return d.commitAll(maps.TableEditing)
	})
}
