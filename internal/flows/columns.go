package flows

import (
	"net/netip"
	"strconv"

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
	TargetColumn, directionColumn, RuleColumn, ProtoColumn, SrcColumn, DstColumn, MembersColumn, RateColumn, LimitColumn,
	passedColumn, delayedColumn, droppedColumn, dropShareColumn, markedColumn, QueueColumn, HeldByColumn, ProcessColumn,
}

// The columns that say which flow a row is.
var (
	TargetColumn    = live("TARGET", false, func(to []byte, r *Row) []byte { return appendName(to, r.Target) })
	directionColumn = live("DIRECTION", false, func(to []byte, r *Row) []byte { return append(to, r.Direction.String()...) })
	RuleColumn      = Column{"RULE", false, func(to []byte, r *Row) []byte { return appendName(to, r.Rule) }}
	ProtoColumn     = Column{"PROTO", false, appendProto}
	SrcColumn       = Column{"SOURCE", false, func(to []byte, r *Row) []byte { return appendEnd(to, r, r.Src, r.Sport) }}
	DstColumn       = Column{"DESTINATION", false, func(to []byte, r *Row) []byte { return appendEnd(to, r, r.Dst, r.Dport) }}
	MembersColumn   = Column{"FLOWS", true, func(to []byte, r *Row) []byte { return appendIfAny(to, uint64(r.Members)) }}
	ProcessColumn   = Column{"PROCESS", false, appendProcess}
)

// The columns that say what becomes of it.
var (
	RateColumn      = live("RATE", true, func(to []byte, r *Row) []byte { return appendRate(to, r.Recent.In(r.Limit)) })
	LimitColumn     = Column{"LIMIT", true, appendLimit}
	passedColumn    = Column{"PASSED", true, func(to []byte, r *Row) []byte { return appendScaled(to, r.Passed.Bytes, byteUnits) }}
	delayedColumn   = Column{"DELAYED", true, func(to []byte, r *Row) []byte { return appendCount(to, waited(&r.Counters).Packets) }}
	droppedColumn   = Column{"DROPPED", true, func(to []byte, r *Row) []byte { return appendCount(to, lost(&r.Counters).Packets) }}
	dropShareColumn = Column{"DROP%", true, appendDropShare}
	markedColumn    = Column{"MARKED", true, func(to []byte, r *Row) []byte { return appendIfAny(to, r.Marked) }}
	QueueColumn     = Column{"QUEUE", true, func(to []byte, r *Row) []byte { return AppendDelay(to, r.QueueDelay) }}
	HeldByColumn    = Column{"HELD-BY", false, func(to []byte, r *Row) []byte { return append(to, r.LimitedBy...) }}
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

func appendLimit(to []byte, r *Row) []byte {
	if r.Limit == (policy.Rate{}) {
		return to
	}
	return appendRate(to, r.Limit)
}

func appendDropShare(to []byte, r *Row) []byte {
	return AppendShare(to, share(lost(&r.Counters).Packets, offered(&r.Counters)))
}

func appendCount(to []byte, count uint64) []byte { return strconv.AppendUint(to, count, 10) }

func appendIfAny(to []byte, count uint64) []byte {
	if count == 0 {
		return to
	}
	return appendCount(to, count)
}
