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

// Unmet is what labels or annotations ask for and do not get.
type Unmet struct {
	// Faults are the bad ones. The others hold without them.
	Faults []Fault
	// PassedOver names those that could lift a ceiling, or are an image's and could loosen a limit.
	PassedOver []string
	// Lowered has a warning for each that was lowered to a cap.
	Lowered []string
}

// reader reads labels, or annotations: noun is what its errors call them.
type reader struct {
	noun            string
	labels, ofImage map[string]string
	lowered         *[]string
}

func (r reader) has(name string) bool {
	_, isThere := r.labels[name]
	return isThere
}

// over returns a limit for each direction that the labels speak of, starting from the defaults, or
// else the first fault. The labels' names must be known.
func (r reader) over(defaults Limits) (Limits, *Fault) {
	asked, fault := r.directions(defaults)
	if fault != nil {
		return nil, fault
	}
	limits := Limits{}
	for _, direction := range asked {
		if limits[direction], fault = r.limit(defaults[direction].Clone(), direction); fault != nil {
			return nil, fault
		}
	}
	return r.withQuotasOfBoth(limits, defaults)
}

// directions lists those that get a limit. An exemption alone asks for none, but changes a default.
func (r reader) directions(defaults Limits) (asked []policy.Direction, fault *Fault) {
	exemption := ""
	for _, name := range slices.Sorted(maps.Keys(r.labels)) {
		if keyOf(name) == exemptKey {
			exemption = name
		} else {
			asked = append(asked, directionOf(name))
		}
	}
	for direction, limit := range defaults {
		if _, isExempted := r.exemption(direction); isExempted && hasSettings(limit) {
			asked = append(asked, direction)
		}
	}
	if exemption != "" && asked == nil {
		return nil, &Fault{exemption, fmt.Errorf("%s %s has no limit to exempt from: add %srate or %srate", r.noun, exemption, labelPrefix, ingressPrefix)}
	}
	slices.Sort(asked)
	return slices.Compact(asked), nil
}

func keyOf(name string) string { return strings.TrimPrefix(name, prefixOf(directionOf(name))) }

func isKnown(name string) bool {
	return strings.HasPrefix(name, labelPrefix) && (keyOf(name) == exemptKey || slices.Contains(policy.LimitKeys(), keyOf(name)))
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

func (r reader) limit(limit policy.Limit, direction policy.Direction) (policy.Limit, *Fault) {
	prefix := prefixOf(direction)
	for _, key := range policy.LimitKeys() {
		if value, ok := r.labels[prefix+key]; ok {
			if err := limit.Set(key, value); err != nil {
				return limit, &Fault{prefix + key, fmt.Errorf("%s %s%s %w", r.noun, prefix, key, err)}
			}
		}
	}
	for _, setting := range limit.Settings() {
		if name := prefix + setting.Key; policy.KeyNamed(setting.Key).Type.Extensions != nil {
			return limit, &Fault{name, fmt.Errorf("%s %s names a file of the host, which %[1]ss may not: set it in the host's config file", r.noun, name)}
		}
	}
	if rate := limit.Shared.Rate; rate.Follows() {
		return limit, &Fault{prefix + "rate", fmt.Errorf("%s %srate %s follows a line, which only a host has: write a fixed rate", r.noun, prefix, rate)}
	}
	if name := prefix + "group"; r.noun == "annotation" && r.has(name) {
		return limit, &Fault{name, fmt.Errorf("annotation %s could spend another tenant's limit, so it is refused: give the namespace a nettb.total.rate", name)}
	}
	if fault := r.exemptPeers(&limit, direction); fault != nil {
		return limit, fault
	}
	if err := limit.Validate(direction); err != nil {
		return limit, r.blame(direction, err)
	}
	r.lowerToCaps(&limit, prefix)
	return limit, nil
}

// exemption finds nettb.exempt, which holds for both directions unless nettb.ingress.exempt is there.
func (r reader) exemption(direction policy.Direction) (name string, isThere bool) {
	for _, name := range []string{Name(direction, exemptKey), labelPrefix + exemptKey} {
		if r.has(name) {
			return name, true
		}
	}
	return "", false
}

// exemptPeers makes the exemption the limit's first rule, in place of a default one.
func (r reader) exemptPeers(limit *policy.Limit, direction policy.Direction) *Fault {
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
		return &Fault{name, fmt.Errorf("%s %s %w", r.noun, name, err)}
	}
	limit.Rules = slices.DeleteFunc(limit.Rules, func(other policy.Rule) bool { return other.Name == exemptKey })
	if len(rule.Src)+len(rule.Dst) > 0 {
		limit.Rules = slices.Insert(limit.Rules, 0, rule)
	}
	return nil
}
