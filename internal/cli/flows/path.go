package flows

import (
	"cmp"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// path is the rates of the buckets that one rule's flows pass.
type path struct {
	flow, subscriber, rule, parent, target policy.Rate
	// meetsPlan is set unless the rule is exempt, and isRuleFlow if flow is the rule's own.
	meetsPlan, isRuleFlow bool
}

// of returns the path of one flow. A subscriber's plan takes the place of the target's flow-rate.
func (p path) of(flow *maps.Flow) path {
	if flow.Subscriber != nil && p.meetsPlan {
		if p.subscriber = flow.Subscriber.Rate; !p.isRuleFlow {
			p.flow = policy.Rate{}
		}
	}
	return p
}

// pathsOf returns the path of each rule by its name, and that of no rule by the empty name.
func pathsOf(resolved policy.Resolved) map[string]path {
	paths := map[string]path{"": {flow: resolved.Flow.Rate, target: resolved.Shared.Rate, meetsPlan: true}}
	for _, i := range resolved.Nesting().ParentsFirst() {
		if rule := resolved.Rules[i]; !rule.Exempt {
			above := paths[rule.Parent]
			above.flow, above.isRuleFlow = cmp.Or(rule.Flow.Rate, above.flow), above.isRuleFlow || rule.Flow.IsOn()
			above.rule, above.parent = rule.Shared.Rate, cmp.Or(above.rule, above.parent)
			paths[rule.Name] = above
		}
	}
	return paths
}

// limit returns the rate of the bucket at a level or, if there is none, the lowest. Between a
// packet rate and a byte rate, the inner one stands.
func (p path) limit(level maps.Level) policy.Rate {
	var lowest policy.Rate
	for i, rate := range [...]policy.Rate{p.flow, p.subscriber, p.rule, p.parent, p.target} {
		switch {
		case rate.IsZero():
		case level == [...]maps.Level{maps.LevelFlow, maps.LevelSubscriber, maps.LevelRule, maps.LevelRule, maps.LevelTarget}[i]:
			return rate
		case lowest.IsZero(), rate.Packets == lowest.Packets && rate.PerSecond < lowest.PerSecond:
			lowest = rate
		}
	}
	return lowest
}

// blameInnermost corrects which bucket holds back the flows of one limit. The kernel knows only
// where the last packet waited, and a flow that has used up an inner bucket also waits, now and
// then, in a busy outer one, though a higher rate there would gain it nothing.
func blameInnermost(rows []Row, paths map[string]path) {
	ofRule := map[string]Pace{}
	for i := range rows {
		if row := &rows[i]; row.Rule != "" {
			ofRule[row.Rule] = ofRule[row.Rule].plus(row.Recent)
		}
	}
	for i := range rows {
		row := &rows[i]
		if row.LimitedBy == "" || row.Recent.Offered == 0 {
			continue
		}
		if path := paths[row.Rule].of(row.Flow); row.Recent.fills(path.flow) {
			row.LimitedBy, row.Limit = maps.LevelFlow, path.flow
		} else if row.Recent.fills(path.subscriber) {
			row.LimitedBy, row.Limit = maps.LevelSubscriber, path.subscriber
		} else if row.LimitedBy != maps.LevelFlow && row.LimitedBy != maps.LevelSubscriber && ofRule[row.Rule].fills(path.rule) {
			row.LimitedBy, row.Limit, row.Holder = maps.LevelRule, path.rule, row.Rule
		}
	}
}

// fills reports whether the pace is within a tenth of a rate. Well above it, a bucket still has credit.
func (p Pace) fills(rate policy.Rate) bool {
	tenths := 10 * p.In(rate).PerSecond
	return !rate.IsZero() && 9*rate.PerSecond <= tenths && tenths <= 11*rate.PerSecond
}
