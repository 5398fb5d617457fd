package display

import (
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// narrowestText is the room that a last column needs to be wrapped well.
const narrowestText = 20

var aside = regexp.MustCompile(`(\S) \([^()]*\)$`)

// A sheet is a table as it is printed: the columns that show, each with its title and its cleaned cells.
type sheet []sheetColumn

type sheetColumn struct {
	Column
	cells []Cell
}

func (c sheetColumn) width() (width int) {
	for _, cell := range c.cells {
		width = max(width, ansi.StringWidth(cell.Text))
	}
	return width
}

func (s sheet) width() int {
	width := -len(gap)
	for _, column := range s {
		width += len(gap) + column.width()
	}
	return width
}

// fit narrows the sheet to a line, as far as it must and can. It gives up the asides in
// parentheses first, then the spare columns from the right, and then wraps a last column of text.
func (s sheet) fit(line int, keepsLines, cutsLast bool) sheet {
	if s.width() <= line {
		return s
	}
	for i, column := range s {
		if i < len(s)-1 || column.Right {
			for j, cell := range column.cells {
				column.cells[j].Text = aside.ReplaceAllString(cell.Text, "$1")
			}
		}
	}
	for i := len(s) - 1; i > 0 && (s.leastWidth() > line || keepsLines && s.width() > line); i-- {
		if s[i].Spare {
			s = slices.Delete(s, i, i+1)
		}
	}
	if last := s[len(s)-1]; !last.Right && s.leastWidth() <= line {
		room := line - s.width() + last.width()
		for i := range last.cells {
			if cutsLast {
				last.cells[i].Text = ansi.Truncate(last.cells[i].Text, room, "…")
			}
		}
		s.wrapLast(room)
	}
	return s
}

// leastWidth is the width with a last column of text wrapped.
func (s sheet) leastWidth() int {
	if last := s[len(s)-1]; !last.Right {
		return s.width() - max(0, last.width()-narrowestText)
	}
	return s.width()
}

// wrapLast continues long cells on rows of their own.
func (s sheet) wrapLast(width int) {
	last := len(s) - 1
	for row, cell := range slices.Backward(slices.Clone(s[last].cells)) {
		lines := wrapAtCommas(cell.Text, width)
		for i := range s {
			s[i].cells = slices.Insert(s[i].cells, row+1, make([]Cell, len(lines)-1)...)
		}
		for i, text := range lines {
			s[last].cells[row+i] = Cell{text, cell.Style}
		}
	}
}

// wrapAtCommas keeps the items of a list whole, if that takes no more lines.
func wrapAtCommas(text string, width int) []string {
	plain, whole := Wrap(text, width, 0), []string{""}
	for item := range strings.SplitAfterSeq(text, ", ") {
		switch last := &whole[len(whole)-1]; {
		case ansi.StringWidth(strings.TrimSpace(item)) > width:
			return plain
		case ansi.StringWidth(strings.TrimSpace(*last+item)) > width:
			*last = strings.TrimSpace(*last)
			whole = append(whole, item)
		default:
			*last += item
		}
	}
	if len(whole) > len(plain) || len(plain) == 1 {
		return plain
	}
	return whole
}
