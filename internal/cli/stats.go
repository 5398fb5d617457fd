package cli

import (
	"errors"
	gomaps "maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

type limitStats struct {
	Target    policy.Target    `json:"target"`
	Direction policy.Direction `json:"direction"`
	maps.Counters
	DroppedLater maps.Count    `json:"dropped_later"`
	QueueDelay   time.Duration `json:"queue_delay_ns"`
	FlowTable    flowTableUse  `json:"flow_table"`
	Rules        []ruleStats   `json:"rules"`
	pathJSON
	Sites []siteStats `json:"sites,omitempty"`
}

type ruleStats struct {
	Name   string `json:"name"`
	Parent string `json:"parent,omitzero"`
	maps.Counters
	QueueDelay time.Duration `json:"queue_delay_ns"`
	pathJSON
}

// siteStats has only a name and round trips for a site that is in no file of sites.
type siteStats struct {
	Name string `json:"name"`
	*siteFactsJSON
	pathJSON
}

type flowTableUse struct {
	Used    uint32 `json:"used_flows"`
	Size    uint32 `json:"max_flows"`
	Evicted uint64 `json:"evicted_flows"`
	IsFull  bool   `json:"full,omitzero"`
}

func (a *app) statsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stats [TARGET]",
		Short: "Count what passed, was delayed and was dropped",
		Long: `Count the packets of each target and each rule since it was created, with their bytes on the wire.

What passed includes what was delayed, and a target or a parent includes those below it. "Handed back" is what a
local TCP sender kept for later. "Dropped later" is what a qdisc or a container's guard dropped after
it had passed. Idle flows are evicted to make room for new ones.`,
		Example: `  nettb stats
  nettb stats eth0 --json`,
		Args:              targetArgs(0),
		ValidArgsFunction: a.completeLimited,
		RunE: func(cmd *cobra.Command, args []string) error {
			l := a.loader()
			limits, err := a.limits(cmd.Context(), l, args)
			if err != nil {
				return err
			}
			all, unread := a.readStats(l, limits)
			switch {
			case a.json:
				return errors.Join(unread, a.printJSON(map[string][]limitStats{"targets": all}))
			case len(all) == 0:
				return unread
			}
			err = statsTable(all).Write(a.stdout)
			if slices.ContainsFunc(all, func(s limitStats) bool { return s.HandedBack.Packets > 0 }) {
				a.notef(flows.HandedBackNote)
			}
			return errors.Join(unread, err)
		},
	}
}

// readStats goes on past a limit whose counters cannot be read, and names it in its error.
func (a *app) readStats(l *loader.Loader, limits []loader.Status) (all []limitStats, unread error) {
	if len(limits) == 0 && !a.json {
		a.notef(noLimits)
	}
	all = []limitStats{}
	sites := newSiteReader(l)
	for _, limit := range limits {
		stats, err := statsOf(l, limit, sites.of(limit))
		if err == nil {
			all = append(all, stats)
		} else if !errors.Is(err, loader.ErrNoCounters) {
			unread = errors.Join(unread, err)
			continue
		}
		if limit.Reason != "" && (err != nil || limit.State == loader.Broken) {
			a.warnf("%s is %s: %s", limitName(limit.Target, limit.Direction), limit.State, limit.Reason)
		}
	}
	return all, unread
}

func statsOf(l *loader.Loader, limit loader.Status, sites []loader.Site) (limitStats, error) {
	stats, err := l.Stats(limit)
	if err != nil {
		return limitStats{}, err
	}
	table, err := l.Table(limit)
	paths, unread := l.Paths(limit)
	found := limitStats{
		Target: limit.Target, Direction: limit.Direction, Counters: stats.Counters, DroppedLater: stats.DroppedLater,
		QueueDelay: stats.QueueDelay, FlowTable: flowTableUse(table), Rules: []ruleStats{}, pathJSON: encodePath(paths.All),
	}
	for _, rule := range stats.Rules {
		found.Rules = append(found.Rules, ruleStats{rule.Name, rule.Parent, rule.Counters, rule.QueueDelay, encodePath(paths.ByRule[rule.Name])})
	}
	for _, site := range encodeSites(sites) {
		found.Sites = append(found.Sites, siteStats{site.Name, &site.siteFactsJSON, encodePath(paths.BySite[site.Name])})
		delete(paths.BySite, site.Name)
	}
	for _, name := range slices.Sorted(gomaps.Keys(paths.BySite)) {
		found.Sites = append(found.Sites, siteStats{Name: name, pathJSON: encodePath(paths.BySite[name])})
	}
	return found, errors.Join(err, unread)
}
