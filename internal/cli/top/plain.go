package top

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Print writes a snapshot at the end of each interval, count times or, if that is 0, until ctx ends.
func Print(ctx context.Context, w io.Writer, options Options, count int, asJSON bool) error {
	monitor, write := newMonitor(options), writeText
	if asJSON {
		write = writeJSON
	}
	var processes flows.Processes
	_, err := monitor.snapshot(ctx)
	for printed := 0; err == nil && (count == 0 || printed < count); printed++ {
		select {
		case <-time.After(options.Interval):
		case <-ctx.Done():
			return nil
		}
		var taken snapshot
		if taken, err = monitor.snapshot(ctx); err == nil {
			taken.rows = arrange(taken.rows, options, &processes)
			err = write(w, taken, options.Order)
		}
	}
	return err
}

// arrange looks up the processes of no more flows than it must.
func arrange(rows []flows.Row, options Options, processes *flows.Processes) []flows.Row {
	if options.Grouping == "" {
		rows = options.Order.First(rows, options.Flows)
	}
	processes.Find(rows)
	return options.Order.First(options.Grouping.Group(rows), options.Flows)
}

func writeText(w io.Writer, taken snapshot, order flows.Order) error {
	table := display.Table{Columns: []display.Column{
		{Title: "TARGET"}, {Title: "DIRECTION"}, {Title: "RULE", Optional: true}, {Title: "STATE"},
		{Title: "RATE", Right: true}, {Title: "LIMIT", Right: true}, {Title: "DROP%", Right: true}, {Title: "QUEUE", Right: true},
		{Title: "LINE-DELAY", Right: true, Optional: true}, {Title: "REASON", Optional: true},
	}}
	for _, m := range taken.meters {
		if m.isSite {
			m.rule = "site " + m.rule
		}
		table.Add(m.target, m.direction.String(), strings.Repeat("  ", max(m.depth-1, 0))+m.rule, string(m.state), flows.Rate(m.pace.In(m.ceiling)), m.limitText(flows.Rate),
			flows.Percent(m.pace.DropShare()), display.Duration(m.queueDelay), m.line.delayText(display.Duration), m.reason)
	}
	line := func(text string) error {
		_, err := fmt.Fprintln(w, text)
		return err
	}
	if len(taken.meters) == 0 {
		return line(taken.at.Format(time.DateTime) + "  no limit is set\n")
	}
	err := errors.Join(line(taken.at.Format(time.DateTime)), table.Write(w), line(""))
	if len(taken.usage) > 0 {
		err = errors.Join(err, quotas.Table(taken.usage, taken.at).Write(w), line(""))
	}
	return errors.Join(err, order.WriteTable(w, taken.rows), line(""))
}

type meterJSON struct {
	State             loader.State   `json:"state"`
	Reason            string         `json:"reason,omitempty"`
	Bits              uint64         `json:"rate_bits_per_second"`
	Packets           uint64         `json:"rate_packets_per_second"`
	DroppedBits       uint64         `json:"dropped_bits_per_second"`
	DroppedPackets    uint64         `json:"dropped_packets_per_second"`
	HandedBackBits    uint64         `json:"handed_back_bits_per_second,omitempty"`
	HandedBackPackets uint64         `json:"handed_back_packets_per_second,omitempty"`
	LimitBits         uint64         `json:"limit_bits_per_second,omitempty"`
	LimitPackets      uint64         `json:"limit_packets_per_second,omitempty"`
	MinBits           uint64         `json:"min_rate_bits_per_second,omitempty"`
	MinPackets        uint64         `json:"min_rate_packets_per_second,omitempty"`
	IsFull            bool           `json:"full,omitempty"`
	QueueDelay        int64          `json:"queue_delay_ns"`
	LineDelay         *time.Duration `json:"line_delay_ns,omitempty"`
}

type ruleJSON struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitempty"`
	meterJSON
}

type targetJSON struct {
	Target    string           `json:"target"`
	Direction policy.Direction `json:"direction"`
	meterJSON
	Rules  []ruleJSON `json:"rules,omitempty"`
	Sites  []ruleJSON `json:"sites,omitempty"`
	Others *meterJSON `json:"other_traffic,omitempty"`
}

func writeJSON(w io.Writer, taken snapshot, _ flows.Order) error {
	targets := []targetJSON{}
	for _, m := range taken.meters {
		if m.rule == "" {
			targets = append(targets, targetJSON{Target: m.target, Direction: m.direction, meterJSON: m.toJSON()})
			continue
		}
		switch last := &targets[len(targets)-1]; {
		case m.isSite:
			last.Sites = append(last.Sites, ruleJSON{m.rule, m.parent, m.toJSON()})
		case m.rule != otherTraffic:
			last.Rules = append(last.Rules, ruleJSON{m.rule, m.parent, m.toJSON()})
		case m.parent == "":
			last.Others = new(m.toJSON())
		}
	}
	encoded, err := json.Marshal(struct {
		Time    int64        `json:"time_unix_ms"`
		Targets []targetJSON `json:"targets"`
		Flows   []flows.Row  `json:"flows"`
		Usage   []quotas.Row `json:"usage,omitempty"`
	}{taken.at.UnixMilli(), targets, append([]flows.Row{}, taken.rows...), quotas.Rows(taken.usage)})
	if err == nil {
		_, err = w.Write(append(display.CleanJSON(encoded), '\n'))
	}
	return err
}

func (m *meter) toJSON() meterJSON {
	encoded := meterJSON{
		IsFull: m.isFull, State: m.state, Reason: m.reason, Bits: 8 * m.pace.Passed.Bytes, Packets: m.pace.Passed.Packets,
		DroppedBits: 8 * m.pace.Dropped.Bytes, DroppedPackets: m.pace.Dropped.Packets, QueueDelay: m.queueDelay.Nanoseconds(),
		HandedBackBits: 8 * m.pace.HandedBack.Bytes, HandedBackPackets: m.pace.HandedBack.Packets, LineDelay: m.line.delay(),
	}
	if limit := m.buckets.Shared.Rate; limit.Packets {
		encoded.LimitPackets = limit.PerSecond
	} else {
		encoded.LimitBits = limit.PerSecond
	}
	if least := m.guarantee(); least.Packets {
		encoded.MinPackets = least.PerSecond
	} else {
		encoded.MinBits = least.PerSecond
	}
	return encoded
}
