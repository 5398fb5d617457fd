package flows

import (
	"slices"

	"github.com/charmbracelet/x/ansi"
)

// shortAddress holds any IPv4 address with its port.
const shortAddress = len("255.255.255.255:65535")

// shortHolder holds a rule with a name of usual length.
const shortHolder = len("rule ") + 16

// wholeAddresses stands for the room that longer addresses need.
const wholeAddresses = ""

// byUse lists the columns that a narrow line may leave out, the most useful first.
var byUse = []string{
	"HELD-BY", "SUBSCRIBER", "PROCESS", "DIR", "DROP%", "DROP", "RTT", "TARGET", "LIMIT", "SITE", "PROTO", wholeAddresses,
	"RULE", "QUEUE", "PASSED", "DIRECTION", "DROPPED", "DELAYED", "RESENT", "HANDED-BACK", "MARKED",
}

// Fit narrows the widths of titled columns to a line, with one space between them. It leaves out
// the least useful by setting their width to 0, but keeps the one that the rows are sorted by.
func (o Order) Fit(titles []string, widths []int, line int) []int {
	fitted, spare := make([]int, len(widths)), line+1
	var addresses []int
	for i, title := range titles {
		switch {
		case widths[i] == 0 || slices.Contains(byUse, title) && !o.isShownBy(title):
			continue
		case title == SrcColumn.Title || title == DstColumn.Title:
			addresses, fitted[i] = append(addresses, i), len(title)
		default:
			fitted[i] = widths[i]
		}
		spare -= fitted[i] + 1
	}
	widenAddresses := func(most int) {
		for width := range most {
			for _, i := range addresses {
				if spare > 0 && fitted[i] == width && width < widths[i] {
					fitted[i], spare = width+1, spare-1
				}
			}
		}
	}
	// What holds a flow back is cut short rather than left out, and only then do addresses get their room.
	if i := slices.Index(titles, HeldByColumn.Title); i >= 0 && widths[i] > 0 && min(widths[i], shortHolder) < spare {
		fitted[i] = min(widths[i], shortHolder)
		spare -= fitted[i] + 1
	}
	widenAddresses(shortAddress)
	for _, title := range byUse {
		if title == wholeAddresses {
			widenAddresses(line)
		} else if i := slices.Index(titles, title); i >= 0 && fitted[i] == 0 && widths[i] > 0 && widths[i] < spare {
			fitted[i], spare = widths[i], spare-widths[i]-1
		}
	}
	return fitted
}

func (o Order) isShownBy(title string) bool {
	return title == map[Order]string{ByBytes: "PASSED", ByDrops: "DROPPED", ByDropRate: "DROP", ByDelay: "QUEUE"}[o]
}

// Shorten cuts the middle out of text that is too wide. An address keeps its network, and its
// last digits with the port.
func Shorten(text string, width int) string {
	whole := ansi.StringWidth(text)
	if whole <= width {
		return text
	}
	head := width * 2 / 5
	return ansi.Truncate(text, head, "") + ansi.TruncateLeft(text, whole-(width-head-1), "…")
}
