package replay

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/maps"
)

type textPrinter struct {
	w            io.Writer
	out          *bufio.Writer
	listsPackets bool
	mostFlows    int
}

// NewTextPrinter prints tables for people. It lists the largest mostFlows flows, or all for 0.
func NewTextPrinter(w io.Writer, listsPackets bool, mostFlows int) Printer {
	p := &textPrinter{w, bufio.NewWriterSize(w, writeBuffer), listsPackets, mostFlows}
	if listsPackets {
		fmt.Fprintf(p.out, "%8s  %12s  %6s  %-7s  %s\n", "PACKET", "TIME", "BYTES", "VERDICT", "DELAY")
	}
	return p
}

func (p *textPrinter) Packet(packet Packet) error {
	if !p.listsPackets {
		return nil
	}
	delay := "-"
	if packet.Delay > 0 {
		delay = display.Duration(packet.Delay)
	}
	_, err := fmt.Fprintf(p.out, "%8d  %5d.%06d  %6d  %-7s  %s\n", packet.Number,
		packet.At/time.Second, packet.At%time.Second/time.Microsecond, packet.Wire.Bytes, verdictOf(packet), delay)
	return err
}

func (p *textPrinter) Report(report Report) error {
	if p.listsPackets {
		fmt.Fprintln(p.out)
	}
	offered := report.Passed.Plus(report.Dropped)
	fmt.Fprintf(p.out, "Replayed %s (%s) over %s", display.Plural(int(offered.Packets), "packet"),
		display.Bytes(offered.Bytes), display.Duration(report.Duration))
	if report.LongestDelay > 0 {
		fmt.Fprintf(p.out, "; the longest delay is %s", display.Duration(report.LongestDelay))
	}
	fmt.Fprint(p.out, ".\n\n")
	if err := p.out.Flush(); err != nil {
		return err
	}
	if err := totalsTable(report, p.mostFlows).Write(p.w); err != nil || len(report.Flows) == 0 {
		return err
	}
	return p.flows(report.Flows)
}

// totalsTable lists the mostSubscribers that have passed the most, or all for 0.
func totalsTable(report Report, mostSubscribers int) *display.Table {
	table := &display.Table{Columns: []display.Column{{}}}
	for _, title := range []string{"PASSED", "BYTES", "DELAYED", "BYTES", "DROPPED", "BYTES"} {
		table.Columns = append(table.Columns, display.Column{Title: title, Right: true})
	}
	add := func(name string, counters maps.Counters) {
		cells := []string{name}
		for _, count := range []maps.Count{counters.Passed, counters.Delayed, counters.Dropped} {
			cells = append(cells, display.Number(count.Packets), display.Bytes(count.Bytes))
		}
		table.Add(cells...)
	}
	add("total", report.Counters)
	for _, rule := range report.Rules {
		add("rule "+rule.Name, rule.Counters)
	}
	largest := slices.SortedStableFunc(slices.Values(report.Subscribers), func(a, b SubscriberReport) int {
		return cmp.Compare(b.Passed.Bytes, a.Passed.Bytes)
	})
	for _, s := range largest[:min(len(largest), cmp.Or(mostSubscribers, len(largest)))] {
		add("subscriber "+maps.FlowSubscriber{Name: s.Name, Label: s.Label}.Title(), s.Counters)
	}
	return table
}

func (p *textPrinter) flows(all []maps.Flow) error {
	rows := flows.ByBytes.First(flows.Rows(all), p.mostFlows)
	fmt.Fprintln(p.out)
	if err := flows.WriteTable(p.out, rows); err != nil {
		return err
	}
	if rest := len(all) - len(rows); rest > 0 {
		fmt.Fprintf(p.out, "and %s; --limit 0 lists all\n", display.Plural(rest, "smaller flow"))
	}
	return p.out.Flush()
}
