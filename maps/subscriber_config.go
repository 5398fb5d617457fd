package maps

import (
	"errors"
	"maps"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// SubscriberConfig ties a plan's subscribers to the kernel.
type SubscriberConfig struct {
	Side policy.SubscriberSide
	// TableID is the ID of the Table, which only a load needs to have open.
	TableID uint32
	Table   *SubscriberTable
}

func (c Config) hasSubscribers() bool { return !c.Resolved.Subscribers.IsZero() }

func (c Config) setUpSubscribers(setup *bpf.NettbSetup) {
	if !c.hasSubscribers() {
		return
	}
	setup.SubscriberSide = uint8(bpf.NettbPerPER_DST)
	if c.Subscribers.Side == policy.SubscriberSrc {
		setup.SubscriberSide = uint8(bpf.NettbPerPER_SRC)
	}
	setup.ShapesSubscribers = bit(c.Resolved.Subscribers.Mode == policy.Shape)
	setup.HasSites = bit(slices.ContainsFunc(c.Resolved.Rules, func(rule policy.ResolvedRule) bool { return len(rule.Match.Site) > 0 }))
}

// encodeShareBy counts each other address on the subscribers' side as one of them.
func (c Config) encodeShareBy(shareBy policy.Per, id uint32) bpf.NettbGrouping {
	bySubscriber := shareBy.Key == policy.PerSubscriber
	if bySubscriber {
		if shareBy.Key = policy.PerDst; c.Subscribers.Side == policy.SubscriberSrc {
			shareBy.Key = policy.PerSrc
		}
	}
	grouping := encodeGrouping(shareBy, id)
	grouping.BySubscriber = uint16(bit(bySubscriber))
	return grouping
}

// withSubscribers adds the table's maps to those over which the program loads. A limit with no
// subscribers does without them, as its pruned program does not name them.
func withSubscribers(used map[string]*ebpf.Map, spec *ebpf.CollectionSpec, config Config) (map[string]*ebpf.Map, error) {
	if !config.hasSubscribers() {
		for name := range subscriberLayouts {
			delete(spec.Maps, name)
		}
		delete(spec.Maps, bpf.NettbMapSubscriberBoosts)
		delete(spec.Maps, bpf.NettbMapOwnParams)
		return used, nil
	}
	if config.Subscribers.Table == nil {
		return nil, errors.New("subscribers need a table: enforce them with package loader")
	}
	used = maps.Clone(used)
	maps.Copy(used, config.Subscribers.Table.maps)
	boosts, err := config.Subscribers.Table.openBoosts()
	used[bpf.NettbMapSubscriberBoosts] = boosts
	return used, err
}

func siteSpan(site policy.SiteName) span { return numberSpan(siteDigest(site)) }
