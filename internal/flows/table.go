package flows

import (
	"bufio"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const gap = 2

// WriteTable writes rows under a header, and leaves out a column that is empty in all of them. It
// keeps the cells in one buffer, so that a full flow table takes no string for each.
func WriteTable(w io.Writer, rows []Row) error {
	const usualRowBytes = 96
	text := make([]byte, 0, usualRowBytes*len(rows))
	cells := make([]cell, 0, len(rows)*len(tableColumns))
	widths := make([]int, len(tableColumns))
	for i := range rows {
		for c := range tableColumns {
			start := len(text)
			text = tableColumns[c].Append(text, &rows[i])
			width := widthOf(text[start:])
			cells, widths[c] = append(cells, cell{uint16(len(text) - start), uint16(width)}), max(widths[c], width)
		}
	}
	out := bufio.NewWriterSize(w, writeBuffer)
	writeHeader(out, widths)
	for ; len(cells) > 0; cells = cells[len(widths):] {
		text = writeLine(out, text, cells[:len(widths)], widths)
	}
	return out.Flush()
}

type cell struct{ bytes, width uint16 }

// writeHeader widens the columns that are in use to their titles.
func writeHeader(out *bufio.Writer, widths []int) {
	var text []byte
	cells := make([]cell, len(widths))
	for c, column := range tableColumns {
		if size := len(column.Title); widths[c] > 0 {
			text, cells[c], widths[c] = append(text, column.Title...), cell{uint16(size), uint16(size)}, max(widths[c], size)
		}
	}
	if text != nil {
		writeLine(out, text, cells, widths)
	}
}

var spaces = strings.Repeat(" ", 1<<11) // more than any cell is wide

// writeLine writes the cells at the start of text, and returns the rest.
func writeLine(out *bufio.Writer, text []byte, cells []cell, widths []int) []byte {
	line, owed := out.AvailableBuffer(), 0
	for c, cell := range cells {
		if widths[c] == 0 {
			continue
		}
		content, spare := text[:cell.bytes], widths[c]-int(cell.width)
		if text = text[cell.bytes:]; len(content) == 0 {
			content, spare = append(content[:0:0], '-'), spare-1
		}
		if tableColumns[c].IsNumber {
			owed, spare = owed+spare, 0
		}
		line, owed = append(append(line, spaces[:owed]...), content...), spare+gap
	}
	_, _ = out.Write(append(line, '\n')) // Flush reports its error
	return text
}

func widthOf(text []byte) int {
	for _, c := range text {
		if c > '~' {
			return ansi.StringWidth(string(text))
		}
	}
	return len(text)
}
