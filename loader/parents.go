package loader

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Site is a site in one direction: its name, that of the site above it, its rate and its counters.
type Site = maps.ParentState

// SiteTree is the same for all limits that share their sites, and 0 for one that has none in force.
func (s *Status) SiteTree() maps.Tree {
	if s.Limit.Subscribers.Sites == "" || s.Attach == "" {
		return 0
	}
	return maps.SiteTrees(s.Limit.Subscribers.Sites)[s.Limit.Subscribers.SideAt(s.Direction)]
}

// Sites reads a limit's sites, each followed by those below it. A site's counters include theirs, and
// the traffic of every limit that has the same file and side.
func (l *Loader) Sites(limit Status) ([]Site, error) {
	if limit.SiteTree() == 0 {
		return nil, nil
	}
	sites, _, err := l.store.ReadTree(limit.SiteTree())
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", limit.Target, limit.Direction, err)
	}
	return sites, nil
}

// WithMembers adds to some limits those that are in a group among them.
func (l *Loader) WithMembers(ctx context.Context, limits []Status) ([]Status, error) {
	var ids []record.ID
	for _, limit := range limits {
		ids = append(ids, limit.members...)
	}
	ids = slices.DeleteFunc(ids, func(id record.ID) bool {
		return slices.ContainsFunc(limits, func(limit Status) bool { return limit.ID == string(id) })
	})
	if len(ids) == 0 {
		return limits, nil
	}
	members, err := l.statusOf(ctx, func(*enforce.Session) ([]record.ID, error) { return ids, nil })
	return append(limits, members...), err
}

// groupStats are what all of a group's members have passed and dropped, but for exempt traffic.
func (l *Loader) groupStats(limit Status) (Stats, error) {
	own, err := l.store.ReadGroup(maps.GroupTree(limit.Target.Owner, limit.Direction))
	if err != nil {
		return Stats{}, fmt.Errorf("%s %s: %w", limit.Target, limit.Direction, err)
	} else if own == nil {
		return Stats{}, fmt.Errorf("%s %w", limit.Target, ErrNoCounters)
	}
	return Stats{Counters: own.Counters}, nil
}

// findMembers lists the limits that spend a group's.
func (s *Status) findMembers(records func() ([]record.Record, error)) {
	if s.Target.Kind != policy.Group {
		return
	}
	all, _ := records() // the listing has its error
	for _, rec := range all {
		if rev := rec.Latest(); rev != nil && !rev.IsPending() && rec.Direction == s.Direction && rev.Limit.Group == s.Target.Owner {
			s.Members, s.members = append(s.Members, rec.Target), append(s.members, rec.ID)
		}
	}
	if s.Members == nil && (s.State == Enforced || s.State == Counting) {
		s.State, s.Reason = Pending, noMembers(s.Target, s.Direction)
	}
}

func noMembers(group policy.Target, direction policy.Direction) string {
	return fmt.Sprintf("it has no member in this direction yet; add one with `nettb set TARGET%s --group %s`", directionFlag(direction), group.Owner)
}

func noGroup(name string, direction policy.Direction) string {
	return fmt.Sprintf("its group has no limit in this direction yet; set one with `nettb set %s%s --rate RATE`", policy.GroupTarget(name), directionFlag(direction))
}

func directionFlag(direction policy.Direction) string {
	if direction == policy.Ingress {
		return " --ingress"
	}
	return ""
}

// groupWarnings are for once an operation has made its changes, as it may set both a group and its members.
func groupWarnings(store record.Store, c *enforce.Change) []string {
	if c.Next.Limit.Group == "" {
		return nil
	}
	tree, _ := part.GroupOf(c.Header, c.Next)
	if own, err := store.ReadGroup(tree); own == nil && err == nil {
		return []string{noGroup(c.Next.Limit.Group, c.Direction)}
	}
	return nil
}

// lacksSite reports whether a revision has a file of sites, and that has none of this name.
func lacksSite(store record.Store, rev *record.Revision, name string) bool {
	if rev.Limit.Subscribers.Sites == "" || name == "" {
		return false
	}
	table, err := store.ReadParents()
	if err != nil {
		return false // Status reports that
	}
	defer table.Close()
	site, err := table.Find(maps.SiteTrees(rev.Limit.Subscribers.Sites)[policy.SubscriberDst], name)
	return site == nil && err == nil
}

// nameHolders completes the flows that a site or the group holds back.
func (l *Loader) nameHolders(limit Status, flows []maps.Flow) error {
	isBySite, groupRate := false, sync.OnceValue(func() policy.Rate {
		if group, _ := l.Group(limit.Limit.Group, limit.Direction); group != nil && group.Usage.slows() {
			return group.Usage.Quota.Over.Rate()
		}
		return limit.Group.Bucket.Rate
	})
	for i := range flows {
		if flows[i].LimitedBy == maps.LevelGroup && limit.Group != nil {
			flows[i].HolderRate = groupRate()
		}
		isBySite = isBySite || flows[i].LimitedBy == maps.LevelSite
	}
	if !isBySite {
		return nil
	}
	sites, err := l.Sites(limit)
	maps.NameSites(flows, sites)
	return err
}

// GroupReading is a group's limit in one direction, and what its members have spent of it.
type GroupReading struct {
	maps.ParentState
	Limit policy.Limit
	// Usage is zero unless it has a quota.
	Usage Usage
}

// Group reads a group without a look at its members, for a caller that does so often. It returns nil if the kernel has none.
func (l *Loader) Group(name string, direction policy.Direction) (*GroupReading, error) {
	id := record.GroupID(name, direction)
	rev := l.store.Load(id).Latest()
	own, err := l.store.ReadGroup(maps.GroupTree(name, direction))
	if own == nil || rev == nil || own.Bucket.Rate != rev.Limit.Shared.Rate {
		return nil, err
	}
	reading := &GroupReading{ParentState: *own, Limit: rev.Limit}
	usage, err := l.Usage(Status{ID: string(id), Target: policy.GroupTarget(name), Direction: direction, report: &enforce.Report{Revision: rev}})
	if err != nil {
		return nil, err
	} else if len(usage) > 0 {
		reading.Usage = usage[0]
	}
	return reading, nil
}
