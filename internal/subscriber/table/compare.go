package table

import (
	"fmt"
	"os"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// comparison holds a file against a table.
type comparison struct {
	*Load
	lines  subscriber.Lines
	settle func(known Standing, filed string) Standing
	// These two have the names that were visited: those with a row, and those that are only saved.
	rows       map[maps.Row]bool
	savedNames map[string]bool
	byHand     []subscriber.Subscriber
}

// compare works out each name's standing. It refuses a file that claims an address given out by hand.
func (l *Load) compare(file *subscriber.File) error {
	l.Difference, l.Traits, l.changed = Difference{}, Traits{}, nil
	c := comparison{Load: l, lines: subscriber.NewLines(), settle: l.settling(), rows: make(map[maps.Row]bool, l.index.count()), savedNames: map[string]bool{}}
	for i := range file.Subscribers {
		// A row that a change by hand overrides is left blank, so that it claims no address.
		if s := &file.Subscribers[i]; c.visit(s.Name, c.lines.Encode(s), s).IsByHand() {
			*s = subscriber.Subscriber{}
		}
	}
	for e := range l.index.all {
		if !c.rows[e.row] {
			c.visit(e.name(), "", nil)
		}
	}
	for name := range l.saved {
		if !c.savedNames[name] && l.index.get(name).row == 0 {
			c.visit(name, "", nil)
		}
	}
	l.Subscribers, l.Warnings = file.Subscribers, append(l.Warnings, file.Warnings...)
	l.Subscribers = append(l.Subscribers, c.byHand...)
	for i := range l.Subscribers {
		l.Add(&l.Subscribers[i])
	}
	return l.checkAddresses(file.Subscribers, c.byHand)
}

// visit takes the file's line for a name, and its subscriber. It returns the standing that results.
func (c *comparison) visit(name, filed string, s *subscriber.Subscriber) Standing {
	e := c.index.get(name)
	known := e.standing()
	c.rows[e.row] = true
	if saved, isSaved := c.saved[name]; isSaved && (e.row == 0 || c.before.Unread != "" && !known.IsByHand()) {
		known, c.savedNames[name] = saved, true
	}
	want := c.settle(known, filed)
	if want.IsByHand() {
		s = nil
		if decoded, err := c.lines.Decode(want.Line); err == nil {
			c.byHand = append(c.byHand, decoded)
		} else {
			want.Line = ""
		}
	}
	if want != e.standing() || e.row == 0 {
		c.count(e.planLine(), want.Line)
		c.changed = append(c.changed, change{name, want, s})
	}
	return want
}

// settling returns what becomes of a standing once the file says a line. A table of an earlier release
// knows only that something was changed by hand. If the file is older than that, so was whatever
// differs. Otherwise only the names that the file lacks are taken for such.
func (l *Load) settling() func(known Standing, filed string) Standing {
	if l.before.KnowsFile || l.before.Edits == 0 || l.before.State == maps.TableNew {
		return Standing.given
	}
	file, fileErr := os.Stat(l.path)
	index, indexErr := os.Stat(l.index.dir)
	isFileOlder := fileErr == nil && indexErr == nil && !file.ModTime().After(index.ModTime())
	lines := subscriber.NewLines()
	unlabelled := func(line string) string {
		s, err := lines.Decode(line)
		if s.Label = ""; err != nil {
			return line
		}
		return lines.Encode(&s)
	}
	return func(known Standing, filed string) Standing {
		if known.IsByHand() || filed == "" || isFileOlder && known.Line != unlabelled(filed) {
			return Standing{known.Line, filed}
		}
		return known.given(filed)
	}
}

func (l *Load) checkAddresses(filed, byHand []subscriber.Subscriber) error {
	holders := map[subscriber.Address]string{}
	for i := range byHand {
		for _, address := range byHand[i].AllAddresses() {
			holders[address] = byHand[i].Name
		}
	}
	var faults subscriber.Faults
	for i := 0; i < len(filed) && len(holders) > 0; i++ {
		for _, address := range filed[i].AllAddresses() {
			if holder, isTaken := holders[address]; isTaken {
				faults = append(faults, fmt.Errorf("%s: %s claims %s, which `nettb subscribers set` has given to %s: remove or revert that one first",
					l.path, policy.Quote(filed[i].Name), address, policy.Quote(holder)))
			}
		}
	}
	if faults == nil {
		return nil
	}
	return &policy.InvalidError{Key: "subscribers", Err: faults}
}
