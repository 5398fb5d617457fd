package flows

import (
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/internal/cli/display"
)

// WriteTable writes rows that are in the order of their bytes.
func WriteTable(w io.Writer, rows []Row) error { return ByBytes.WriteTable(w, rows) }

// WriteTable writes rows under a header, one line each. It leaves out a column that is empty in all
// of them and, on a terminal, those that do not fit.
// Unlike a display.Table it makes no string for each cell, which a full flow table could not afford.
func (o Order) WriteTable(w io.Writer, rows []Row) error {
	if len(rows) == 0 {
		return nil
	}
	blocks := make([]block, (len(rows)+blockRows-1)/blockRows)
	var group errgroup.Group
	group.SetLimit(workers())
	for i := range blocks {
		group.Go(func() error {
			blocks[i] = blockOf(rows[i*blockRows : min((i+1)*blockRows, len(rows))])
			return nil
		})
	}
	_ = group.Wait()
	header, lines := headerOf(blocks)
	if width := display.Width(w); width > 0 && lines.width() > width {
		lines = lines.narrowed(rows, o, width)
	}
	if _, err := w.Write(header.appendLines(nil, lines)); err != nil {
		return err
	}
	return writeBlocks(w, len(rows), func(to []byte, first, _ int) []byte { return blocks[first/blockRows].appendLines(to, lines) })
}

// spacing is the width of each column, 0 for one that is left out, and the gap between them.
type spacing struct {
	widths []int
	gap    int
}

func (s spacing) width() int {
	total := -s.gap
	for _, width := range s.widths {
		if width > 0 {
			total += width + s.gap
		}
	}
	return total
}

// narrowed first leaves out the columns that say nothing: one limit's name, or zeros.
func (s spacing) narrowed(rows []Row, order Order, width int) spacing {
	var titles []string
	for c, column := range tableColumns {
		titles = append(titles, column.Title)
		first := column.Text(&rows[0])
		isDull := first == "0" || first == "0%" || column.Title == TargetColumn.Title || column.Title == directionColumn.Title
		if isDull && !slices.ContainsFunc(rows, func(row Row) bool { return column.Text(&row) != first }) {
			s.widths[c] = 0
		}
	}
	return spacing{order.Fit(titles, s.widths, width), 1}
}

// block is the cells of some rows, end to end.
type block struct {
	text   []byte
	cells  []cell
	widths []int // of each column's widest cell
}

type cell struct{ bytes, width uint16 }

func blockOf(rows []Row) block {
	const usualRowBytes = 96
	b := block{make([]byte, 0, usualRowBytes*len(rows)), make([]cell, 0, len(rows)*len(tableColumns)), make([]int, len(tableColumns))}
	text := b.text
	prefetch(rows)
	for i := range rows {
		for c := range tableColumns {
			start := len(text)
			text = tableColumns[c].Append(text, &rows[i])
			width := widthOf(text[start:])
			b.cells, b.widths[c] = append(b.cells, cell{uint16(len(text) - start), uint16(width)}), max(b.widths[c], width)
		}
	}
	b.text = text
	return b
}

// headerOf returns the titles of the columns that are in use, and the room that they need.
func headerOf(blocks []block) (header block, lines spacing) {
	lines.gap = 2
	for c, column := range tableColumns {
		width, title := 0, ""
		for _, b := range blocks {
			width = max(width, b.widths[c])
		}
		if width > 0 {
			title = column.Title
		}
		header.text, header.cells = append(header.text, title...), append(header.cells, cell{uint16(len(title)), uint16(len(title))})
		lines.widths = append(lines.widths, max(width, len(title)))
	}
	return header, lines
}

var spaces, dash = strings.Repeat(" ", 1<<12), []byte("-") // no cell is that wide

func (b block) appendLines(to []byte, lines spacing) []byte {
	widths := lines.widths
	for text, cells := b.text, b.cells; len(cells) > 0; cells = cells[len(widths):] {
		owed := 0
		for c, cell := range cells[:len(widths)] {
			content, spare := text[:cell.bytes], widths[c]-int(cell.width)
			switch text = text[cell.bytes:]; {
			case widths[c] == 0:
				continue
			case len(content) == 0:
				content, spare = dash, spare-1
			case spare < 0:
				content, spare = []byte(Shorten(string(content), widths[c])), 0
			}
			if tableColumns[c].IsNumber {
				owed, spare = owed+spare, 0
			}
			to, owed = append(append(to, spaces[:owed]...), content...), spare+lines.gap
		}
		to = append(to, '\n')
	}
	return to
}

func widthOf(text []byte) int {
	for _, c := range text {
		if c > '~' {
			return ansi.StringWidth(string(text))
		}
	}
	return len(text)
}
