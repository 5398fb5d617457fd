package cni

import (
	"strings"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/loader"
)

const ceilingsLayout, ceilingsID = 1, "ceilings"

// storedCeilings is what nettb-agent leaves for the plugin, so that a namespace's limits hold from
// a pod's first packet, and while the agent is down.
type storedCeilings struct {
	Layout     int                     `json:"layout"`
	Network    string                  `json:"network"`
	Namespaces map[string]label.Limits `json:"namespaces"`
}

func ceilingsShelf(n network) state.Shelf[storedCeilings] {
	return state.ShelfIn[storedCeilings](state.Dir(n.loader().StateDir()), "agent")
}

// ceilings returns the limits of each namespace that has some, and whether an agent follows the network.
func (n network) ceilings() (namespaces map[string]label.Limits, isFollowed bool) {
	stored, err := ceilingsShelf(n).Read(ceilingsID)
	if err != nil || stored.Layout != ceilingsLayout || stored.Network != n.Name {
		return nil, false
	}
	return stored.Namespaces, true
}

// Ceilings returns what SaveCeilings has stored.
func (n *Network) Ceilings() map[string]label.Limits {
	namespaces, _ := n.entry.ceilings()
	return namespaces
}

// SaveCeilings stores the limits that the plugin holds each namespace's new pods to. There is one
// agent on a node, so it needs no lock.
func (n *Network) SaveCeilings(namespaces map[string]label.Limits) error {
	return ceilingsShelf(n.entry.network).Write(ceilingsID, storedCeilings{ceilingsLayout, n.Name, namespaces})
}

// limitsFor returns what the runtime and the entry ask for, within the ceiling of the pod's namespace.
func (c config) limitsFor(pod loader.Pod) label.Limits {
	namespaces, _ := c.ceilings()
	namespace, _, _ := strings.Cut(pod.Name, "/")
	return namespaces[namespace].Tighten(c.limits).Effective()
}
