package flows

import (
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sync/errgroup"
)

const gap = 2

// WriteTable writes rows under a header, and leaves out a column that is empty in all of them.
// Unlike a display.Table it makes no string for each cell, which a full flow table could not afford.
func WriteTable(w io.Writer, rows []Row) error {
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
	header, widths := headerOf(blocks)
	if _, err := w.Write(header.appendLines(nil, widths)); err != nil {
		return err
	}
	return writeBlocks(w, len(rows), func(to []byte, first, _ int) []byte { return blocks[first/blockRows].appendLines(to, widths) })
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

// headerOf returns the titles and the widths of the columns. One that is not in use has width 0.
func headerOf(blocks []block) (header block, widths []int) {
	for c, column := range tableColumns {
		width, title := 0, ""
		for _, b := range blocks {
			width = max(width, b.widths[c])
		}
		if width > 0 {
			title = column.Title
		}
		header.text, header.cells = append(header.text, title...), append(header.cells, cell{uint16(len(title)), uint16(len(title))})
		widths = append(widths, max(width, len(title)))
	}
	return header, widths
}

var spaces, dash = strings.Repeat(" ", 1<<12), []byte("-") // no cell is that wide

func (b block) appendLines(to []byte, widths []int) []byte {
	for text, cells := b.text, b.cells; len(cells) > 0; cells = cells[len(widths):] {
		owed := 0
		for c, cell := range cells[:len(widths)] {
			if widths[c] == 0 {
				continue
			}
			content, spare := text[:cell.bytes], widths[c]-int(cell.width)
			if text = text[cell.bytes:]; len(content) == 0 {
				content, spare = dash, spare-1
			}
			if tableColumns[c].IsNumber {
				owed, spare = owed+spare, 0
			}
			to, owed = append(append(to, spaces[:owed]...), content...), spare+gap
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
