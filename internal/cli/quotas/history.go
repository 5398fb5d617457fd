package quotas

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
)

// HistoryWriter prints a history as it is read, as that of all subscribers may not fit in memory.
type HistoryWriter interface {
	Write([]loader.Period) error
	// Close takes the time before which traffic may be missing, if any.
	Close(unknownBefore time.Time) error
}

type periodJSON struct {
	Target     string  `json:"target"`
	Direction  string  `json:"direction"`
	Rule       string  `json:"rule,omitzero"`
	Subscriber string  `json:"subscriber,omitzero"`
	Starts     int64   `json:"start_unix_ms"`
	Bytes      uint64  `json:"bytes"`
	Packets    uint64  `json:"packets"`
	P95        *uint64 `json:"p95_bits_per_second,omitzero"`
}

type historyJSON struct {
	*bufio.Writer
	separator string
}

// HistoryAsJSON prints one object, with a line for each period.
func HistoryAsJSON(w io.Writer) HistoryWriter {
	out := &historyJSON{Writer: bufio.NewWriter(w)}
	fmt.Fprint(out.Writer, "{\n  \"history\": [")
	return out
}

func (h *historyJSON) Write(periods []loader.Period) error {
	for _, p := range periods {
		line, err := json.Marshal(periodJSON{p.Target, p.Direction, p.Rule, p.Subscriber, p.Starts.UnixMilli(), p.Bytes, p.Packets, p.P95})
		if err == nil {
			_, err = fmt.Fprintf(h.Writer, "%s\n    %s", h.separator, display.CleanJSON(line))
		}
		if h.separator = ","; err != nil {
			return err
		}
	}
	return nil
}

func (h *historyJSON) Close(unknownBefore time.Time) error {
	fmt.Fprint(h.Writer, "\n  ]")
	if !unknownBefore.IsZero() {
		fmt.Fprintf(h.Writer, ",\n  \"unknown_before_unix_ms\": %d", unknownBefore.UnixMilli())
	}
	fmt.Fprint(h.Writer, "\n}\n")
	return h.Flush()
}

type historyCSV struct{ out *csv.Writer }

// HistoryAsCSV prints a row for each period.
func HistoryAsCSV(w io.Writer) HistoryWriter {
	out := csv.NewWriter(w)
	_ = out.Write([]string{"target", "direction", "rule", "subscriber", "start", "start_unix_ms", "bytes", "packets", "p95_bits_per_second"}) // Close reports a failure
	return historyCSV{out}
}

func (h historyCSV) Write(periods []loader.Period) error {
	for _, p := range periods {
		var p95 string
		if p.P95 != nil {
			p95 = strconv.FormatUint(*p.P95, 10)
		}
		err := h.out.Write([]string{
			display.Spreadsheet(p.Target), p.Direction, display.Spreadsheet(p.Rule), display.Spreadsheet(p.Subscriber), p.Starts.Format(time.RFC3339),
			strconv.FormatInt(p.Starts.UnixMilli(), 10), strconv.FormatUint(p.Bytes, 10), strconv.FormatUint(p.Packets, 10), p95,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (h historyCSV) Close(time.Time) error {
	h.out.Flush()
	return h.out.Error()
}

type historyBars struct {
	out  io.Writer
	span loader.Span
	// titled is set once anything is printed.
	titled bool
}

// HistoryAsBars prints a table with a bar for each period, in 80 columns or the terminal's width.
func HistoryAsBars(w io.Writer, span loader.Span) HistoryWriter {
	return &historyBars{out: w, span: span}
}

// Write draws the periods of one name and direction to one scale, or those of several subscribers.
func (h *historyBars) Write(periods []loader.Period) error {
	periods = slices.Clone(periods)
	order := func(a, b loader.Period) int {
		return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Direction, b.Direction))
	}
	slices.SortStableFunc(periods, order)
	for len(periods) > 0 {
		count := slices.IndexFunc(periods, func(p loader.Period) bool { return order(p, periods[0]) != 0 })
		if count < 0 {
			count = len(periods)
		}
		if err := h.draw(periods[:count]); err != nil {
			return err
		}
		periods = periods[count:]
	}
	return nil
}

func (h *historyBars) draw(periods []loader.Period) error {
	const usualWidth, longestName = 80, 24
	first, title := periods[0], periods[0].Target+" "+periods[0].Direction
	isOfSeveral := slices.ContainsFunc(periods, func(p loader.Period) bool { return p.Subscriber != first.Subscriber })
	if first.Rule != "" {
		title += " rule " + first.Rule
	} else if first.Subscriber != "" && !isOfSeveral {
		title += " subscriber " + first.Subscriber
	}
	var most, total uint64
	for _, p := range periods {
		most, total = max(most, p.Bytes), total+p.Bytes
	}
	fill := func(barWidth int) *display.Table {
		table := &display.Table{Columns: []display.Column{
			{Title: strings.ToUpper(string(h.span))}, {Title: "SUBSCRIBER", Optional: true}, {Title: "BYTES", Right: true}, {Title: "P95", Right: true, Optional: true}, {},
		}}
		for _, p := range periods {
			var name, p95 string
			if isOfSeveral {
				name = ansi.Truncate(display.Clean(p.Subscriber), longestName, "…")
			}
			if p.P95 != nil {
				p95 = display.Rate(float64(*p.P95))
			}
			bar := strings.Repeat("■", int(math.Ceil(float64(p.Bytes)/float64(max(most, 1))*float64(barWidth))))
			table.AddCells(display.Cell{Text: h.label(p.Starts)}, display.Cell{Text: name}, display.Cell{Text: display.Bytes(p.Bytes)},
				display.Cell{Text: p95}, display.Cell{Text: bar, Style: display.Green})
		}
		return table
	}
	widest := 0
	for line := range strings.Lines(fill(1).Text(display.ColorFor(io.Discard), 0)) {
		widest = max(widest, ansi.StringWidth(line))
	}
	if h.titled {
		fmt.Fprintln(h.out)
	}
	h.titled = true
	fmt.Fprintf(h.out, "%s: %s\n", display.Clean(title), display.Bytes(total))
	return fill(max(min(cmp.Or(display.Width(h.out), usualWidth), usualWidth)-widest, 1)).Write(h.out)
}

func (h *historyBars) label(starts time.Time) string {
	switch {
	case h.span == loader.ByHour:
		return starts.Format("2006-01-02 15:04")
	case h.span == loader.ByDay:
		return starts.Format("2006-01-02 Mon")
	case starts.Day() == 1:
		return starts.Format("2006-01")
	default:
		return starts.Format("from 2006-01-02")
	}
}

func (h *historyBars) Close(time.Time) error { return nil }
