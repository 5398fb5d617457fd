package display

import (
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A Column heads a table's column.
type Column struct {
	Title string
	// Right aligns the column to the right, as suits numbers.
	Right bool
	// Optional hides the column if all its cells are empty.
	Optional bool
}

// A Cell is text, which the table cleans, and its style.
type Cell struct {
	Text  string
	Style Style
}

// A Table aligns rows under its columns.
type Table struct {
	Columns []Column
	rows    [][]Cell
}

// Add appends a row of plain cells.
func (t *Table) Add(texts ...string) {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	t.AddCells(cells...)
}

// AddCells appends a row. Cells that are left out at its end are empty.
func (t *Table) AddCells(cells ...Cell) {
	row := make([]Cell, len(t.Columns))
	copy(row, cells)
	t.rows = append(t.rows, row)
}

// Write prints the titles, if there are any, and the rows, in colour on a terminal.
func (t *Table) Write(w io.Writer) error {
	rows, color := t.rows, ColorFor(w)
	if slices.ContainsFunc(t.Columns, func(column Column) bool { return column.Title != "" }) {
		var titles []Cell
		for _, column := range t.Columns {
			titles = append(titles, Cell{column.Title, Bold})
		}
		rows = append([][]Cell{titles}, rows...)
	}
	lines := make([]string, len(rows))
	for i, column := range t.Columns {
		if column.Optional && !slices.ContainsFunc(t.rows, func(row []Cell) bool { return row[i].Text != "" }) {
			continue
		}
		for j, text := range column.align(rows, i, color) {
			lines[j] += text + "  "
		}
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// align returns the cells at an index of the rows, painted and padded to one width.
func (c Column) align(rows [][]Cell, index int, color Color) []string {
	texts, width := make([]string, len(rows)), 0
	for i, row := range rows {
		texts[i] = color.Paint(row[index].Style, row[index].Text)
		width = max(width, ansi.StringWidth(texts[i]))
	}
	for i, text := range texts {
		if padding := strings.Repeat(" ", width-ansi.StringWidth(text)); c.Right {
			texts[i] = padding + text
		} else {
			texts[i] = text + padding
		}
	}
	return texts
}
