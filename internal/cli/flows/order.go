package flows

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// Order is a way to sort rows, largest first.
type Order string

// The orders.
const (
	ByRate  Order = "rate"
	ByBytes Order = "bytes"
	ByDrops Order = "drops"
	ByDelay Order = "delay"
	// ByDropRate looks only at the time between the last two samples.
	ByDropRate Order = "drop rate"
)

// rank is all that sorting needs of a row, so that it follows no pointer and moves little.
type rank struct {
	first, second, third uint64
	index                int
}

// First sorts rows in place, and returns the first count of them, or all if count is 0.
func (o Order) First(rows []Row, count int) []Row {
	ranks := make([]rank, len(rows))
	for i := range rows {
		first, second := o.keys(&rows[i])
		ranks[i] = rank{first, second, tiebreak(&rows[i]), i}
	}
	slices.SortFunc(ranks, func(a, b rank) int {
		switch {
		case a.first != b.first:
			return cmp.Compare(b.first, a.first)
		case a.second != b.second:
			return cmp.Compare(b.second, a.second)
		case a.third != b.third:
			return cmp.Compare(a.third, b.third)
		default:
			return a.index - b.index
		}
	})
	permute(rows, ranks)
	return rows[:min(len(rows), cmp.Or(count, len(rows)))]
}

// permute moves each row to the place of its rank, one cycle at a time.
func permute(rows []Row, ranks []rank) {
	for start := range ranks {
		held, to := rows[start], start
		for ranks[to].index != start {
			from := ranks[to].index
			rows[to], ranks[to].index = rows[from], to
			to = from
		}
		rows[to], ranks[to].index = held, to
	}
}

func (o Order) keys(row *Row) (first, second uint64) {
	switch o {
	case ByRate:
		return row.Recent.Passed.Bytes, row.Passed.Bytes
	case ByDrops:
		return lost(&row.Counters).Packets, row.Passed.Bytes
	case ByDropRate:
		return row.Recent.lostPackets(), lost(&row.Counters).Packets
	case ByDelay:
		return uint64(row.QueueDelay), waited(&row.Counters).Packets
	default:
		return row.Passed.Bytes, lost(&row.Counters).Bytes
	}
}

// tiebreak puts equal rows in the order of their ports and the ends of their addresses.
func tiebreak(row *Row) uint64 {
	src, dst := row.Src.As16(), row.Dst.As16()
	return uint64(binary.BigEndian.Uint16(src[14:]))<<48 | uint64(row.Sport)<<32 |
		uint64(binary.BigEndian.Uint16(dst[14:]))<<16 | uint64(row.Dport)
}
