package table

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

// Difference counts the subscribers whose plans a change touches.
type Difference struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Removed int `json:"removed"`
}

func (d *Difference) count(before, after string) {
	switch {
	case before == after:
	case before == "":
		d.Added++
	case after == "":
		d.Removed++
	default:
		d.Changed++
	}
}

// Load is a file that has been read, and compared with its table.
type Load struct {
	// File lists the subscribers that the table will have, with the changes by hand.
	subscriber.File
	Difference
	Traits
	// Fault is why the file is refused, if it is. The Load then brings the last good plans.
	Fault error
	// IsNeeded is set if Apply has anything to do.
	IsNeeded bool

	table  Table
	path   string
	index  *nameIndex
	before Summary
	// saved has the changes by hand that the data folder has and the name index lacks.
	saved   map[string]Standing
	unread  string
	changed []change
	// tried is set once Apply has made a trial, and isDone once it has worked.
	isTried, isDone bool
}

type change struct {
	name string
	want Standing
	// subscriber is that of the wanted line, or nil.
	subscriber *subscriber.Subscriber
}

// Loads are those of one operation, by path. Limits that name one file share its Load.
type Loads map[string]*Load

// Read reads a file, unless it has done so already. It changes nothing. A file that is refused
// gives a Load with a Fault, and no error.
func (loads Loads) Read(home Home, path string) (*Load, error) {
	if load, isRead := loads[path]; isRead {
		return load, nil
	}
	l := &Load{table: home.Of(path), path: path}
	tableRead := make(chan error)
	go func() { tableRead <- l.readTable() }()
	file, fault := subscriber.ReadFile(path)
	if err := <-tableRead; err != nil {
		return nil, errors.Join(fault, err)
	}
	if l.Fault = fault; fault == nil {
		l.Fault = l.compare(file)
	}
	if l.Fault != nil {
		l.fallBack()
	}
	l.IsNeeded = l.changed != nil || l.before.State != ready || l.before.Names != l.index.count() || l.before.Fault != faultText(l.Fault) ||
		l.before.Unread != l.unread || l.Fault == nil && !l.before.KnowsFile && l.before.Edits > 0
	loads[path] = l
	return l, nil
}

func (l *Load) readTable() (err error) {
	l.index = l.table.index()
	if l.before, err = l.table.Summary(); errors.Is(err, os.ErrNotExist) {
		l.index, l.before, err = emptyIndex(l.index.dir), Summary{}, nil
	}
	if err := errors.Join(err, l.index.readAll()); err != nil || !l.lacksNames() && l.before.Unread == "" {
		return err
	}
	var warning string
	if l.saved, warning, err = l.table.home.Plans.SavedChanges(l.table); err != nil {
		l.unread = "the changes by hand to subscribers from before the reboot are not in force, as they cannot be read: " + err.Error()
		warning = l.unread
	}
	if warning != "" {
		l.Warnings = []string{warning}
	}
	return nil
}

// lacksNames reports whether the table is new, or has lost part of its name index.
func (l *Load) lacksNames() bool {
	return l.before.State == maps.TableNew || l.index.count() < l.before.Names
}

func emptyIndex(dir string) *nameIndex {
	x := &nameIndex{dir: dir}
	for shard := range x.entries {
		x.entries[shard] = map[string]entry{}
	}
	return x
}

func (x *nameIndex) count() (names uint32) {
	for _, entries := range x.entries {
		names += uint32(len(entries))
	}
	return names
}

// fallBack leaves the plans that the table has. One that lacks any gets those that were saved.
func (l *Load) fallBack() {
	l.Difference, l.Traits, l.changed, l.Subscribers = Difference{}, l.before.Traits, nil, nil
	if !l.lacksNames() {
		l.unread = l.before.Unread
		return
	}
	text, err := l.table.home.Plans.SavedLines(l.table)
	if err != nil {
		l.Warnings = append(l.Warnings, fmt.Sprintf("the subscribers' last good plans cannot be read: %s", err))
	}
	var file subscriber.File
	lines := subscriber.NewLines()
	for line := range strings.Lines(text) {
		if s, err := lines.Decode(strings.TrimSuffix(line, "\n")); err == nil {
			file.Subscribers = append(file.Subscribers, s)
		}
	}
	_ = l.compare(&file) // the two were in force together
}

