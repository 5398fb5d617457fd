package top

import (
	"bytes"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/policy"
)

const longestSearch = 200

var (
	orders    = []flows.Order{flows.ByRate, flows.ByDropRate, flows.ByDelay, flows.ByBytes}
	groupings = []flows.Grouping{"", flows.BySrc, flows.ByDst, flows.ByProcess, flows.BySubscriber, flows.BySite}
)

const keyHints = "l limit  u undo  s sort  g group  / filter  t throttled  ? help  q quit"

const help = `
 l          halve the selected flow, address or program's rate for 10 minutes
 u          undo the last of those
 s          sort by rate, drops, queue delay or bytes
 g          group by source, destination, process or subscriber, or not at all
 /          filter by an address, port, protocol, rule, process or subscriber
 t          show only the flows that are held back
 tab        show one limit at a time, or all
 p, space   pause and resume
 ↑ ↓ j k    select; also page up, page down, home and end
 esc        clear the filters
 q          quit

 RATE       what passes now, in bits a second on the wire (pps: in packets)
 LIMIT      the rate of the bucket that holds it back, or the lowest on its way
 DROP       the share of its packets that is dropped now
 QUEUE      how long its packets wait now
 HELD-BY    what delays or drops them: the flow, subscriber, rule or target

 Press any key to go back.`

func (s *screen) press(key tea.KeyPressMsg) tea.Cmd {
	switch name := key.String(); {
	case name == "ctrl+c", name == "q" && !s.isTyping:
		return tea.Quit
	case name == "ctrl+z":
		return tea.Suspend
	case name == "ctrl+l":
		return tea.ClearScreen
	case s.showsHelp:
		s.showsHelp = false
	case s.isTyping:
		s.typeKey(key)
	case name == "?", name == "h":
		s.showsHelp = true
	case name == "p", name == "space":
		s.isPaused = !s.isPaused
	case name == "/":
		s.isTyping = true
	case name == "l" && !s.isActing:
		return s.limitSelected()
	case name == "u" && !s.isActing:
		return s.undoLast()
	default:
		if rows := map[string]int{
			"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -s.page, "pgdown": s.page, "home": -len(s.listed), "end": len(s.listed),
		}[name]; rows != 0 {
			s.moveCursor(rows)
		}
		s.choose(name)
	}
	return nil
}

// choose handles the keys that change the list.
func (s *screen) choose(key string) {
	switch key {
	case "s":
		s.Order = after(s.Order, orders)
	case "g":
		s.Grouping = after(s.Grouping, groupings)
		for s.Grouping == flows.BySubscriber && !slices.ContainsFunc(s.shown.rows, func(row flows.Row) bool { return row.Subscriber != nil }) ||
			s.Grouping == flows.BySite && !slices.ContainsFunc(s.shown.rows, func(row flows.Row) bool { return row.Site() != "" }) {
			s.Grouping = after(s.Grouping, groupings)
		}
	case "t":
		s.Filter.Throttled = !s.Filter.Throttled
	case "tab":
		names := []string{""}
		for _, m := range s.shown.meters {
			names = append(names, limitName(m.target, m.direction))
		}
		s.only = after(s.only, slices.Compact(names))
	case "esc":
		s.search, s.only, s.Filter.Throttled, s.outcome = "", "", false, acted{}
	default:
		return
	}
	s.setSearch(s.search)
}

func (s *screen) typeKey(key tea.KeyPressMsg) {
	switch typed := []rune(s.search); key.String() {
	case "enter":
		s.isTyping = false
	case "esc":
		s.isTyping = false
		s.setSearch("")
	case "ctrl+u":
		s.setSearch("")
	case "backspace", "ctrl+h":
		s.setSearch(string(typed[:max(0, len(typed)-1)]))
	default:
		s.setSearch(s.search + key.Text)
	}
}

// setSearch also starts the list afresh, from its top.
func (s *screen) setSearch(text string) {
	s.search, s.scroll, s.widths, s.isSelecting = text[:min(len(text), longestSearch)], 0, nil, false
	s.relist()
}

// after returns the next of the choices, round and round.
func after[T comparable](current T, choices []T) T {
	return choices[(slices.Index(choices, current)+1)%len(choices)]
}

var searched = []flows.Column{
	flows.TargetColumn, flows.RuleColumn, flows.ProtoColumn, flows.SrcColumn, flows.DstColumn, srcColumn, dstColumn,
	flows.ProcessColumn, flows.SubscriberColumn, flows.SiteColumn,
}

// searchFor matches the flows that have every word in their text or, for a whole address or a prefix, at one end.
func searchFor(search string) func(*flows.Row) bool {
	var words [][]byte
	var hosts []flows.Filter
	for word := range strings.FieldsSeq(strings.ToLower(search)) {
		if prefix, err := policy.ParsePrefix(word); err == nil {
			var host flows.Filter
			host.Hosts = append(host.Hosts, prefix)
			hosts = append(hosts, host)
		} else {
			words = append(words, []byte(word))
		}
	}
	var text []byte
	return func(row *flows.Row) bool {
		if slices.ContainsFunc(hosts, func(host flows.Filter) bool { return !host.Matches(row) }) {
			return false
		}
		if len(words) == 0 {
			return true
		}
		text = text[:0]
		for _, column := range searched {
			text = append(column.Append(text, row), ' ')
		}
		lower := bytes.ToLower(text)
		return !slices.ContainsFunc(words, func(word []byte) bool { return !bytes.Contains(lower, word) })
	}
}
