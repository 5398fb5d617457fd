package subscriber

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/nettb/nettb/policy"
)

// The header is looked for in so many lines, each of at most so many bytes.
const headerLines, longestHeader = 1000, 64 << 10

// libreQoSColumns are the titles in LibreQoS's ShapedDevices.csv, where addresses take two columns.
var libreQoSColumns = [...]string{
	nameColumn: "Circuit ID", addressesColumn: "IPv4", siteColumn: "Parent Node",
	downColumn: "Download Max Mbps", upColumn: "Upload Max Mbps", minDownColumn: "Download Min Mbps", minUpColumn: "Upload Min Mbps",
	quotaColumn: "quota", overQuotaColumn: "over-quota", resetDayColumn: "reset-day",
	burstColumn: "burst", peakColumn: "peak", suspendedColumn: "suspended", labelColumn: "Circuit Name", ipv6Column: "IPv6",
}

const ipv6Column = columnCount

// synonyms are titles that nettb does not take for a column, but can tell which was meant.
var synonyms = map[string]int{
	"download": downColumn, "downstream": downColumn, "downlink": downColumn, "rate": downColumn, "speed": downColumn,
	"upload": upColumn, "upstream": upColumn, "uplink": upColumn, "mindownload": minDownColumn, "minupload": minUpColumn,
	"ip": addressesColumn, "ipv4": addressesColumn, "ipv6": addressesColumn, "mac": addressesColumn, "cap": quotaColumn,
}

// header says where a file has each column.
type header struct {
	isLibreQoS bool
	separator  rune
	// line is the header's own number, and cells are its titles as they stand there.
	line  int
	cells []string
	// places holds each column's index in a row, or -1.
	places [columnCount + 1]int
}

// findHeader skips what stands above the header, and returns the text below it.
func findHeader(text []byte) (_ header, rest []byte, _ error) {
	var nearest header
	for number := 1; number <= headerLines && len(text) > 0; number++ {
		var line []byte
		if line, text, _ = bytes.Cut(text, []byte("\n")); len(line) > longestHeader {
			continue
		}
		for _, separator := range ",;\t" {
			cells, _ := newReader(line, separator).Read()
			if len(cells) == 0 || strings.HasPrefix(cells[0], "#") && cells[0] != "#" {
				continue
			}
			for _, isLibreQoS := range []bool{false, true} {
				h := header{isLibreQoS: isLibreQoS, separator: separator, line: number, cells: cells}
				if err := h.place(); h.missing() == "" {
					return h, text, err
				} else if h.known() > max(nearest.known(), 1) {
					nearest = h
				}
			}
		}
	}
	if nearest.line != 0 {
		advice := "add one"
		if unused := nearest.unused(); unused != nil {
			advice += ", or rename one of those that are not used: " + strings.Join(unused, ", ")
		}
		return nearest, nil, &lineError{nearest.line, fmt.Errorf("the header has no column %s: %s", nearest.missing(), advice)}
	}
	return nearest, nil, errors.New("there is no header: start with a line such as name,addresses,down,up")
}

func (h *header) titles() []string {
	if h.isLibreQoS {
		return libreQoSColumns[:]
	}
	return columns[:]
}

func (h *header) place() (err error) {
	for column := range h.places {
		h.places[column] = -1
	}
	for i, cell := range h.cells {
		cell = h.plainTitle(cell)
		column := slices.IndexFunc(h.titles(), func(title string) bool { return h.plainTitle(title) == cell })
		if column < 0 {
			continue
		}
		if h.has(column) {
			err = &lineError{h.line, fmt.Errorf("the header has the column %s twice: keep one", h.titles()[column])}
		}
		h.places[column] = i
	}
	return err
}

// plainTitle makes "Min Down", "min_down" and "min-down" one. LibreQoS's rates are in Mbit/s, whether
// or not their titles say so.
func (h *header) plainTitle(title string) string {
	title = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("-_()", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, title)
	if h.isLibreQoS {
		return strings.TrimSuffix(title, "mbps")
	}
	return title
}

// meant returns the column that a title which is none was probably meant for, or -1.
func (h *header) meant(title string) int {
	const longestTypo, mostSlips = 32, 2
	title = strings.TrimSuffix(h.plainTitle(title), "mbps")
	if column, isKnown := synonyms[title]; isKnown {
		return column
	}
	return slices.IndexFunc(columns[:], func(column string) bool {
		return len(title) < longestTypo && levenshtein.ComputeDistance(title, h.plainTitle(column)) <= min(mostSlips, (len(column)+1)/3)
	})
}

// endsInComment reports whether the last column is LibreQoS's free text.
func (h *header) endsInComment() bool {
	cells := withoutBlankEnd(h.cells)
	return h.isLibreQoS && h.plainTitle(cells[len(cells)-1]) == "comment"
}

func (h *header) has(column int) bool { return h.line != 0 && h.places[column] >= 0 }

func (h *header) known() (count int) {
	for column := range h.places {
		if h.has(column) {
			count++
		}
	}
	return count
}

// missing names a column that is required and is not there, if any.
func (h *header) missing() string {
	// A file may have no rates, but one whose rates have another title must not leave everyone unlimited.
	isRate := func(title string) bool { return h.meant(title) == downColumn || h.meant(title) == upColumn }
	switch titles := h.titles(); {
	case !h.has(nameColumn):
		return titles[nameColumn]
	case !h.has(addressesColumn) && !h.has(ipv6Column):
		return titles[addressesColumn]
	case !h.has(downColumn) && !h.has(upColumn) && (h.isLibreQoS || slices.ContainsFunc(h.cells, isRate)):
		return titles[downColumn] + " or " + titles[upColumn]
	}
	return ""
}

// unused lists the titles that mean nothing to nettb, as one of them may be a slip of the pen.
func (h *header) unused() (titles []string) {
	for i, cell := range h.cells {
		if !h.isLibreQoS && strings.TrimSpace(cell) != "" && !slices.Contains(h.places[:], i) {
			title := policy.Quote(strings.TrimSpace(cell))
			if column := h.meant(cell); column >= 0 {
				title += " (did you mean " + columns[column] + "?)"
			}
			titles = append(titles, title)
		}
	}
	return titles
}

// isBlank reports whether a row has nothing in the columns that count.
func (h *header) isBlank(row []string) bool {
	for column := range h.places {
		if h.cell(row, column) != "" {
			return false
		}
	}
	return true
}

// cell returns a row's text in a column.
func (h *header) cell(row []string, column int) string {
	if place := h.places[column]; place >= 0 && place < len(row) {
		return strings.TrimSpace(row[place])
	}
	return ""
}
