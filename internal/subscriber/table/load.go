package table

import (
	"errors"
	"os"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

// Difference counts the subscribers in which a file differs from its table.
type Difference struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Removed int `json:"removed"`
}

// Load is a file that has been read, and compared with its table.
type Load struct {
	*subscriber.File
	Difference
	// IsNeeded is set if Apply has anything to do.
	IsNeeded bool

	table  Table
	index  *nameIndex
	before Summary
	// changed has the new line of each subscriber that differs, by its index in the file.
	changed []change
	removed []entry
	isDone  bool
}

type change struct {
	index        int
	before, line string
}

// Loads are those of one operation, by path. Limits that name one file share its Load.
type Loads map[string]*Load

// Read reads a file, unless it has done so already. It changes nothing.
func (loads Loads) Read(home Home, path string) (*Load, error) {
	if load, isRead := loads[path]; isRead {
		return load, nil
	}
	load := &Load{table: home.Of(path)}
	load.index = load.table.index()
	var summary Summary
	indexRead := make(chan error)
	go func() {
		var err error
		if summary, err = load.table.Summary(); errors.Is(err, os.ErrNotExist) {
			load.index, err = emptyIndex(load.index.dir), nil
		}
		indexRead <- errors.Join(err, load.index.readAll())
	}()
	file, err := subscriber.ReadFile(path)
	if indexErr := <-indexRead; err == nil {
		err = indexErr
	}
	if err != nil {
		return nil, err
	}
	load.File, load.before = file, summary
	names := load.compare()
	load.IsNeeded = load.Difference != Difference{} || summary.State != maps.TableReady || summary.Edits > 0 || summary.Names != names
	loads[path] = load
	return load, nil
}

func emptyIndex(dir string) *nameIndex {
	x := &nameIndex{dir: dir}
	for shard := range x.entries {
		x.entries[shard] = map[string]entry{}
	}
	return x
}

// compare returns how many names the name index has.
func (l *Load) compare() (names uint32) {
	lines, isListed := subscriber.NewLines(), make(map[maps.Row]bool, len(l.Subscribers))
	for i := range l.Subscribers {
		line, old := lines.Encode(&l.Subscribers[i]), l.index.get(l.Subscribers[i].Name)
		isListed[old.row] = true
		switch {
		case old.row == 0 || old.removed != 0:
			l.Added++
		case old.line != line:
			l.Changed++
		default:
			continue
		}
		l.changed = append(l.changed, change{i, old.planLine(), line})
	}
	for e := range l.index.all {
		if names++; e.removed == 0 && !isListed[e.row] {
			l.removed = append(l.removed, e)
		}
	}
	l.Removed = len(l.removed)
	return names
}

// Apply makes the table list the file's subscribers, after Open. It touches only those that differ.
// A new table starts with the counts that were saved.
func (l *Load) Apply() error {
	changing.Lock()
	defer changing.Unlock()
	if l.isDone || !l.IsNeeded {
		return nil
	}
	return l.table.withCalendar(func(v *view) error {
		v.index = l.index
		d := newDraft(v)
		if err := d.recount(); err != nil {
			return err
		}
		l.enter(d)
		err := d.commit(maps.TableLoading)
		l.isDone = err == nil
		return err
	})
}

// Adopt takes over the counts of another table, if that is still there.
func (t Table) Adopt(other Table) error {
	changing.Lock()
	defer changing.Unlock()
	all, err := other.counts()
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return t.withCalendar(func(v *view) error {
		d := newDraft(v)
		if err := d.recount(); err != nil {
			return err
		}
		d.adopt(all)
		return d.commit(maps.TableEditing)
	})
}

func (l *Load) enter(d *draft) {
	lacksCounts := d.head.State == maps.TableNew || d.wanted.Names < d.head.Names
	for _, c := range l.changed {
		d.set(&l.Subscribers[c.index], c.line)
	}
	for _, e := range l.removed {
		d.remove(e)
	}
	if d.wanted.Edits = 0; lacksCounts {
		var saved []Counts
		saved, d.wanted.Lost = l.table.home.Keeper.SavedCounts(l.table)
		d.adopt(saved)
	}
}
