package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

type historyFlags struct {
	by, from, to   string
	allSubscribers bool
}

var spans = []string{string(loader.ByHour), string(loader.ByDay), string(loader.ByMonth)}

func (f *historyFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.by, "by", "", "show the history by `SPAN`: hour, day or month")
	cmd.Flags().StringVar(&f.from, "from", "", "with --by, start at the `DATE`, such as 2027-03, 2027-03-24, yesterday or last-month")
	cmd.Flags().StringVar(&f.to, "to", "", "with --by, end with the `DATE`")
	cmd.Flags().BoolVar(&f.allSubscribers, "subscribers", false, "with --by, show every subscriber")
	for flag, words := range map[string][]string{"by": spans, "from": quotas.DateWords, "to": quotas.DateWords} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	}
}

func (f usageFlags) historyQuery(args []string, now time.Time) (q loader.HistoryQuery, err error) {
	q = loader.HistoryQuery{Span: loader.Span(f.by), Rule: f.rule, Subscriber: f.subscriber, AllSubscribers: f.allSubscribers}
	ofSubscribers := f.allSubscribers || f.subscriber != ""
	switch {
	case f.by == "":
		return q, usagef("--from, --to and --subscribers choose from the history: add --by day")
	case !slices.Contains(spans, f.by):
		return q, usagef("--by %s is not a span: write hour, day or month", policy.Quote(f.by))
	case len(args) == 0:
		return q, usagef("--by needs a TARGET, such as eth0")
	case f.reading != nil:
		return q, usagef("--set enters a quota's reading, and leaves the history as it is: leave out --by")
	case f.rule != "" && ofSubscribers || f.subscriber != "" && f.allSubscribers:
		return q, usagef("--rule, --subscriber and --subscribers each say whose history to show: give one of them")
	case ofSubscribers && q.Span == loader.ByHour:
		return q, usagef("subscribers have no hours: write --by day or --by month")
	}
	if f.from != "" {
		if q.From, _, err = quotas.ParseDate(f.from, now); err != nil {
			return q, usagef("--from %w", err)
		}
	}
	if f.to != "" {
		if _, q.To, err = quotas.ParseDate(f.to, now); err != nil {
			return q, usagef("--to %w", err)
		} else if !q.From.Before(q.To) {
			return q, usagef("--from %s is after --to %s: swap them", f.from, f.to)
		}
	}
	q.Directions = slices.DeleteFunc([]policy.Direction{policy.Egress, policy.Ingress}, func(d policy.Direction) bool { return !f.includes(d) })
	targets, err := parseTargets(args)
	if err == nil {
		q.Target = targets[0]
	}
	return q, err
}

func (a *app) history(ctx context.Context, args []string, flags usageFlags) error {
	l := a.loader()
	q, err := flags.historyQuery(args, time.Now().In(l.TimeZone()))
	if err != nil {
		return err
	}
	if err := l.SaveUsage(ctx); err != nil {
		a.warnf("the latest traffic may be missing: %s", err)
	}
	out := quotas.HistoryAsBars(a.stdout, q.Span)
	if a.json {
		out = quotas.HistoryAsJSON(a.stdout)
	} else if flags.csv {
		out = quotas.HistoryAsCSV(a.stdout)
	}
	found := 0
	unknownBefore, err := l.History(ctx, q, func(periods []loader.Period) error {
		found += len(periods)
		return out.Write(periods)
	})
	if err != nil {
		return err
	}
	if found == 0 && q.Subscriber != "" && unknownBefore.IsZero() {
		if err := checkSubscriberIsKnown(ctx, l, q); err != nil {
			return err
		}
	}
	if !q.From.Before(unknownBefore) {
		unknownBefore = time.Time{}
	} else {
		a.warnf("traffic from before %s may be missing, as the store was damaged", unknownBefore.Format(time.DateTime))
	}
	if found == 0 && !a.json {
		a.notef("no such traffic is on record; `nettb set %s --history` keeps a history, and so do a quota and subscribers", q.Target)
	}
	return out.Close(unknownBefore)
}

// checkSubscriberIsKnown accepts a name that the target has now, or that has had traffic at any time.
func checkSubscriberIsKnown(ctx context.Context, l *loader.Loader, q loader.HistoryQuery) error {
	isKnown := false
	q.Span, q.From, q.To, q.Directions = loader.ByMonth, time.Time{}, time.Time{}, []policy.Direction{policy.Egress, policy.Ingress}
	_, err := l.History(ctx, q, func([]loader.Period) error {
		isKnown = true
		return nil
	})
	limits, _ := l.Status(ctx, q.Target) // History has reported all but a target that is gone
	if err == nil {
		err = l.EachSubscriber(limits, func(s *loader.Subscriber) bool { return s.Name == q.Subscriber }, func(loader.SubscriberStats) { isKnown = true })
	}
	if err != nil || isKnown {
		return err
	}
	return fmt.Errorf("%s %w of %s; `nettb subscribers list %[3]s --all` has the names", policy.Quote(q.Subscriber), loader.ErrNoSubscriber, q.Target)
}

// printForecasts follows the table of quotas.
func (a *app) printForecasts(all []loader.Usage, now time.Time) {
	for _, usage := range loader.DistinctUsage(all) {
		if forecast := quotas.Forecast(usage, now); forecast != "" {
			a.printf("%s: %s", usage.Name(), forecast)
		}
		for _, old := range usage.LeftBehind {
			name, command := old.Target+" "+old.Direction, fmt.Sprintf("nettb usage %s --%s", usage.Target, usage.Direction)
			if old.Rule != "" {
				name, command = name+" rule "+old.Rule, command+" --rule "+usage.Rule
			}
			unit := "B"
			if usage.Quota.Allowance.Amount.Unit == policy.Packets {
				unit = "p"
			}
			a.printf("%s has used %s, and has no quota now. If it was renamed to %s, carry that over:", name, quotas.Amount(usage, old.Used), usage.Name())
			fmt.Fprintf(a.stdout, "  %s --set %d%s\n", display.Clean(command), usage.Used+old.Used, unit)
		}
	}
}
