package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// A subscriber's screen has room for so many flows, of those that were seen so lately.
const shownFlows, shownFlowsAge = 5, time.Minute

func (a *app) showSubscriberCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show [TARGET] NAME|ADDRESS",
		Short: "Show all about one subscriber",
		Long: `Show one subscriber's plan, where that comes from, what it has used, and its largest flows of the last
minute. Find it by its name, or by an IP or MAC address. With no target, look in all.`,
		Example: `  nettb subscribers show flat-12
  nettb subscribers show lan0 100.64.0.12`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch len(args) {
			case 0:
				return usagef("name a subscriber or one of its addresses, as in flat-12 or 100.64.0.12")
			case 1:
				return nil
			}
			return subscriberArgs(cmd, args)
		},
		ValidArgsFunction: a.completeSubscriber,
		RunE: func(cmd *cobra.Command, args []string) error {
			l, last := a.loader(), len(args)-1
			limits, err := a.limits(cmd.Context(), l, args[:last])
			if err != nil {
				return err
			}
			return a.showSubscriber(l, limits, args[last])
		},
	}
}

// shownSubscriber is a subscriber in one file, with a row for each side.
type shownSubscriber struct {
	file   string
	rows   []*loader.SubscriberStats
	limits []loader.Status
}

func (a *app) showSubscriber(l *loader.Loader, limits []loader.Status, text string) error {
	var all []*shownSubscriber
	var rows []*loader.SubscriberStats
	for _, limit := range onceForEachSide(limits) {
		found, err := l.FindSubscriber(limit, text)
		if errors.Is(err, loader.ErrNoSubscriber) {
			continue
		} else if err != nil {
			return err
		}
		file := limit.Limit.Subscribers.File
		i := slices.IndexFunc(all, func(s *shownSubscriber) bool { return s.file == file })
		if i < 0 {
			i, all = len(all), append(all, &shownSubscriber{file: file})
		}
		all[i].rows, rows = append(all[i].rows, &found), append(rows, &found)
	}
	if rows == nil {
		return fmt.Errorf("%s is neither a subscriber nor an address of one; `nettb subscribers list TARGET` lists them", policy.Quote(text))
	}
	for _, s := range all {
		s.limits = slices.DeleteFunc(slices.Clone(limits), func(limit loader.Status) bool { return limit.Limit.Subscribers.File != s.file })
		a.warnOfLimits(s.limits)
	}
	paths := a.readSubscriberPaths(l, onceForEachSide(limits))
	if a.json {
		return a.printSubscribersJSON(rows, paths)
	}
	for _, s := range all {
		if err := errors.Join(a.printSubscriber(s), a.printSubscriberPaths(paths, s.rows), a.printSubscriberFlows(l, s)); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printSubscriber(shown *shownSubscriber) error {
	s := shown.rows[0]
	a.printHeading(s.Title(), cmp.Or(subscriberState(s), "active"), display.Plain, "")
	line := func(title, text string) {
		if text != "" {
			a.printf("  %-10s %s", title, text)
		}
	}
	line("addresses", strings.Join(addressTexts(s.Subscriber), ", "))
	line("site", s.Site)
	line("boost", boostText(s.Subscriber))
	if s.Usage != nil {
		line("quota", fmt.Sprintf("%s of %s used; it resets at %s", display.Bytes(s.Usage.Used), s.Quota.Allowance, s.Usage.Resets.Format("2006-01-02 15:04")))
	}
	switch {
	case s.IsByHand && s.IsInFile:
		line("from", shown.file+", changed by hand")
	case s.IsByHand:
		line("from", "`nettb subscribers set`")
	case s.IsInFile:
		line("from", shown.file)
	}
	if !s.Until.IsZero() {
		line("trial", "the change is undone in "+timeLeft(s.Until))
	}
	table := &display.Table{Columns: []display.Column{
		{Title: ""}, {Title: "RATE", Right: true}, {Title: "MINIMUM", Right: true, Optional: true}, {Title: "PASSED", Right: true},
		{Title: "PACKETS", Right: true}, {Title: "DELAYED", Right: true}, {Title: "DROPPED", Right: true},
	}}
	for _, row := range shown.rows {
		minimum := ""
		if !row.MinRate.IsZero() {
			minimum = row.MinRate.String()
		}
		table.Add(sideWord(row.Side), row.Rate.String(), minimum, display.Bytes(row.Passed.Bytes), display.Number(row.Passed.Packets),
			display.Number(row.Delayed.Packets+row.WouldDelay.Packets), display.Number(row.Dropped.Packets+row.WouldDrop.Packets))
	}
	a.printf("")
	return table.Write(a.stdout)
}

func timeLeft(until time.Time) string { return max(0, time.Until(until)).Round(time.Second).String() }

func sideWord(side policy.SubscriberSide) string {
	if side == policy.SubscriberSrc {
		return "up"
	}
	return "down"
}

func (a *app) printSubscriberFlows(l *loader.Loader, shown *shownSubscriber) error {
	type sidedFlow struct {
		maps.Flow
		side policy.SubscriberSide
	}
	var own []sidedFlow
	now := maps.Now()
	for _, limit := range shown.limits {
		flows, err := l.Flows(limit)
		if err != nil {
			a.warnf("the flows of %s cannot be read: %s", limitName(limit.Target, limit.Direction), err)
		}
		for _, flow := range flows {
			if flow.SubscriberName() == shown.rows[0].Name && now-flow.SeenAt < shownFlowsAge {
				own = append(own, sidedFlow{flow, limit.Limit.Subscribers.SideAt(limit.Direction)})
			}
		}
	}
	a.printf("")
	a.printf("%s in the last minute.", display.Plural(len(own), "flow"))
	if own == nil {
		return nil
	}
	slices.SortFunc(own, func(a, b sidedFlow) int { return cmp.Compare(b.Passed.Bytes, a.Passed.Bytes) })
	table := &display.Table{Columns: []display.Column{
		{Title: ""}, {Title: "PROTO"}, {Title: "PEER"}, {Title: "PORT", Right: true}, {Title: "PASSED", Right: true}, {Title: "DROPPED", Right: true},
		{Title: "HELD BY", Optional: true},
	}}
	for _, flow := range own[:min(len(own), shownFlows)] {
		peer, port := flow.Src, flow.Sport
		if flow.side == policy.SubscriberSrc {
			peer, port = flow.Dst, flow.Dport
		}
		table.Add(sideWord(flow.side), flow.Protocol(), peer.String(), fmt.Sprint(port), display.Bytes(flow.Passed.Bytes),
			display.Number(flow.Dropped.Packets), string(flow.LimitedBy))
	}
	return table.Write(a.stdout)
}
