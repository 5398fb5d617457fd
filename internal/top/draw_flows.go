package top

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"

	"github.com/nettb/nettb/internal/display"
	"github.com/nettb/nettb/internal/flows"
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
	protoField = fieldOf(flows.ProtoColumn, display.Plain)
	srcField   = fieldOf(flows.SrcColumn, display.Plain)
	dstField   = fieldOf(flows.DstColumn, display.Plain)
	heldField  = fieldOf(flows.HeldByColumn, display.Yellow)
	ownerField = fieldOf(flows.ProcessColumn, display.Cyan)
	ruleField  = fieldOf(flows.RuleColumn, display.Plain)
	placeField = field{title: "TARGET", text: func(r *flows.Row) string { return display.Clean(limitName(r.Target, r.Direction)) }}

	figures = []field{
		figure("RATE", display.Plain, func(r *flows.Row) string { return shortRate(r.Recent.In(r.Limit)) }),
		figure("LIMIT", display.Plain, func(r *flows.Row) string { return textIf(!r.Limit.IsZero(), shortRate(r.Limit)) }),
		figure("DROP", display.Red, func(r *flows.Row) string {
			return textIf(r.Recent.DropShare() > 0, flows.Percent(r.Recent.DropShare()))
		}),
		figure("QUEUE", display.Plain, func(r *flows.Row) string { return textIf(r.QueueDelay > 0, shortDelay(r.QueueDelay)) }),
	}
)

func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (s *screen) drawFlows(height int) []string {
	s.scroll = max(0, min(s.scroll, len(s.listed)-max(1, s.page)))
	rows := s.listed[s.scroll:min(len(s.listed), s.scroll+max(0, height))]
	if s.Grouping == "" && s.search == "" {
		s.processes.Find(rows)
	}
	layout := s.layOutFlows(rows)
	s.page = max(0, height/len(layout)-1)
	var lines []string
	for _, fields := range layout {
		lines = append(lines, s.heading(join(fields, func(f field) string { return f.title })))
	}
	for i := range rows[:min(len(rows), s.page)] {
		for _, fields := range layout {
			lines = append(lines, join(fields, func(f field) string { return s.cell(f, &rows[i]) }))
		}
	}
	return lines
}

func (s *screen) cell(f field, row *flows.Row) string {
	if text := f.text(row); text != "" {
		return s.Color.Paint(f.style, keepEnd(text, f.width))
	}
	return s.Color.Paint(display.Faint, "-")
}

// layOutFlows returns the fields of each line of a flow. Where one line is too short for whole
// addresses, the destination goes below the source.
func (s *screen) layOutFlows(rows []flows.Row) [][]field {
	measured := func(fields ...field) []field {
		fields = slices.Clone(fields)
		for i, f := range fields {
			fields[i].width = s.steady(f.title, max(len(f.title), widest(rows, f.text)))
		}
		return fields
	}
	ends, details := measured(protoField, srcField, dstField), measured(s.details(rows)...)
	if s.Grouping != "" {
		key := map[flows.Grouping]field{flows.BySrc: srcField, flows.ByDst: dstField, flows.ByProcess: ownerField}[s.Grouping]
		ends = measured(key, figure("FLOWS", display.Plain, flows.MembersColumn.Text))
	}
	line := slices.Concat(ends, measured(figures...), details)
	if s.Grouping != "" || widthOf(line) <= s.width {
		return [][]field{line}
	}
	const shortestAddress = 12
	room := max(shortestAddress, s.width-widthOf(measured(figures...))-ends[0].width-2)
	ends[1].width = min(max(ends[1].width, ends[2].width), room)
	ends[2].width = ends[1].width
	arrow := field{side: lipgloss.Right, text: func(*flows.Row) string { return "→" }, style: display.Faint, width: ends[0].width}
	return [][]field{slices.Concat(ends[:2], measured(figures...)), slices.Concat([]field{arrow, ends[2]}, details)}
}

// details are the fields that the screen's edge may cut, the least needed last.
func (s *screen) details(rows []flows.Row) []field {
	fields := []field{heldField}
	if s.Grouping != flows.ByProcess {
		fields = append(fields, ownerField)
	}
	limits := map[string]bool{}
	for _, m := range s.shown.meters {
		limits[limitName(m.target, m.direction)] = true
	}
	if len(limits) > 1 && s.only == "" {
		fields = append(fields, placeField)
	}
	if s.steady("any rule", widest(rows, ruleField.text)) > 0 {
		fields = append(fields, ruleField)
	}
	return fields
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

func widthOf(fields []field) int {
	width := len(fields) - 1
	for _, f := range fields {
		width += f.width
	}
	return width
}
