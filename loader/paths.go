package loader

import (
	"time"

	"github.com/nettb/nettb/maps"
)

// A sum of paths is of the flows that were seen within this time.
const pathsKept = time.Minute

// Paths sums up the round trips and retransmissions of a limit's TCP flows of the last minute.
type Paths struct {
	All                          maps.Path
	ByRule, BySubscriber, BySite map[string]maps.Path
}

type pathSums map[string]*maps.PathSum

func (s pathSums) add(name string, path maps.Path, packets uint64) {
	if s[name] == nil {
		s[name] = new(maps.PathSum)
	}
	s[name].Add(path, packets)
}

func (s pathSums) paths() map[string]maps.Path {
	paths := map[string]maps.Path{}
	for name, sum := range s {
		if name != "" {
			paths[name] = sum.Path()
		}
	}
	return paths
}

// Paths reads the flows of a limit that measures round trips. For any other it reads nothing.
func (l *Loader) Paths(limit Status) (Paths, error) {
	if !limit.Limit.MeasuresLatency() {
		return Paths{}, nil
	}
	flows, err := l.Flows(limit)
	if err != nil {
		return Paths{}, err
	}
	var all maps.PathSum
	rules, subscribers, sites, packets, now := pathSums{}, pathSums{}, pathSums{}, map[string]uint64{}, maps.Now()
	for _, flow := range flows {
		if flow.Path == (maps.Path{}) || now-flow.SeenAt > pathsKept {
			continue
		}
		all.Add(flow.Path, flow.Passed.Packets)
		rules.add(flow.Rule, flow.Path, flow.Passed.Packets)
		subscribers.add(flow.SubscriberName(), flow.Path, flow.Passed.Packets)
		packets[flow.SubscriberName()] += flow.Passed.Packets
	}
	paths := Paths{All: all.Path(), ByRule: rules.paths(), BySubscriber: subscribers.paths()}
	err = l.EachSubscriber([]Status{limit}, func(s *Subscriber) bool { return s.Site != "" && subscribers[s.Name] != nil },
		func(s SubscriberStats) { sites.add(s.Site, paths.BySubscriber[s.Name], packets[s.Name]) })
	paths.BySite = sites.paths()
	return paths, err
}
