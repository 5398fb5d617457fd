package flows

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Column is one fact about a row. Append adds it as text that is safe for a terminal, or adds
// nothing if the row has no such fact.
type Column struct {
	Title    string
	IsNumber bool
	Append   func(to []byte, row *Row) []byte
}

// Text returns the column's cell for a row.
func (c Column) Text(row *Row) string { return string(c.Append(nil, row)) }

var tableColumns = []Column{
	TargetColumn, directionColumn, SiteColumn, SubscriberColumn, RuleColumn, ProtoColumn, SrcColumn, DstColumn, MembersColumn, RateColumn, LimitColumn,
	passedColumn, delayedColumn, droppedColumn, dropShareColumn, handedBackColumn, markedColumn, QueueColumn, RTTColumn, resentColumn,
	HeldByColumn, ProcessColumn,
}

// The columns that say which flow a row is.
var (
	TargetColumn     = live("TARGET", false, func(to []byte, r *Row) []byte { return appendName(to, r.Target) })
	directionColumn  = live("DIRECTION", false, func(to []byte, r *Row) []byte { return append(to, r.Direction.String()...) })
	RuleColumn       = Column{"RULE", false, func(to []byte, r *Row) []byte { return appendName(to, r.Rule) }}
	SubscriberColumn = Column{"SUBSCRIBER", false, func(to []byte, r *Row) []byte { return appendName(to, r.SubscriberTitle()) }}
	SiteColumn       = Column{"SITE", false, func(to []byte, r *Row) []byte { return appendName(to, r.SiteName()) }}
	ProtoColumn      = Column{"PROTO", false, appendProto}
	SrcColumn        = Column{"SOURCE", false, func(to []byte, r *Row) []byte { return appendEnd(to, r, r.Src, r.Sport) }}
	DstColumn        = Column{"DESTINATION", false, func(to []byte, r *Row) []byte { return appendEnd(to, r, r.Dst, r.Dport) }}
	MembersColumn    = Column{"FLOWS", true, func(to []byte, r *Row) []byte { return appendIfAny(to, uint64(r.Members)) }}
	ProcessColumn    = Column{"PROCESS", false, appendProcess}
)

// The columns that say what becomes of it.
var (
	RateColumn       = live("RATE", true, func(to []byte, r *Row) []byte { return append(to, Rate(r.Recent.In(r.Limit))...) })
	LimitColumn      = Column{"LIMIT", true, appendLimit}
	passedColumn     = Column{"PASSED", true, func(to []byte, r *Row) []byte { return append(to, display.Bytes(r.Passed.Bytes)...) }}
	delayedColumn    = Column{"DELAYED", true, func(to []byte, r *Row) []byte { return appendCount(to, waited(&r.Counters).Packets) }}
	droppedColumn    = Column{"DROPPED", true, func(to []byte, r *Row) []byte { return appendCount(to, lost(&r.Counters).Packets) }}
	dropShareColumn  = Column{"DROP%", true, appendDropShare}
	handedBackColumn = Column{"HANDED-BACK", true, func(to []byte, r *Row) []byte { return appendIfAny(to, r.HandedBack.Packets) }}
	markedColumn     = Column{"MARKED", true, func(to []byte, r *Row) []byte { return appendIfAny(to, r.Marked) }}
	QueueColumn      = Column{"QUEUE", true, func(to []byte, r *Row) []byte { return appendTime(to, r.QueueDelay) }}
	RTTColumn        = Column{"RTT", true, func(to []byte, r *Row) []byte { return appendTime(to, r.Path.RTT()) }}
	resentColumn     = Column{"RESENT", true, func(to []byte, r *Row) []byte { return appendIfAny(to, r.Path.Retransmits) }}
	HeldByColumn     = Column{"HELD-BY", false, appendHolder}
)

// live makes a column that only the flows of a real target have.
func live(title string, isNumber bool, appendCell func([]byte, *Row) []byte) Column {
	return Column{title, isNumber, func(to []byte, r *Row) []byte {
		if r.Place == nil {
			return to
		}
		return appendCell(to, r)
	}}
}

func appendProto(to []byte, r *Row) []byte {
	if r.Members > 0 {
		return to
	}
	return append(to, r.Protocol()...)
}

func appendEnd(to []byte, r *Row, address netip.Addr, port uint16) []byte {
	if r.HasPorts {
		return netip.AddrPortFrom(address, port).AppendTo(to)
	}
	return address.AppendTo(to)
}

func appendProcess(to []byte, r *Row) []byte {
	if r.Process == nil {
		return to
	}
	return strconv.AppendInt(append(appendName(to, r.Process.Name), '/'), int64(r.Process.PID), 10)
}

// appendHolder names a rule, a site or a group too.
func appendHolder(to []byte, r *Row) []byte {
	if to = append(to, r.LimitedBy...); r.isHeldByName() {
		return appendName(append(to, ' '), r.Holder)
	}
	return to
}

func (r *Row) isHeldByName() bool {
	return r.Holder != "" && (r.LimitedBy == maps.LevelRule || r.LimitedBy == maps.LevelSite || r.LimitedBy == maps.LevelGroup)
}

func appendLimit(to []byte, r *Row) []byte {
	if r.Limit.IsZero() {
		return to
	}
	return append(to, Rate(r.Limit)...)
}

func appendDropShare(to []byte, r *Row) []byte {
	return append(to, Percent(share(lost(&r.Counters).Packets, offered(&r.Counters)))...)
}

func appendCount(to []byte, count uint64) []byte { return strconv.AppendUint(to, count, 10) }

func appendIfAny(to []byte, count uint64) []byte {
	if count == 0 {
		return to
	}
	return appendCount(to, count)
}

func appendTime(to []byte, span time.Duration) []byte {
	if span == 0 {
		return to
	}
	return append(to, display.Duration(span)...)
}

func appendName(to []byte, name string) []byte {
	if !isPlain(name) {
		name = display.Clean(name)
	}
	return append(to, name...)
}

// Rate rounds a rate in bits, and gives one in packets exactly.
func Rate(rate policy.Rate) string {
	switch {
	case rate.Packets:
		return display.Number(rate.PerSecond) + " pps"
	case rate.IsZero():
		return "0 bit/s"
	default:
		return display.Rate(float64(rate.PerSecond))
	}
}

// Percent rounds a share to a whole percentage. Only none is 0%, and only all is 100%.
func Percent(share float64) string {
	switch {
	case share == 0:
		return "0%"
	case share < 0.01:
		return "<1%"
	case share < 1:
		return strconv.Itoa(min(int(100*share+0.5), 99)) + "%"
	default:
		return "100%"
	}
}
