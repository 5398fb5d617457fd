package maps

import (
	"errors"
	"maps"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// ParentConfig ties a limit's sites and its group to the kernel.
type ParentConfig struct {
	// Direction is the limit's, whichever hook it is on.
	Direction policy.Direction
	// TableID is the ID of the Table, which only a load needs to have open.
	TableID uint32
	Table   *ParentTable
}

func (c Config) hasSiteTree() bool { return c.Resolved.Subscribers.Sites != "" }

func (c Config) hasGroup() bool { return c.Resolved.Group.Name != "" }

// NeedsParentTable reports whether the config has sites or a group.
func (c Config) NeedsParentTable() bool { return c.hasSiteTree() || c.hasGroup() }

// SiteTree returns the tree of the config's sites, or 0.
func (c Config) SiteTree() Tree {
	if !c.hasSiteTree() {
		return 0
	}
	return SiteTrees(c.Resolved.Subscribers.Sites)[c.Subscribers.Side]
}

func (c Config) groupTree() Tree {
	if !c.hasGroup() {
		return 0
	}
	return GroupTree(c.Resolved.Group.Name, c.Parents.Direction)
}

func (c Config) setUpParents(setup *bpf.NettbSetup) {
	nesting := c.Resolved.Nesting()
	for i := range nesting {
		setup.RuleLevels = max(setup.RuleLevels, uint32(nesting.Level(i)))
	}
	setup.HasSiteTree, setup.HasGroup = bit(c.hasSiteTree()), bit(c.hasGroup())
	setup.HasParents = bit(c.NeedsParentTable() || setup.RuleLevels > 1)
	setup.HasShareBy |= setup.HasSiteTree
	if c.hasGroup() {
		setup.IsDownload = bit(c.Parents.Direction == policy.Ingress)
		setup.PrepaysGroup, setup.IsGuard = bit(c.Guarding.PrepaysGroup), bit(c.Guarding.IsGuard)
	}
}

// withParents adds the table's maps to those over which the program loads. A limit with neither sites
// nor a group does without them, as its pruned program does not name them.
func withParents(used map[string]*ebpf.Map, spec *ebpf.CollectionSpec, config Config) (map[string]*ebpf.Map, error) {
	if !config.NeedsParentTable() {
		for name := range parentLayouts {
			delete(spec.Maps, name)
		}
		return used, nil
	}
	if config.Parents.Table == nil {
		return nil, errors.New("sites and groups need a table: enforce them with package loader")
	}
	used = maps.Clone(used)
	maps.Copy(used, config.Parents.Table.maps)
	return used, nil
}
