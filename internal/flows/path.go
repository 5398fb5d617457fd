package flows

import (
	"cmp"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// path is the rates of the buckets that one rule's flows pass.
type path struct{ flow, rule, target policy.Rate }

// pathsOf returns the path of each rule by its name, and that of no rule by the empty name.
func pathsOf(plan policy.Plan) map[string]path {
	paths := map[string]path{"": {flow: plan.Flow.Rate, target: plan.Shared.Rate}}
	for _, rule := range plan.Rules {
		if !rule.Exempt {
			paths[rule.Name] = path{cmp.Or(rule.Flow.Rate, plan.Flow.Rate), rule.Shared.Rate, plan.Shared.Rate}
		}
	}
	return paths
}

// limit returns the rate of the bucket at a level or, if there is none, the lowest. Between a
// packet rate and a byte rate, the inner one stands.
func (p path) limit(level maps.Level) policy.Rate {
	var lowest policy.Rate
	for i, rate := range [...]policy.Rate{p.flow, p.rule, p.target} {
		switch {
		case rate.IsZero():
		case level == [...]maps.Level{maps.LevelFlow, maps.LevelRule, maps.LevelTarget}[i]:
			return rate
		case lowest.IsZero(), rate.Packets == lowest.Packets && rate.PerSecond < lowest.PerSecond:
			lowest = rate
		}
	}
	return lowest
}
