package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// levelTable lists a limit's levels as a tree: the target, and below it the rules, each with its children.
type levelTable struct {
	display.Table
	resolved policy.Resolved
}

// level is one row of it.
type level struct {
	traffic string
	bucket  policy.ResolvedBucket
	// rate stands in for that of a bucket that is off.
	rate, now, match string
	portion
}

// printResolved shows how each bucket is enforced. The rules' states and the paces may be nil.
func (a *app) printResolved(resolved policy.Resolved, states []loader.RuleStatus, now paces) error {
	if !resolved.Shared.IsOn() && !resolved.Flow.IsOn() && len(resolved.Rules) == 0 && resolved.Subscribers.IsZero() && resolved.Group.Name == "" {
		return nil
	}
	table := levelTable{resolved: resolved}
	table.KeepsLines, table.CutsLast = states != nil, a.brevity >= withShortMatches
	table.Columns = []display.Column{
		{}, {Title: "TRAFFIC"}, {Title: "RATE"}, {Title: "NOW", Right: true}, {Title: "SHARE"}, {Title: "IF ALL ARE BUSY", Right: true, Spare: true},
		{Title: "MODE", Spare: true}, {Title: "BURST", Spare: true}, {Title: "QUEUE", Spare: true}, {Title: "PEAK"}, {Title: "MATCH"},
	}
	for i := 2; i < len(table.Columns); i++ {
		table.Columns[i].Optional = true
	}
	if group := resolved.Group; group.Name != "" {
		table.add(level{traffic: policy.GroupTarget(group.Name).String(), rate: "shared", bucket: policy.ResolvedBucket{Mode: group.Mode}})
	}
	isRepeat := a.brevity >= withoutRepeats && len(resolved.Rules) > 0 && resolved.Shared.Peak.IsZero()
	if (resolved.Shared.IsOn() || len(resolved.Rules) > 0) && !isRepeat {
		table.add(level{traffic: "all", bucket: resolved.Shared, rate: "-"})
	}
	if !resolved.Subscribers.IsZero() {
		table.add(level{traffic: "each subscriber", rate: "its plan", bucket: policy.ResolvedBucket{Mode: resolved.Subscribers.Mode}})
	}
	if resolved.Flow.IsOn() {
		table.add(level{traffic: each(resolved.Per), bucket: resolved.Flow})
	}
	table.addRules(states, now, a.localTime())
	err := table.Write(a.stdout)
	if a.brevity == inFull {
		a.printShareBy(resolved)
	}
	return err
}

func (t *levelTable) addRules(states []loader.RuleStatus, now paces, clock time.Time) {
	levels := flows.Levels(t.resolved)
	depths := make([]int, len(levels))
	for i, level := range levels {
		depths[i] = level.Depth
	}
	branches, trunks := display.Branches(depths)
	passing := func(pace flows.Pace, own policy.Rate) string {
		if now == nil {
			return ""
		}
		return flows.Rate(pace.In(cmp.Or(own, t.resolved.Shared.Rate)))
	}
	for n, at := range levels {
		if at.IsOthers {
			others := flows.PaceOfOthers(t.resolved, at.Rule, func(rule string) flows.Pace { return now[rule] })
			t.add(level{traffic: branches[n] + "all other", rate: "-", now: passing(others, policy.Rate{}), portion: portionOf(t.resolved, at)})
			continue
		}
		i, rule := at.Rule, t.resolved.Rules[at.Rule]
		row := level{
			traffic: branches[n] + rule.Name, bucket: rule.Shared, rate: "-", now: passing(now[rule.Name], rule.Shared.Rate),
			match: describe(rule.Match.Matchers(), joinSome), portion: portionOf(t.resolved, at),
		}
		if rule.Exempt {
			row.rate = "exempt"
		}
		if rule.Quota.Free {
			row.match += "; free"
		}
		if p := phaseOf(rule.Match, clock); !p.isOn && !p.ends.IsZero() {
			row.now = "from " + p.end()
		}
		if states != nil && states[i].Reason != "" {
			row.now = string(states[i].State)
		}
		if t.add(row); rule.Flow.IsOn() {
			t.add(level{traffic: trunks[n] + "  " + each(rule.Per), bucket: rule.Flow})
		}
	}
}

