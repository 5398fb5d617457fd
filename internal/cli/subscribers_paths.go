package cli

import (
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

type limitKey struct {
	target    policy.Target
	direction policy.Direction
}

// subscriberPaths has each limit's paths by subscriber.
type subscriberPaths map[limitKey]map[string]maps.Path

func (a *app) readSubscriberPaths(l *loader.Loader, limits []loader.Status) subscriberPaths {
	all := subscriberPaths{}
	for _, limit := range limits {
		paths, err := l.Paths(limit)
		if err != nil {
			a.warnf("the round trips of %s cannot be read: %s", limitName(limit.Target, limit.Direction), err)
		}
		all[limitKey{limit.Target, limit.Direction}] = paths.BySubscriber
	}
	return all
}

// of returns a row's path, with the subscriber Ahead in either direction.
func (p subscriberPaths) of(row *loader.SubscriberStats) maps.Path {
	path := p[limitKey{row.Target, row.Direction}][row.Name]
	if row.Side == policy.SubscriberSrc {
		return path.Reversed()
	}
	return path
}

// subscriberPathJSON splits a subscriber's figures at nettb.
type subscriberPathJSON struct {
	pathJSON
	OwnRTT         int64  `json:"subscriber_side_rtt_us,omitzero"`
	FarRTT         int64  `json:"far_side_rtt_us,omitzero"`
	OwnRetransmits uint64 `json:"subscriber_side_retransmits,omitzero"`
	FarRetransmits uint64 `json:"far_side_retransmits,omitzero"`
}

func encodeSubscriberPath(p maps.Path) subscriberPathJSON {
	return subscriberPathJSON{encodePath(p), p.Ahead.Microseconds(), p.Behind.Microseconds(), p.LostAhead, p.LostBehind}
}

// printSubscriberPaths says on which side of nettb a subscriber's delay and loss are.
func (a *app) printSubscriberPaths(paths subscriberPaths, rows []*loader.SubscriberStats) error {
	table := &display.Table{Columns: []display.Column{
		{Title: "TCP"}, {Title: "IN ALL", Right: true}, {Title: "SUBSCRIBER'S SIDE", Right: true}, {Title: "NETTB", Right: true}, {Title: "FAR SIDE", Right: true},
	}}
	var sum maps.PathSum
	for _, row := range rows {
		sum.Add(paths.of(row), row.Passed.Packets)
	}
	whole := sum.Path()
	if whole == (maps.Path{}) {
		return nil
	}
	table.Add("round trip", timeIfAny(whole.RTT()), timeIfAny(whole.Ahead), "", timeIfAny(whole.Behind))
	for _, row := range rows {
		p := paths.of(row)
		table.Add("resent "+sideWord(row.Side), display.Number(p.Retransmits), display.Number(p.LostAhead),
			display.Number(p.Retransmits-p.LostAhead-p.LostBehind), display.Number(p.LostBehind))
	}
	a.printf("")
	return table.Write(a.stdout)
}

func timeIfAny(span time.Duration) string {
	if span == 0 {
		return ""
	}
	return display.Duration(span)
}
