package cni

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const ceilingsLayout = 1

// Ceiling is what holds for the pods of one namespace.
type Ceiling struct {
	// Each is for each pod, and Totals are for all together.
	Each   label.Limits `json:"each"`
	Totals label.Limits `json:"totals,omitempty"`
	// FirstParts are the node's parts of the totals until the agent has claimed some.
	FirstParts label.Limits `json:"first-parts,omitempty"`
}

// Equal reports whether both hold pods to the same.
func (c Ceiling) Equal(other Ceiling) bool {
	return c.Each.Equal(other.Each) && c.Totals.Equal(other.Totals) && c.FirstParts.Equal(other.FirstParts)
}

// storedCeilings is what nettb-agent leaves for the plugin, so that a namespace's limits hold from
// a pod's first packet, while the agent is down, and after a reboot.
type storedCeilings struct {
	Layout     int                `json:"layout"`
	Network    string             `json:"network"`
	Namespaces map[string]Ceiling `json:"namespaces"`
}

func ceilingsPath(l *loader.Loader) string { return filepath.Join(l.DataDir(), "ceilings.json") }

// ceilings returns the ceiling of each namespace that has one, and whether an agent follows the network.
func (n network) ceilings() (namespaces map[string]Ceiling, isFollowed bool) {
	var stored storedCeilings
	data, _ := os.ReadFile(ceilingsPath(n.loader()))
	if json.Unmarshal(data, &stored) != nil || stored.Layout != ceilingsLayout || stored.Network != n.Name {
		return nil, false
	}
	return stored.Namespaces, true
}

// Ceilings returns what SaveCeilings has stored.
func (n *Network) Ceilings() map[string]Ceiling {
	namespaces, _ := n.entry.ceilings()
	return namespaces
}

// SaveCeilings stores what the plugin holds each namespace's new pods to. There is one agent on a
// node, so it needs no lock.
func (n *Network) SaveCeilings(namespaces map[string]Ceiling) error {
	path := ceilingsPath(n.entry.loader())
	data, err := json.Marshal(storedCeilings{ceilingsLayout, n.Name, namespaces})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return replaceFile(path, bytes.NewReader(data), 0o600)
}

// within returns the config with what it asks for a pod lowered to the ceiling of the pod's namespace.
func (c config) within(pod loader.Pod) config {
	namespaces, isFollowed := c.ceilings()
	namespace, _, _ := strings.Cut(pod.Name, "/")
	if isFollowed {
		c.asked = c.annotated(namespaces[namespace].Each)
	}
	c.limits, c.firstParts = namespaces[namespace].Each.Tighten(c.limits).Effective(), namespaces[namespace].FirstParts
	return c
}

// addPod first gives each of the pod's groups a limit, if it has none.
func (c config) addPod(ctx context.Context, pod loader.Pod) ([]loader.Change, error) {
	l := c.loader()
	for direction, part := range c.firstParts {
		_, err := l.Apply(ctx, []loader.Request{{
			Target: policy.GroupTarget(c.limits[direction].Group), Direction: direction, Source: loader.Source{Origin: loader.FromAnnotation},
			Edit: func(limit *policy.Limit) error {
				if limit.Equal(policy.Limit{}) {
					*limit = part
				}
				return nil
			},
		}}, loader.ApplyOptions{SkipSweep: true})
		if err != nil {
			return nil, err
		}
	}
	// A limit that the kernel refuses must not keep the pod from starting. The agent reports it.
	if len(c.asked) > 0 {
		if changes, err := l.AddPod(ctx, pod, c.asked); err == nil {
			return changes, nil
		}
	}
	return l.AddPod(ctx, pod, c.limits)
}
