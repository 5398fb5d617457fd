package usage

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/policy"
)

// A ledger is the part of a table's history in which the same targets have used it, and a target's
// bill is the sum of the ledgers that it is linked to. The first has the table's name, and each later
// one adds a mark and a number. The shelf notes, by table, the one that is open.
const ledgerShelf, ledgerMark = "ledger", "#"

// fewLinks is the most limits that a table may have and still get a new ledger whenever one of them
// goes. Those of a pattern such as ppp* come and go all day.
const fewLinks = 16

// Link says that a limit has a table's subscribers. The store keeps their counts by table, and
// finds them by the target, so they outlast a change of the file's name.
type Link struct {
	Target    string
	Direction policy.Direction
	Side      policy.SubscriberSide
	Table     table.Table
	// IsTrial is set if the limit is due to be undone.
	IsTrial bool
}

func tableOf(ledger string) string {
	name, _, _ := strings.Cut(ledger, ledgerMark)
	return name
}

func openLedger(s *store.Store, file string) (string, error) {
	name, err := s.Note(ledgerShelf, file)
	return cmp.Or(string(name), file), err
}

// ledgersOf lists a table's ledgers, of which the last is open.
func ledgersOf(s *store.Store, file string) ([]string, error) {
	open, err := openLedger(s, file)
	last, _ := strconv.Atoi(strings.TrimPrefix(open, file+ledgerMark)) // the first has no number
	all := []string{file}
	for number := range last {
		all = append(all, file+ledgerMark+strconv.Itoa(number+1))
	}
	return all, err
}

// turnLedger opens a table's next ledger, for some of the links of the last.
func turnLedger(s *store.Store, file string, staying []store.Link) error {
	all, err := ledgersOf(s, file)
	if err != nil {
		return err
	}
	next := file + ledgerMark + strconv.Itoa(len(all))
	for _, link := range staying {
		link.File = next
		err = errors.Join(err, store.SubscriberLinks.Put(s, link))
	}
	return errors.Join(err, store.Notes.Put(s, store.Note{Shelf: ledgerShelf, Key: file, Value: []byte(next)}))
}

// openLinks returns those of a table's open ledger.
func openLinks(s *store.Store, file string) ([]store.Link, error) {
	ledger, err := openLedger(s, file)
	if err != nil {
		return nil, err
	}
	return store.SubscriberLinks.Select(s, "file = ?", ledger)
}

// last returns the limit's latest link that was no trial. Its File is empty if there is none.
func (l Link) last(s *store.Store) (store.Link, error) {
	last, _, err := store.SubscriberLinks.Find(s, "target = ? AND direction = ? AND turn > 0 ORDER BY turn DESC", l.Target, l.Direction.String())
	return last, err
}

func (l Link) put(s *store.Store) error {
	ledger, err := openLedger(s, l.Table.Name())
	last, lastErr := l.last(s)
	old, _, oldErr := store.SubscriberLinks.Find(s, "target = ? AND direction = ? AND file = ?", l.Target, l.Direction.String(), ledger)
	row := store.Link{Target: l.Target, Direction: l.Direction.String(), File: ledger, Side: l.Side.String(), Turn: old.Turn}
	if !l.IsTrial && tableOf(last.File) != l.Table.Name() {
		row.Turn = last.Turn + 1
	}
	if err := errors.Join(err, lastErr, oldErr); err != nil || row == old {
		return err
	}
	return store.SubscriberLinks.Put(s, row)
}

// putAll enters some links. A link says whose side all of its ledger counts for, so a change of side
// opens a new ledger, and leaves the earlier bill as it was.
func putAll(s *store.Store, links ...Link) (err error) {
	type limitOfTable struct{ file, target, direction string }
	sides, files := map[limitOfTable]string{}, map[string]bool{}
	for _, link := range links {
		sides[limitOfTable{link.Table.Name(), link.Target, link.Direction.String()}], files[link.Table.Name()] = link.Side.String(), true
	}
	for file := range files {
		open, err := openLinks(s, file)
		changesSide := func(old store.Link) bool {
			return cmp.Or(sides[limitOfTable{file, old.Target, old.Direction}], old.Side) != old.Side
		}
		if err == nil && slices.ContainsFunc(open, changesSide) {
			err = turnLedger(s, file, open)
		}
		if err != nil {
			return err
		}
	}
	for i := 0; err == nil && i < len(links); i++ {
		err = links[i].put(s)
	}
	return err
}

// changesSide reports whether the limit has its table's open ledger for the other side.
func (l Link) changesSide(s *store.Store) (bool, error) {
	open, err := openLinks(s, l.Table.Name())
	return slices.ContainsFunc(open, func(old store.Link) bool {
		return old.Target == l.Target && old.Direction == l.Direction.String() && old.Side != l.Side.String()
	}), err
}

// join links a limit that comes from another table, and keeps the earlier traffic out of its bill.
func (l Link) join(s *store.Store) error {
	links, err := openLinks(s, l.Table.Name())
	if err == nil && links != nil && !slices.ContainsFunc(links, func(link store.Link) bool { return link.Target == l.Target }) {
		err = turnLedger(s, l.Table.Name(), links)
	}
	if err != nil {
		return err
	}
	return putAll(s, l)
}

// tablesByLimit has the name of each limit's table.
type tablesByLimit map[string]string

func tablesOf(links []Link) tablesByLimit {
	tables := tablesByLimit{}
	for _, link := range links {
		tables[link.Target+" "+link.Direction.String()] = link.Table.Name()
	}
	return tables
}

// LeftTables names the tables that a limit has left since the last save, given the links that there are
// now. Their counts must be saved before Save closes their ledgers.
func (k Keeper) LeftTables(links []Link) map[string]bool {
	before := readScratch[tablesByLimit](k.scratch, linksFile)[k.scratch.path(linksFile)]
	now, users := tablesOf(links), map[string]int{}
	for _, file := range now {
		users[file]++
	}
	isLeft := map[string]bool{}
	for limit, file := range before {
		if now[limit] != file && (now[limit] != "" || users[file] <= fewLinks) {
			isLeft[file] = true
		}
	}
	return isLeft
}

// putLinks enters the limits' links, and keeps later traffic out of the bills of those that have left a table.
func putLinks(s *store.Store, links []Link, isLeft map[string]bool) (err error) {
	for file := range isLeft {
		err = errors.Join(err, turnLedger(s, file, nil))
	}
	if err != nil {
		return err
	}
	return putAll(s, links...)
}
