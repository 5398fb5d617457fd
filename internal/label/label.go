// Package label reads limits from a container's labels, and from the annotations of the same names
// on a pod or a namespace: nettb.KEY for what is sent, and nettb.ingress.KEY for what is received.
package label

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
)

// Limits has a limit for some of the directions.
type Limits map[policy.Direction]policy.Limit

// Equal reports whether both have the same limits.
func (l Limits) Equal(other Limits) bool { return maps.EqualFunc(l, other, policy.Limit.Equal) }

// Read returns what a container's labels ask for, and a warning for each that it has lowered to a
// cap. One bad label refuses them all.
func Read(labels map[string]string) (limits Limits, lowered []string, err error) {
	limits, err = reader{"label", labels, &lowered}.over(nil)
	return limits, lowered, err
}

// reader reads labels, or annotations: noun is what its errors call them.
type reader struct {
	noun    string
	labels  map[string]string
	lowered *[]string
}

// over returns a limit for each direction that the labels speak of, starting from the defaults.
func (r reader) over(defaults Limits) (Limits, error) {
	asked, err := r.directions(defaults)
	if err != nil {
		return nil, err
	}
	limits := Limits{}
	for _, direction := range asked {
		if limits[direction], err = r.limit(defaults[direction].Clone(), direction); err != nil {
			return nil, err
		}
	}
	return r.withQuotasOfBoth(limits, defaults)
}

// directions checks the labels' names. An exemption alone asks for no limit, but changes a default.
func (r reader) directions(defaults Limits) (asked []policy.Direction, err error) {
	keys, exemption := policy.LimitKeys(), ""
	for _, name := range slices.Sorted(maps.Keys(r.labels)) {
		direction := directionOf(name)
		switch key := strings.TrimPrefix(name, prefixOf(direction)); {
		case !IsOurs(name):
		case name == prefixOf(direction)+exemptKey:
			exemption = name
		case !slices.Contains(keys, key):
			return nil, fmt.Errorf("%s %s is unknown: write %sKEY or %sKEY, where KEY is one of %s, %s",
				r.noun, policy.Quote(name), labelPrefix, ingressPrefix, strings.Join(keys, ", "), exemptKey)
		default:
			asked = append(asked, direction)
		}
	}
	for direction, limit := range defaults {
		if _, isExempted := r.exemption(direction); isExempted && hasSettings(limit) {
			asked = append(asked, direction)
		}
	}
	if exemption != "" && asked == nil {
		return nil, fmt.Errorf("%s %s has no limit to exempt from: add %srate or %srate", r.noun, exemption, labelPrefix, ingressPrefix)
	}
	slices.Sort(asked)
	return slices.Compact(asked), nil
}

// Directions lists those that any of the labels speaks of, valid or not.
func Directions(labels map[string]string) (named []policy.Direction) {
	for name := range labels {
		if IsOurs(name) {
			named = append(named, directionOf(name))
		}
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// IsOurs also takes a label with a slip of case or spacing, so that it is refused and not ignored.
func IsOurs(name string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(name)), labelPrefix)
}

// Name is the label for one setting of a direction.
func Name(direction policy.Direction, key string) string { return prefixOf(direction) + key }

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

func (r reader) limit(limit policy.Limit, direction policy.Direction) (policy.Limit, error) {
	prefix := prefixOf(direction)
	for _, key := range policy.LimitKeys() {
		if value, ok := r.labels[prefix+key]; ok {
			if err := limit.Set(key, value); err != nil {
				return limit, fmt.Errorf("%s %s%s %w", r.noun, prefix, key, err)
			}
		}
	}
	if limit.Subscribers.File != "" {
		return limit, fmt.Errorf("%s %ssubscribers names a file of the host, which %[1]ss may not: set it in the host's config file", r.noun, prefix)
	}
	if err := r.exemptPeers(&limit, direction); err != nil {
		return limit, err
	}
	if err := limit.Validate(direction); err != nil {
		return limit, fmt.Errorf("%ss %s*: %w", r.noun, prefix, err)
	}
	r.lowerToCaps(&limit, prefix)
	return limit, nil
}

// exemption finds nettb.exempt, which holds for both directions unless nettb.ingress.exempt is there.
func (r reader) exemption(direction policy.Direction) (name string, isThere bool) {
	for _, name := range []string{Name(direction, exemptKey), labelPrefix + exemptKey} {
		if _, isThere := r.labels[name]; isThere {
			return name, true
		}
	}
	return "", false
}

// exemptPeers makes the exemption the limit's first rule, in place of a default one.
func (r reader) exemptPeers(limit *policy.Limit, direction policy.Direction) error {
	name, isThere := r.exemption(direction)
	if !isThere {
		return nil
	}
	peer := "dst"
	if direction == policy.Ingress {
		peer = "src"
	}
	rule := policy.Rule{Name: exemptKey, Exempt: true}
	if err := rule.Set(peer, r.labels[name]); err != nil {
		return fmt.Errorf("%s %s %w", r.noun, name, err)
	}
	limit.Rules = slices.DeleteFunc(limit.Rules, func(other policy.Rule) bool { return other.Name == exemptKey })
	if len(rule.Src)+len(rule.Dst) > 0 {
		limit.Rules = slices.Insert(limit.Rules, 0, rule)
	}
	return nil
}
