package replay

import (
	"errors"

	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/maps"
)

// SubscriberReport is what became of one subscriber's packets.
type SubscriberReport struct {
	Name  string `json:"name"`
	Label string `json:"label,omitzero"`
	maps.Counters
}

// subscribers are those of a replay. Each has the row after its index.
type subscribers struct {
	maps.SubscriberConfig
	all   []subscriber.Subscriber
	start maps.Date
	// sites is nil if there are none, and otherwise has them as siteTree.
	sites    *maps.ParentTable
	siteTree maps.Tree
}

// load reads a file, and makes a table with room for it.
func (s *subscribers) load(path string) error {
	file, err := subscriber.ReadFile(path)
	if err != nil {
		return err
	}
	s.all = file.Subscribers
	if s.Table, err = maps.NewSubscriberTable(); err != nil {
		return err
	}
	return s.Table.Grow(maps.Row(len(s.all)), 2*len(s.all))
}

func (s *subscribers) loadSites(path string) error {
	if path == "" {
		return nil
	}
	sites, _, err := subscriber.ReadSites(path)
	if err != nil {
		return err
	}
	if s.sites, err = maps.NewParentTable(); err != nil {
		return err
	}
	s.siteTree = maps.SiteTrees(path)[s.Side]
	return s.sites.Replace(s.siteTree, subscriber.ParentsOf(sites, s.Side))
}

// fill waits for the first packet, whose time starts the quotas.
func (s *subscribers) fill(now maps.Moment) error {
	if s.Table == nil {
		return nil
	}
	s.start = maps.Date{Moment: now, Calendar: maps.NewCalendar(now.Wall)}
	placed := make([]maps.Placed, len(s.all))
	for i := range s.all {
		placed[i] = s.all[i].Placed(maps.Row(i + 1))
	}
	return s.Table.Put(placed, nil, s.start)
}

// read reports the subscribers that had any traffic, and names those of the report's flows.
func (s *subscribers) read(report *Report) error {
	if s.Table == nil {
		return nil
	}
	end := s.start
	end.Moment = maps.SimulatedMoment(origin+report.Duration, s.start.Wall.Add(report.Duration))
	for i := range s.all {
		counts, err := s.Table.Counts(maps.Row(i+1), end)
		if err != nil {
			return err
		} else if counters := counts.CountersAt(s.Side); counters != (maps.Counters{}) {
			report.Subscribers = append(report.Subscribers, SubscriberReport{s.all[i].Name, s.all[i].Label, counters})
		}
	}
	err := s.Table.NameFlows(report.Flows, s.Side, end, func(plans map[maps.Row]*maps.NamedPlan) error {
		for row := range plans {
			if row != 0 {
				plans[row] = s.all[row-1].Named(row)
			}
		}
		return nil
	})
	if err != nil || s.sites == nil {
		return err
	}
	sites, err := s.sites.Read(s.siteTree)
	maps.NameSites(report.Flows, sites)
	return err
}

func (s *subscribers) close() (err error) {
	if s.sites != nil {
		err = s.sites.Close()
	}
	if s.Table != nil {
		err = errors.Join(err, s.Table.Close())
	}
	return err
}
