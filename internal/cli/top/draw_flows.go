package top

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
)

// field is a column of the list of flows.
type field struct {
	title string
	side  lipgloss.Position
	text  func(*flows.Row) string
	style display.Style // of a cell that is not empty
	width int
}

func fieldOf(column flows.Column, style display.Style) field {
	return field{title: column.Title, text: column.Text, style: style}
}

func figure(title string, style display.Style, text func(*flows.Row) string) field {
	return field{title: title, side: lipgloss.Right, text: text, style: style}
}

var (
	protoField      = fieldOf(flows.ProtoColumn, display.Plain)
	srcField        = fieldOf(srcColumn, display.Plain)
	dstField        = fieldOf(dstColumn, display.Plain)
	heldField       = fieldOf(flows.HeldByColumn, display.Yellow)
	ownerField      = fieldOf(flows.ProcessColumn, display.Cyan)
	ruleField       = fieldOf(flows.RuleColumn, display.Plain)
	subscriberField = fieldOf(flows.SubscriberColumn, display.Cyan)
	targetField     = fieldOf(flows.TargetColumn, display.Plain)
	membersField    = figure("FLOWS", display.Plain, flows.MembersColumn.Text)

	figures = []field{
		figure("RATE", display.Plain, func(r *flows.Row) string { return shortRate(r.Recent.In(r.Limit)) }),
		figure("LIMIT", display.Plain, func(r *flows.Row) string { return textIf(!r.Limit.IsZero(), shortRate(r.Limit)) }),
		figure("DROP", display.Red, func(r *flows.Row) string {
			return textIf(r.Recent.DropShare() > 0, flows.Percent(r.Recent.DropShare()))
		}),
		figure("QUEUE", display.Plain, func(r *flows.Row) string { return textIf(r.QueueDelay > 0, shortDelay(r.QueueDelay)) }),
		figure("RTT", display.Plain, func(r *flows.Row) string { return textIf(r.Path.RTT() > 0, shortDelay(r.Path.RTT())) }),
	}
)

func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (s *screen) drawFlows(height int) []string {
	s.page = max(0, height-1)
	if s.cursor >= 0 {
		s.scroll = max(min(s.scroll, s.cursor), s.cursor-s.page+1)
	}
	s.scroll = max(0, min(s.scroll, len(s.listed)-max(1, s.page)))
	rows := s.listed[s.scroll:min(len(s.listed), s.scroll+s.page)]
	if s.Grouping == "" && s.search == "" {
		s.processes.Find(rows)
	}
	fields := s.layOutFlows(rows)
	lines := []string{s.heading(" " + join(fields, func(f field) string { return f.title }))}
	for i := range rows {
		mark := " "
		if s.scroll+i == s.cursor {
			mark = s.Color.Paint(display.Bold, ">")
		}
		lines = append(lines, mark+join(fields, func(f field) string { return s.cell(f, &rows[i]) }))
	}
	return lines
}

func (s *screen) cell(f field, row *flows.Row) string {
	if text := f.text(row); text != "" {
		return s.Color.Paint(f.style, flows.Shorten(text, f.width))
	}
	return s.Color.Paint(display.Faint, "-")
}

// layOutFlows returns the fields that fit on one line. A field that has always been empty is left out.
func (s *screen) layOutFlows(rows []flows.Row) (fitted []field) {
	fields := s.fields()
	titles, widths := make([]string, len(fields)), make([]int, len(fields))
	for i, f := range fields {
		titles[i] = f.title
		if width := s.steady(f.title, widest(rows, f.text)); width > 0 || len(rows) == 0 {
			widths[i] = max(width, len(f.title))
		}
	}
	for i, width := range s.Order.Fit(titles, widths, s.width-1) {
		if fields[i].width = width; width > 0 {
			fitted = append(fitted, fields[i])
		}
	}
	return fitted
}

// fields lists all that there is to say about a row, in the order of the screen.
func (s *screen) fields() []field {
	var fields []field
	differs := func(part func(meter) string) bool {
		return s.only == "" && slices.ContainsFunc(s.shown.meters, func(m meter) bool { return part(m) != part(s.shown.meters[0]) })
	}
	if differs(func(m meter) string { return m.target }) {
		fields = append(fields, targetField)
	}
	if differs(func(m meter) string { return m.direction.String() }) {
		fields = append(fields, field{title: "DIR", text: s.shortWay})
	}
	switch s.Grouping {
	case flows.BySrc:
		fields = append(fields, srcField, membersField)
	case flows.ByDst:
		fields = append(fields, dstField, membersField)
	case flows.ByProcess:
		return slices.Concat(fields, []field{ownerField, membersField}, figures, []field{heldField, ruleField})
	case flows.BySubscriber:
		return slices.Concat(fields, []field{subscriberField, membersField}, figures, []field{heldField, ruleField})
	case flows.BySite:
		return slices.Concat(fields, []field{fieldOf(flows.SiteColumn, display.Cyan), membersField}, figures, []field{heldField, ruleField})
	default:
		fields = append(fields, protoField, srcField, dstField)
	}
	return slices.Concat(fields, figures, []field{heldField, subscriberField, ruleField, ownerField})
}

// steady lets a width only grow from frame to frame, so that columns do not jitter.
func (s *screen) steady(name string, width int) int {
	if s.widths == nil {
		s.widths = map[string]int{}
	}
	s.widths[name] = max(s.widths[name], width)
	return s.widths[name]
}

func join(fields []field, text func(field) string) string {
	cells := make([]string, len(fields))
	for i, f := range fields {
		cells[i] = fit(text(f), f.width, f.side)
	}
	return strings.TrimRight(strings.Join(cells, " "), " ")
}