func (t *levelTable) add(row level) {
	bucket, mode, peak := row.bucket, "", ""
	if bucket.IsOn() {
		row.rate = bucket.Rate.String()
	}
	if bucket.IsOn() || bucket.Mode != policy.Auto {
		mode = bucket.Mode.String()
		if qdisc := qdiscOf(t.resolved); bucket.Mode != policy.Police && qdisc != policy.NoQdisc {
			mode += " (" + string(qdisc) + ")"
		}
	}
	if !bucket.Peak.IsZero() {
		peak = bucket.Peak.String()
	}
	t.Add("", row.traffic, row.rate, row.now, row.share, row.busy, mode,
		describeSize(bucket.Burst, bucket.Rate), describeSize(bucket.Queue, bucket.Rate), peak, row.match)
}

func each(per policy.Per) string {
	return "each " + cmp.Or(per, policy.Per{Key: policy.PerFlow}).String()
}

// describeSize gives a size as it was typed, and beside it as time or as an amount.
func describeSize(size policy.Size, rate policy.Rate) string {
	if size.IsZero() {
		return ""
	}
	if size.Unit != policy.Nanoseconds {
		return fmt.Sprintf("%s (%s)", size, display.Duration(size.Duration(rate)))
	}
	span, amount := size.String(), display.Bytes(size.Tokens(rate))
	if size.Duration(rate)%time.Millisecond != 0 {
		span = strings.ReplaceAll(display.Duration(size.Duration(rate)), " ", "")
	}
	if rate.Packets {
		amount = display.Plural(int(size.Tokens(rate)), "packet")
	}
	return fmt.Sprintf("%s (%s)", span, amount)
}

// printChoices says what mode auto has chosen and why, each reason once.
func (a *app) printChoices(asked policy.Mode, resolved policy.Resolved) {
	if qdiscKind := qdiscOf(resolved); asked == policy.Auto && qdiscKind != policy.NoQdisc {
		a.printf("  Mode shape delays the excess: %s can queue packets here.", qdiscKind)
	}
	for _, reason := range whyPoliced(resolved) {
		a.printf("  Note: %s.", reason)
	}
}

// whyPoliced says, for each reason, that mode auto cannot shape.
func whyPoliced(resolved policy.Resolved) (reasons []string) {
	lead := "mode police drops the excess: "
	if resolved.Observe {
		lead = "mode police would drop the excess: "
	}
	for buckets := range resolved.AllBuckets() {
		for _, reason := range []string{buckets.Shared.Reason, buckets.Flow.Reason, buckets.Slowed.Reason, resolved.Subscribers.Reason, resolved.Group.Reason} {
			if reason != "" && !slices.Contains(reasons, lead+reason) {
				reasons = append(reasons, lead+reason)
			}
		}
	}
	return reasons
}

// qdiscOf names where the limit's packets wait. None wait while it only observes.
func qdiscOf(resolved policy.Resolved) policy.Qdisc {
	if resolved.Observe {
		return policy.NoQdisc
	}
	return resolved.Qdisc
}

// resolvedOf is the limit as it is in force. A limit that waits for its target has no modes or defaults yet, and
// is given as it was typed.
func resolvedOf(status loader.Status) policy.Resolved {
	if status.Attach != "" || status.Target.Kind == policy.Group {
		return status.Resolved
	}
	limit := status.Limit.WithoutPercentages()
	typed := func(b policy.Bucket) policy.ResolvedBucket {
		return policy.ResolvedBucket{Rate: b.Rate, Peak: b.Peak, Mode: limit.Mode, Burst: b.Burst, Queue: b.Queue}
	}
	buckets := func(b policy.Buckets) policy.ResolvedBuckets {
		return policy.ResolvedBuckets{Shared: typed(b.Shared), Flow: typed(b.Flow), Per: cmp.Or(b.Per, status.Resolved.Per)}
	}
	resolved := policy.Resolved{ResolvedBuckets: buckets(limit.Buckets), Observe: limit.Observe}
	resolved.Group = policy.ResolvedGroup{Name: limit.Group, Mode: limit.Mode}
	if !limit.Subscribers.IsZero() {
		resolved.Subscribers = policy.ResolvedSubscribers{Subscribers: limit.Subscribers, Mode: limit.Mode}
	}
	for _, rule := range limit.Rules {
		resolved.Rules = append(resolved.Rules, policy.ResolvedRule{
			ResolvedBuckets: buckets(rule.Buckets), Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt, Parent: rule.Parent,
		})
	}
	return withShares(resolved, limit)
}