// faultText names the first few bad rows.
func faultText(fault error) string {
	const most = 10
	faults, isOfRows := errors.AsType[subscriber.Faults](fault)
	if !isOfRows {
		return ""
	}
	text := strings.ReplaceAll(errors.Join(faults[:min(len(faults), most)]...).Error(), "\n", "; ")
	if len(faults) > most {
		text += fmt.Sprintf("; and %d more, which `nettb apply --check` lists", len(faults)-most)
	}
	return text
}

// Apply brings the table in line with the file, after Open. It touches only the names that differ, and
// a new table starts with the counts that were saved. If a limit is named, the change is its trial.
func (l *Load) Apply(trialOf string) error {
	changing.Lock()
	defer changing.Unlock()
	if !l.IsNeeded || l.isDone && (!l.isTried || trialOf == "") {
		return nil
	}
	all, err := l.table.trials()
	if err != nil {
		return err
	}
	if l.isDone {
		last := &all[len(all)-1]
		last.Limits = append(last.Limits, trialOf)
		return l.table.writeTrials(all)
	}
	return l.table.withCalendar(func(v *view) error {
		v.index = l.index
		d := l.table.newDraft(v)
		if err := d.recount(); err != nil {
			return err
		}
		if err := l.enter(d); err != nil {
			return err
		}
		var try *trial
		if l.isTried = trialOf != "" && len(d.touched) > 0 && l.before.State != maps.TableNew; l.isTried {
			try = &trial{Limits: []string{trialOf}}
		}
		if err := d.commitTrying(maps.TableLoading, all, try); err != nil {
			return err
		}
		l.isDone, v.wasUnsaved = true, v.wasUnsaved || l.before.State != ready || l.before.Fault != "" || l.before.Unread != ""
		return d.saveTouched()
	})
}

func (l *Load) enter(d *draft) error {
	lacksCounts := d.head.State == maps.TableNew || d.wanted.Names < d.head.Names
	d.placed, d.touched = make([]maps.Placed, 0, len(l.changed)), make([]touch, 0, len(l.changed))
	for _, c := range l.changed {
		if err := d.put(c.name, c.want, c.subscriber); err != nil {
			return err
		}
	}
	d.note.Traits, d.note.Fault, d.note.Unread = l.Traits, faultText(l.Fault), l.unread
	if !d.note.KnowsFile && (l.Fault == nil || d.head.State == maps.TableNew) {
		d.note.KnowsFile, d.wanted.Edits = true, 0
		for e := range d.index.all {
			if e.standing().IsByHand() {
				d.wanted.Edits++
			}
		}
	}
	if lacksCounts {
		var saved []Counts
		saved, d.wanted.Lost = l.table.home.Keeper.SavedCounts(l.table)
		d.adopt(saved)
	}
	return nil
}

// Adopt takes over the changes by hand of the table of some name, for the names of which both files say the same.
func (t Table) Adopt(from string) error {
	changing.Lock()
	defer changing.Unlock()
	changes, err := t.Sibling(from).changesByHand()
	if err != nil || len(changes) == 0 {
		return err
	}
	return t.redraft(func(d *draft) error {
		isChanging := map[maps.Row]bool{}
		for name, change := range changes {
			if e := d.index.get(name); e.standing() != (Standing{change.Filed, change.Filed}) {
				delete(changes, name)
			} else if e.row != 0 {
				isChanging[e.row] = true
			}
		}
		for name, change := range changes {
			if err := d.putFreely(name, change, isChanging); err != nil {
				return err
			}
		}
		return d.commitAll(maps.TableEditing)
	})
}

// changesByHand returns those that stay. They are the saved ones if the kernel has no such table.
func (t Table) changesByHand() (map[string]Standing, error) {
	if _, err := t.Summary(); errors.Is(err, os.ErrNotExist) {
		saved, _, err := t.home.Plans.SavedChanges(t)
		return saved, err
	} else if err != nil {
		return nil, err
	}
	trials, err := t.trials()
	if err != nil {
		return nil, err
	}
	changes := map[string]Standing{}
	return changes, t.index().scan(func(e entry) error {
		if stays := trials.staying(e.name(), e.standing()); stays.IsByHand() {
			changes[e.name()] = stays
		}
		return nil
	})
}
