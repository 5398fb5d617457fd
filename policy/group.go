package policy

import (
	"slices"
	"strings"
)

// groupKeys are the settings that a group's own limit can have.
var groupKeys = []string{"rate", "burst", "quota", "window", "reset-day", "over-quota", "quota-both", "history"}

// ResolvedGroup is how a limit meets its group's rate.
type ResolvedGroup struct {
	Name   string
	Mode   Mode   // Police or Shape
	Reason string // why Auto polices it
}

// GroupTarget returns the target that has a group's limit.
func GroupTarget(name string) Target { return Target{Kind: Group, Owner: name} }

func parseGroupName(text string) (string, error) {
	name := strings.TrimPrefix(strings.TrimSpace(text), Group.String()+":")
	if !isObjectName(name) || strings.EqualFold(name, none) {
		return "", refuse(text, "does not name a group: write ASCII letters, digits, dots, dashes or underscores, as in acme")
	}
	return name, nil
}

// ValidateFor is Validate, and also refuses the settings that the target cannot have.
func (l Limit) ValidateFor(target Target, direction Direction) error {
	if target.Kind != Group {
		return l.Validate(direction)
	}
	const advice = "a group has only a rate, a burst, a quota and a history; give the rest to its members"
	if len(l.Rules) > 0 {
		return invalid("rules", "cannot be a group's: %s", advice)
	}
	if l.Shared.Rate.Follows() {
		return invalid("rate", "%s follows a line, which a group does not have: write a fixed rate", l.Shared.Rate)
	}
	for _, setting := range l.Settings() {
		if !slices.Contains(groupKeys, setting.Key) {
			return invalid(setting.Key, "%s cannot be a group's: %s", setting.Values[0], advice)
		}
	}
	return l.Validate(direction)
}

// group has the limit's packets wait for the group's rate if they can have departure times.
func (p *resolver) group(resolved *Resolved, limit Limit) {
	if limit.Group == "" {
		return
	}
	resolved.Group = ResolvedGroup{Name: limit.Group, Mode: Police}
	obstacle := p.queueing.Obstacle
	if p.queueing.Qdisc == HTB {
		obstacle += ", and htb cannot share a rate between interfaces"
	}
	switch {
	case p.mode == Police:
	case p.queueing.Qdisc == FQ:
		resolved.Group.Mode, p.waits = Shape, true
	default:
		p.refuseIfAsked("", "", Bucket{}, obstacle)
		resolved.Group.Reason = obstacle
	}
}

// ResolveOutside returns the bucket of a site or a group. It is a shaper's, with half as much again
// for a queue. A limit that cannot make packets wait takes only a policer's burst of that, and leaves
// the rest to those who have little in it.
func ResolveOutside(bucket Bucket) ResolvedBucket {
	shaper := resolver{queueing: Queueing{Qdisc: FQ}}
	resolved := shaper.bucket("", "", bucket)
	resolved.Queue.Amount += resolved.Queue.Amount / 2
	return resolved
}
