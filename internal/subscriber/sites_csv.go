package subscriber

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nettb/nettb/policy"
)

// The columns of a CSV file of sites, as places of a header.
var siteColumns = []string{"name", "parent", "down", "up"}

func (r *sitesReading) parseCSV(text []byte) error {
	if _, err := countLines(text); err != nil {
		return err
	}
	h, text, err := r.findHeader(text)
	if err != nil {
		return err
	}
	for row := range h.rows(text) {
		site := Site{Name: h.cell(row.cells, 0), Parent: h.cell(row.cells, 1)}
		if row.err == nil && len(withoutBlankEnd(row.cells)) > len(h.cells) {
			row.err = errors.New("the row has more cells than the header: put a name that has a comma in quotes")
		} else if isFence(row.cells) {
			row.err = errors.New("this is the end of a block in Markdown: remove the line")
		}
		for i, rate := range []*policy.Rate{&site.Down, &site.Up} {
			if cell := h.cell(row.cells, 2+i); row.err == nil && cell != "" && !strings.EqualFold(cell, "none") {
				if *rate, err = policy.ParseRate(cell); err != nil {
					row.err = fmt.Errorf("%s %w", siteColumns[2+i], err)
				} else if rate.Packets {
					row.err = fmt.Errorf("%s %s counts packets: write a rate in bits or bytes", siteColumns[2+i], rate)
				}
			}
		}
		if row.err != nil {
			return &lineError{row.line, row.err}
		} else if err := r.add(site, row.line); err != nil {
			return err
		}
	}
	return nil
}

// findHeader takes the first line with a column of names. A misspelt column is refused, as it would leave sites unlimited.
func (r *sitesReading) findHeader(text []byte) (_ *header, rest []byte, _ error) {
	for number := 1; number <= headerLines && len(text) > 0; number++ {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		for _, separator := range ",;\t" {
			h := &header{separator: separator, line: number}
			h.cells, _ = newReader(line[:min(len(line), longestHeader)], separator).Read()
			titles := make([]string, len(h.cells))
			for i, cell := range h.cells {
				titles[i] = h.plainTitle(cell)
			}
			if !slices.Contains(titles, siteColumns[0]) || len(titles) < 2 || strings.HasPrefix(h.cells[0], "#") {
				continue
			}
			for place := range h.places {
				h.places[place] = -1
			}
			for i, column := range siteColumns {
				if h.places[i] = slices.Index(titles, column); h.places[i] < 0 || slices.Contains(titles[h.places[i]+1:], column) {
					return nil, nil, &lineError{number, fmt.Errorf("the header needs the column %s, once: write %s", column, strings.Join(siteColumns, ","))}
				}
			}
			return h, text, nil
		}
	}
	return nil, nil, errors.New("it is neither LibreQoS's network.json nor has it a header: start with the line " + strings.Join(siteColumns, ","))
}
