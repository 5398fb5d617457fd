package docker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nettb/nettb/policy"
)

const (
	labelPrefix   = "nettb."
	ingressPrefix = labelPrefix + "ingress."
	exemptKey     = "exempt"

	// Whoever starts a container chooses its labels, but the host's kernel pays for its flow table.
	mostFlows = 65536
)

// Limits reads what a container's labels ask for: nettb.KEY for what it sends, and
// nettb.ingress.KEY for what it receives. One bad label refuses them all.
func Limits(labels map[string]string) (map[policy.Direction]policy.Limit, error) {
	asked, err := directionsOf(labels)
	if err != nil {
		return nil, err
	}
	limits := map[policy.Direction]policy.Limit{}
	for _, direction := range asked {
		if limits[direction], err = limitOf(labels, direction); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

// directionsOf checks the labels' names. An exemption alone asks for no limit.
func directionsOf(labels map[string]string) (asked []policy.Direction, err error) {
	keys, exemption := policy.LimitKeys(), ""
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		direction := directionOf(name)
		switch key := strings.TrimPrefix(name, prefixOf(direction)); {
		case !isOurs(name):
		case name == prefixOf(direction)+exemptKey:
			exemption = name
		case !slices.Contains(keys, key):
			return nil, fmt.Errorf("label %s is unknown: write %sKEY or %sKEY, where KEY is one of %s, %s",
				policy.Quote(name), labelPrefix, ingressPrefix, strings.Join(keys, ", "), exemptKey)
		case !slices.Contains(asked, direction):
			asked = append(asked, direction)
		}
	}
	if exemption != "" && asked == nil {
		return nil, fmt.Errorf("label %s has no limit to exempt from: add %srate or %srate", exemption, labelPrefix, ingressPrefix)
	}
	return asked, nil
}

// Directions lists those that any of the labels speaks of, valid or not.
func Directions(labels map[string]string) (named []policy.Direction) {
	for name := range labels {
		if isOurs(name) {
			named = append(named, directionOf(name))
		}
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// isOurs also takes a label with a slip of case or spacing, so that it is refused and not ignored.
func isOurs(name string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(name)), labelPrefix)
}

func directionOf(name string) policy.Direction {
	if strings.HasPrefix(name, ingressPrefix) {
		return policy.Ingress
	}
	return policy.Egress
}

func prefixOf(direction policy.Direction) string {
	if direction == policy.Ingress {
		return ingressPrefix
	}
	return labelPrefix
}

func limitOf(labels map[string]string, direction policy.Direction) (limit policy.Limit, err error) {
	prefix := prefixOf(direction)
	for _, key := range policy.LimitKeys() {
		if value, ok := labels[prefix+key]; ok {
			if err := limit.Set(key, value); err != nil {
				return limit, fmt.Errorf("label %s%s %w", prefix, key, err)
			}
		}
	}
	if limit.MaxFlows > mostFlows {
		return limit, fmt.Errorf("label %smax-flows %d is over the %d that a label may ask for: lower it, or set it in the host's config file",
			prefix, limit.MaxFlows, mostFlows)
	}
	if limit.Rules, err = exemptPeers(labels, direction); err != nil {
		return limit, err
	}
	if err := limit.Validate(direction); err != nil {
		return limit, fmt.Errorf("labels %s*: %w", prefix, err)
	}
	return limit, nil
}

// exemptPeers reads nettb.exempt, which holds for both directions unless nettb.ingress.exempt is there.
func exemptPeers(labels map[string]string, direction policy.Direction) ([]policy.Rule, error) {
	peer := "dst"
	if direction == policy.Ingress {
		peer = "src"
	}
	for _, name := range []string{prefixOf(direction) + exemptKey, labelPrefix + exemptKey} {
		value, ok := labels[name]
		if !ok {
			continue
		}
		rule := policy.Rule{Name: exemptKey, Exempt: true}
		if err := rule.Set(peer, value); err != nil {
			return nil, fmt.Errorf("label %s %w", name, err)
		}
		if len(rule.Src)+len(rule.Dst) == 0 {
			break
		}
		return []policy.Rule{rule}, nil
	}
	return nil, nil
}
