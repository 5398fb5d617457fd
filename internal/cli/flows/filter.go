package flows

import (
	"net/netip"
	"slices"

	"github.com/nettb/nettb/policy"
)

// Filter chooses flows. A flow must match every field that is set, and any one value of each.
type Filter struct {
	// Hosts and Ports match either end.
	Hosts, Src, Dst     []netip.Prefix
	Ports, Sport, Dport []policy.PortRange
	Protos              []policy.Proto
	Rules, Subscribers  []string
	// Throttled keeps the flows that a bucket holds back.
	Throttled bool
}

// Matches reports whether the filter keeps a flow.
func (f *Filter) Matches(row *Row) bool {
	return (!f.Throttled || row.LimitedBy != "") &&
		(f.Rules == nil || slices.Contains(f.Rules, row.Rule)) &&
		(f.Subscribers == nil || slices.Contains(f.Subscribers, row.SubscriberName())) &&
		(f.Protos == nil || row.Src.IsValid() && slices.Contains(f.Protos, row.Proto)) &&
		(covers(f.Hosts, row.Src) || covers(f.Hosts, row.Dst)) && covers(f.Src, row.Src) && covers(f.Dst, row.Dst) &&
		(spans(f.Ports, row, row.Sport) || spans(f.Ports, row, row.Dport)) &&
		spans(f.Sport, row, row.Sport) && spans(f.Dport, row, row.Dport)
}

func covers(prefixes []netip.Prefix, address netip.Addr) bool {
	return prefixes == nil || slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
}

func spans(ranges []policy.PortRange, row *Row, port uint16) bool {
	return ranges == nil ||
		row.HasPorts && slices.ContainsFunc(ranges, func(r policy.PortRange) bool { return r.First <= port && port <= r.Last })
}

// Keep removes the rows that do not match, in place.
func Keep(rows []Row, matches func(*Row) bool) []Row {
	kept := rows[:0]
	for i := range rows {
		if matches(&rows[i]) {
			kept = append(kept, rows[i])
		}
	}
	return kept
}
