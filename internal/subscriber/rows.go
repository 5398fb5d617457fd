package subscriber

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// longestLine keeps a damaged file from taking memory for each of a hundred million cells.
const longestLine = 4 << 20

// row is the cells of one row, and the number of its first line. One that cannot be split has an err.
type row struct {
	cells []string
	line  int
	err   error
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// countLines refuses a line that is too long to be a row.
func countLines(text []byte) (count int, err error) {
	for line := range bytes.Lines(text) {
		if count++; len(line) > longestLine {
			return 0, &lineError{count, fmt.Errorf("the line is over %d MiB long: give each subscriber a line of its own, and use wider prefixes", longestLine>>20)}
		}
	}
	return count, nil
}

// rows leaves out blank rows, comments, and the header where exports that were joined repeat it.
func (h *header) rows(text []byte) func(func(row) bool) {
	rowReader := func(text []byte) *csv.Reader {
		reader := newReader(text, h.separator)
		reader.Comment, reader.ReuseRecord = '#', true
		return reader
	}
	return func(yield func(row) bool) {
		for reader := rowReader(text); ; {
			start := reader.InputOffset()
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			next := row{cells: cells}
			if malformed, isMalformed := errors.AsType[*csv.ParseError](err); isMalformed {
				next.line = h.line + malformed.StartLine
			} else {
				line, _ := reader.FieldPos(0)
				next.line = h.line + line
			}
			// An inch mark is text. Only its row is read so leniently, as a quote that is not
			// closed would otherwise swallow the rest of the file.
			if errors.Is(err, csv.ErrBareQuote) {
				lenient := rowReader(text[start:reader.InputOffset()])
				lenient.LazyQuotes = true
				next.cells, err = lenient.Read()
			}
			if err != nil {
				next.err = errors.New(`a quote is out of place or is not closed: put the whole cell in quotes, and write a quote inside it as ""`)
			} else if h.isNoRow(next.cells) {
				continue
			}
			if !yield(next) {
				return
			}
		}
	}
}

func (h *header) isNoRow(cells []string) bool {
	cells = withoutBlankEnd(cells)
	isComment := len(cells) == 1 && strings.HasPrefix(strings.TrimSpace(cells[0]), "#")
	return h.isBlank(cells) && !isFence(cells) || isComment || slices.Equal(cells, withoutBlankEnd(h.cells))
}

// isFence reports whether a row is the end of a block of code in Markdown.
func isFence(cells []string) bool {
	cells = withoutBlankEnd(cells)
	return len(cells) == 1 && strings.HasPrefix(strings.TrimSpace(cells[0]), "```")
}

func withoutBlankEnd(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}
