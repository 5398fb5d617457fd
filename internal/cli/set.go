package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func (a *app) setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set TARGET",
		Short: "Create or change a limit, until reboot",
		Long: `Create or change the limit on what leaves a target, or with --ingress on what arrives.

A rate alone is a complete limit, and a limit with no rate only counts. Flags that are left out keep
their value, a list replaces the old list, and the value none removes a setting.

With --rule, the rates and matchers are the rule's. Rules are tried in order, the first match wins,
and its traffic also spends the target's --rate.

` + targetHelp,
		Example: `  nettb set eth0 --rate 100mbit
  nettb set eth0 --flow-rate 20mbit --per dst
  nettb set eth0 --rule lan --dst 10.0.0.0/8,fd00::/8 --exempt
  nettb set eth0 --rule backup --proto tcp --dport 873 --rate 10mbit
  nettb set eth0 --flow-rate none
  nettb set eth0 --quota 2TB/month --over-quota 1mbit
  nettb set eth0 --rate 1mbit --for 10m
  nettb set container:web --ingress --rate 50mbit`,
		Args:              targetArgs(1),
		ValidArgsFunction: a.completeAnyTarget,
	}
	flags := addLimitFlags(cmd)
	directions := addDirectionFlags(cmd, "limit what leaves the target (the default)", "limit what arrives at the target: a download")
	var isDryRun bool
	var duration string
	var ingressRate flagValues
	cmd.Flags().Var(&ingressRate, ingressRateFlag, "`RATE` for what arrives, in the same command")
	cmd.Flags().BoolVar(&isDryRun, "dry-run", false, "print what would change, and change nothing")
	cmd.Flags().StringVar(&duration, "for", "", "put back what was there after this `TIME`, such as 10m")
	_ = cmd.RegisterFlagCompletionFunc(ingressRateFlag, cobra.FixedCompletions(policy.KeyNamed("rate").Type.Words, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("for", cobra.NoFileCompletions)
	a.addYesFlag(cmd)
	a.completeLimitFlags(cmd)
	cmd.SetHelpFunc(a.printSetHelp)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		targets, err := parseTargets(args)
		if err != nil {
			return err
		}
		request := loader.Request{Target: targets[0], Direction: directions.chosen(), Reread: cmd.Flags().Changed("subscribers")}
		request.RereadSites = cmd.Flags().Changed("sites")
		if request.Edit, err = flags.editor(request.Direction); err != nil {
			return err
		}
		if cmd.Flags().Changed("for") {
			if request.For, err = parseFor(duration); err != nil {
				return err
			}
		}
		requests, err := withIngressRate(request, flags, ingressRate)
		if err != nil {
			return err
		}
		changes, err := a.set(cmd.Context(), requests, isDryRun)
		return a.report(changes, err, reportOptions{isDryRun: isDryRun, detail: func(change loader.Change) error {
			err := a.printOutcome(change, flags.rule.texts)
			a.printTimeLeft(change.Target, change.Direction, change.Until, change.IsAsDefault)
			return err
		}})
	}
	return cmd
}

// parseFor reads Go's spellings, such as 10m and 1h30m, and those of the settings, such as 5min and 1d.
func parseFor(text string) (time.Duration, error) {
	const advice = "write a time such as 30s, 10m, 2h or 1d"
	duration, err := time.ParseDuration(text)
	if size, _ := policy.ParseSize(text); size.Unit == policy.Nanoseconds {
		duration = time.Duration(size.Amount)
	} else if err != nil {
		return 0, usagef("--for %s is not a time: %s", policy.Quote(text), advice)
	}
	if duration < time.Second {
		return 0, usagef("--for %s is too short: %s", duration, advice)
	}
	return duration, nil
}

func (a *app) set(ctx context.Context, requests []loader.Request, isDryRun bool) (changes []loader.Change, err error) {
	l := a.loader()
	if !isDryRun && requests[0].For == 0 {
		span, err := a.confirmOrLimitTime(ctx, dryRunOf(ctx, l, requests))
		if err != nil {
			return nil, err
		}
		for i := range requests {
			requests[i].For = span
		}
	}
	if !isDryRun && requests[0].For != 0 {
		done, err := serve.LookAfter(l)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	if changes, err = l.Apply(ctx, requests, loader.ApplyOptions{DryRun: isDryRun}); isDryRun || changes == nil {
		return changes, err
	}
	return changes, errors.Join(err, lookAfter(ctx, l))
}

// printOutcome shows how the target's buckets, and those of the named rules, are now enforced.
// It shows every share too, as what one gets depends on all the others.
func (a *app) printOutcome(change loader.Change, rules []string) error {
	if change.After == nil {
		return nil // the other direction's limit has gone with the quota that it followed
	}
	resolved := change.Resolved
	isParent := map[string]bool{}
	for _, rule := range resolved.Rules {
		isParent[rule.Parent] = true
	}
	resolved.Rules = slices.DeleteFunc(slices.Clone(resolved.Rules), func(rule policy.ResolvedRule) bool {
		return rule.Share.IsZero() && rule.Parent == "" && !isParent[rule.Name] && !slices.Contains(rules, rule.Name)
	})
	if len(change.After.Rules) == 0 && !resolved.Shared.IsOn() && !resolved.Flow.IsOn() && resolved.Quota.IsZero() && resolved.Subscribers.IsZero() &&
		resolved.Group.Name == "" {
		if change.After.History {
			a.printf("  It has no rate, and keeps a history: see `nettb usage %s --by day`.", change.Target)
			return nil
		}
		a.printf("  It has no rate, so it only counts traffic; add one with --rate or --flow-rate.")
		return nil
	}
	if change.Action != loader.Unchanged {
		a.printf("")
	}
	if change.Target.Kind == policy.Group {
		a.printQuotas(resolved)
		a.printf("  Give a target `--group %s` to have it spend this limit.", change.Target.Owner)
		return nil
	}
	err := a.printResolved(resolved, nil, nil)
	a.printQuotas(resolved)
	a.printFollowing(*change.After, resolved)
	a.printChoices(change.After.Mode, resolved)
	return err
}
