package policy

import "cmp"

// A Priority says who gets what the guarantees leave over.
type Priority uint8

// The priorities, from the first served to the last.
const (
	High Priority = iota + 1
	Normal
	Low
)

var priorityNames = []string{none, High: "high", Normal: "normal", Low: "low"}

// MaxWeight is the largest weight of a share.
const MaxWeight = 1000

// A Share is a claim on the target's rate. A rule with any of these settings is a share. The
// target's own describe one more share, which all other traffic makes up.
type Share struct {
	// MinRate is what the share is sure to get while it has traffic.
	MinRate Rate `json:"min-rate,omitzero"`
	// Weight is its part of what the guarantees leave over, among the shares of its priority.
	Weight   uint16   `json:"weight,omitzero"`
	Priority Priority `json:"priority,omitzero"`
}

// IsZero reports whether none of the settings is set.
func (s Share) IsZero() bool { return s == Share{} }

func (s Share) withDefaults() Share {
	return Share{MinRate: s.MinRate, Weight: cmp.Or(s.Weight, 1), Priority: cmp.Or(s.Priority, Normal)}
}

func (r Rule) isShare() bool { return !r.Share.IsZero() }

func parseWeight(text string) (uint16, error) {
	weight, err := parseWhole(text)
	if err != nil || weight < 1 || weight > MaxWeight {
		return 0, refuse(text, "is not a weight: write a whole number from 1 to %d", MaxWeight)
	}
	return uint16(weight), nil
}

func parsePriority(text string) (Priority, error) {
	index, err := parseName[Priority](text, "priority", priorityNames[High:])
	return High + index, err
}

func (p Priority) String() string { return nameOf(p, priorityNames) }

// MarshalText implements encoding.TextMarshaler.
func (p Priority) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads high, normal or low, or "none".
func (p *Priority) UnmarshalText(text []byte) error {
	return assignOptional(p, string(text), parsePriority)
}
