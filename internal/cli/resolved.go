package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// planTable lists a limit's buckets, one a row.
type planTable struct {
	display.Table
	qdiscKind policy.Qdisc
}

// printResolved shows how each bucket is enforced. The rules' states and the paces may be nil.
func (a *app) printResolved(resolved policy.Resolved, states []loader.RuleStatus, now paces) error {
	if !resolved.Shared.IsOn() && !resolved.Flow.IsOn() && len(resolved.Rules) == 0 && resolved.Subscribers.IsZero() {
		return nil
	}
	table := planTable{qdiscKind: qdiscOf(resolved)}
	table.Columns = []display.Column{{}, {Title: "TRAFFIC"}}
	for _, title := range []string{"RATE", "MODE", "BURST", "QUEUE", "PEAK", "STATE", "MATCH"} {
		table.Columns = append(table.Columns, display.Column{Title: title, Optional: true, Spare: title == "BURST" || title == "QUEUE"})
	}
	if resolved.Shared.IsOn() {
		table.add("all", resolved.Shared, "", "")
	}
	if !resolved.Subscribers.IsZero() {
		table.Add("", "each subscriber", "its plan", table.mode(resolved.Subscribers.Mode))
	}
	if resolved.Flow.IsOn() {
		table.add(each(resolved.Per), resolved.Flow, "", "")
	}
	for i, rule := range resolved.Rules {
		var state loader.State
		if states != nil && states[i].Reason != "" {
			state = states[i].State
		}
		table.addRule(rule, state)
	}
	if err := table.Write(a.stdout); err != nil {
		return err
	}
	return a.printShares(resolved, now)
}

func (t *planTable) addRule(rule policy.ResolvedRule, state loader.State) {
	name, match := "rule "+rule.Name, describe(policy.Rule{Match: rule.Match}.Settings(), joinSome)
	switch {
	case rule.Shared.IsOn():
		t.add(name, rule.Shared, state, match)
	case rule.Exempt:
		t.Add("", name, "exempt", "", "", "", "", string(state), match)
	default:
		t.Add("", name, "-", "", "", "", "", string(state), match)
	}
	if rule.Flow.IsOn() {
		t.add("  "+each(rule.Per), rule.Flow, "", "")
	}
}

func (t *planTable) add(traffic string, bucket policy.ResolvedBucket, state loader.State, match string) {
	mode, peak := t.mode(bucket.Mode), ""
	if !bucket.Peak.IsZero() {
		peak = bucket.Peak.String()
	}
	t.Add("", traffic, bucket.Rate.String(), mode,
		describeSize(bucket.Burst, bucket.Rate), describeSize(bucket.Queue, bucket.Rate), peak, string(state), match)
}

func (t *planTable) mode(mode policy.Mode) string {
	if mode != policy.Police && t.qdiscKind != policy.NoQdisc {
		return mode.String() + " (" + string(t.qdiscKind) + ")"
	}
	return mode.String()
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
	fate := "drops"
	if resolved.Observe {
		fate = "would drop"
	}
	var reasons []string
	for buckets := range resolved.AllBuckets() {
		for _, reason := range []string{buckets.Shared.Reason, buckets.Flow.Reason, buckets.Slowed.Reason, resolved.Subscribers.Reason} {
			if reason != "" && !slices.Contains(reasons, reason) {
				reasons = append(reasons, reason)
				a.printf("  Mode police %s the excess: %s.", fate, reason)
			}
		}
	}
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
	if status.Attach != "" {
		return status.Resolved
	}
	limit := status.Limit
	typed := func(b policy.Bucket) policy.ResolvedBucket {
		return policy.ResolvedBucket{Rate: b.Rate, Peak: b.Peak, Mode: limit.Mode, Burst: b.Burst, Queue: b.Queue}
	}
	buckets := func(b policy.Buckets) policy.ResolvedBuckets {
		return policy.ResolvedBuckets{Shared: typed(b.Shared), Flow: typed(b.Flow), Per: cmp.Or(b.Per, status.Resolved.Per)}
	}
	resolved := policy.Resolved{ResolvedBuckets: buckets(limit.Buckets), Observe: limit.Observe}
	if !limit.Subscribers.IsZero() {
		resolved.Subscribers = policy.ResolvedSubscribers{Subscribers: limit.Subscribers, Mode: limit.Mode}
	}
	for _, rule := range limit.Rules {
		resolved.Rules = append(resolved.Rules, policy.ResolvedRule{
			ResolvedBuckets: buckets(rule.Buckets), Name: rule.Name, Match: rule.Match, Exempt: rule.Exempt,
		})
	}
	return withShares(resolved, limit)
}
