package loader

import (
	"strings"
	"time"

	"github.com/nettb/nettb/maps"
)

// DistinctUsage lists a quota that both directions spend only once.
func DistinctUsage(all []Usage) (distinct []Usage) {
	isListed := map[string]bool{}
	for _, usage := range all {
		if !usage.Quota.Both || !isListed[usage.ID()] {
			distinct, isListed[usage.ID()] = append(distinct, usage), true
		}
	}
	return distinct
}

// Directions is egress, ingress or both.
func (u Usage) Directions() string {
	if u.Quota.Both {
		return "both"
	}
	return u.Direction.String()
}

// Name says whose quota it is: "eth0 egress rule backup".
func (u Usage) Name() string {
	name := u.Target.String() + " " + u.Directions()
	if u.Rule != "" {
		name += " rule " + u.Rule
	} else if u.Subscriber != "" {
		name = u.Target.String() + " subscriber " + maps.FlowSubscriber{Name: u.Subscriber, Label: u.Label}.Title()
	}
	return name
}

// State says what is unusual about a quota now, if anything.
func (u Usage) State() string {
	var facts []string
	switch {
	case u.IsExhausted() && u.IsObserved:
		facts = append(facts, "used up, only observed")
	case u.IsExhausted():
		facts = append(facts, "used up, "+u.Quota.Beyond())
	}
	if !u.UnknownBefore.IsZero() {
		facts = append(facts, "unknown before "+u.UnknownBefore.Format(time.DateTime))
	}
	return strings.Join(facts, "; ")
}
