package display

import (
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const gap = "  "

// A Column heads a table's column.
type Column struct {
	Title string
	// Right aligns the column to the right, as suits numbers.
	Right bool
	// Optional hides the column if all its cells are empty.
	Optional bool
	// Spare lets a terminal that is too narrow leave the column out.
	Spare bool
}

// A Cell is text, which the table cleans, and its style.
type Cell struct {
	Text  string
	Style Style
}

// A Table aligns rows under its columns.
type Table struct {
	Columns []Column
	// KeepsLines has a narrow terminal leave out the spare columns rather than wrap the last one.
	KeepsLines bool
	// CutsLast has it cut short what is still too long there.
	CutsLast bool
	rows     [][]Cell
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

// Write prints the titles, if there are any, and the rows. A terminal gets them in colour, and
// fitted to its width.
func (t *Table) Write(w io.Writer) error {
	_, err := io.WriteString(w, t.Text(ColorFor(w), Width(w)))
	return err
}

// Text is what Write prints on a line of that width, or of any with 0.
func (t *Table) Text(color Color, width int) string {
	columns := t.sheet()
	if len(columns) == 0 {
		return ""
	}
	if width > 0 {
		columns = columns.fit(width, t.KeepsLines, t.CutsLast)
	}
	lines := make([]string, len(columns[0].cells))
	for _, column := range columns {
		room := column.width()
		for i, cell := range column.cells {
			text, padding := color.Paint(cell.Style, cell.Text), strings.Repeat(" ", room-ansi.StringWidth(cell.Text))
			if column.Right {
				lines[i] += padding + text + gap
			} else {
				lines[i] += text + padding + gap
			}
		}
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return text.String()
}

func (t *Table) sheet() (columns sheet) {
	hasTitles := slices.ContainsFunc(t.Columns, func(column Column) bool { return column.Title != "" })
	for i, column := range t.Columns {
		if column.Optional && !slices.ContainsFunc(t.rows, func(row []Cell) bool { return row[i].Text != "" }) {
			continue
		}
		var cells []Cell
		if hasTitles {
			cells = append(cells, Cell{Clean(column.Title), Bold})
		}
		for _, row := range t.rows {
			cells = append(cells, Cell{Clean(row[i].Text), row[i].Style})
		}
		columns = append(columns, sheetColumn{column, cells})
	}
	return columns
}
