package demo

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/policy"
)

const indent = "   "

// narrator tells of the scenes in 80 columns. Flush returns the first error in writing.
type narrator struct {
	*bufio.Writer
	color display.Color
}

func newNarrator(w io.Writer) narrator { return narrator{bufio.NewWriter(w), display.ColorFor(w)} }

func (n narrator) say(format string, args ...any) { fmt.Fprintf(n, format+"\n", args...) }

func (n narrator) open(kernel Kernel, network *lab.Network) {
	n.say("%s sends real traffic through three throwaway network namespaces:\n", n.color.Paint(display.Bold, "nettb demo"))
	n.say(indent+"sender %s ---> router ---> receiver %s", network.Sender.IPv4, network.Receiver.IPv4)
	n.say(indent+"%27s %s, where the limits go\n", "^", network.RouterOut.Name)
	compiled := map[bool]string{true: "JIT-compiled", false: "interpreted (net.core.bpf_jit_enable is off)"}
	waiting := map[policy.Qdisc]string{
		policy.FQ:      "in fq, until a departure time; any bucket can be shaped",
		policy.HTB:     "in htb classes; with no fq here, per-flow rates are policed",
		policy.NoQdisc: "nowhere, as this kernel has no fq or htb; all is policed",
	}
	n.say(indent+"kernel        Linux %s", display.Clean(kernel.Release))
	n.say(indent+"program       %s, attached with %s", compiled[kernel.IsJIT], kernel.Attach)
	n.say(indent+"packets wait  %s", waiting[kernel.Qdisc])
}

func (n narrator) announce(number int, title, command string) {
	n.say("\n%s", n.color.Paint(display.Bold, fmt.Sprintf("%d. %s", number, title)))
	for line := range strings.Lines(command) {
		n.prompt(strings.TrimSpace(line))
	}
	_ = n.Flush()
}

func (n narrator) prompt(command string) {
	n.say(indent+"%s", n.color.Paint(display.Cyan, "$ "+command))
}

func (n narrator) review(script script, scene Scene, target policy.Target) {
	if script.chartRate != 0 {
		n.chart(scene.Slots, script.chartRate, script.length)
	}
	for _, stream := range scene.Streams {
		sent := "as fast as it can"
		if stream.Offered > 0 {
			sent = "at " + display.Rate(float64(stream.Offered))
		}
		received := n.color.Paint(display.Green, fmt.Sprintf("%11s", display.Rate(float64(stream.Received))))
		n.say(indent+"%s to port %d, %-19s %s arrive", strings.ToUpper(stream.Proto), stream.Port, sent+":", received)
	}
	if ping := scene.Ping; ping.Median > 0 {
		n.say(indent+"%-37s %11s median, %d of %d lost", "ping, meanwhile:", display.Duration(ping.Median), ping.Lost, ping.Sent)
	} else {
		n.say(indent+"%-37s no reply to %d requests", "ping, meanwhile:", ping.Sent)
	}
	if script.showsFlows {
		n.say("")
		n.prompt("nettb flows " + target.String())
		n.table(scene.Flows)
	}
	if script.moral != "" {
		n.say(indent+"%s", n.color.Paint(display.Faint, script.moral))
	}
}

// chart draws each slot as a bar. The limit is half way up, and a higher bar is cut off at the top.
func (n narrator) chart(slots []uint64, limit uint64, length time.Duration) {
	const rows = 4
	bars := []rune(" ▁▂▃▄▅▆▇█")
	steps := len(bars) - 1
	labels := map[int]string{rows: "≥ " + display.Rate(float64(2*limit)), rows / 2: display.Rate(float64(limit))}
	for row := rows; row > 0; row-- {
		var line []rune
		for _, rate := range slots {
			height := int(math.Round(float64(rate) / float64(2*limit) * float64(rows*steps)))
			line = append(line, bars[min(max(height-(row-1)*steps, 0), steps)])
		}
		n.say(indent+"%13s │%s", labels[row], n.color.Paint(display.Green, strings.TrimRight(string(line), " ")))
	}
	n.say(indent+"%13s └%s %s, %s a bar", "0", strings.Repeat("─", len(slots)), length, length/time.Duration(len(slots)))
}

func (n narrator) table(flows []Flow) {
	table := display.Table{Columns: []display.Column{
		{Title: "PROTO"}, {Title: "SOURCE"}, {Title: "DESTINATION"},
		{Title: "PASSED", Right: true}, {Title: "DELAYED", Right: true, Optional: true}, {Title: "DROPPED", Right: true}, {Title: "HELD-BY"},
	}}
	for _, f := range flows {
		delayed := ""
		if f.Delayed.Bytes > 0 {
			delayed = display.Bytes(f.Delayed.Bytes)
		}
		table.Add(f.Proto, endpoint(f.Src, f.Sport), endpoint(f.Dst, f.Dport),
			display.Bytes(f.Passed.Bytes), delayed, display.Bytes(f.Dropped.Bytes), string(f.LimitedBy))
	}
	var text strings.Builder
	_ = table.Write(&text)
	for line := range strings.Lines(text.String()) {
		fmt.Fprint(n, indent, line)
	}
}

func endpoint(addr netip.Addr, port uint16) string {
	if port == 0 {
		return addr.String()
	}
	return netip.AddrPortFrom(addr, port).String()
}

func (n narrator) close() {
	n.say("\nNo interface of this machine was touched. To limit one:")
	n.prompt("nettb set eth0 --rate 100mbit")
}
