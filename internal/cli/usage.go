package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/quotas"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

type usageFlags struct {
	*directionFlags
	historyFlags
	rule, subscriber string
	csv              bool
	// reading is nil without --set.
	reading *policy.Size
}

type usageJSON struct {
	Usage []quotas.Row `json:"usage"`
}

func (a *app) usageCommand() *cobra.Command {
	var flags usageFlags
	var reading, zone string
	cmd := &cobra.Command{
		Use:   "usage [TARGET]",
		Short: "Show what each quota has used, or the traffic over time",
		Long: `Show what each quota has used, what is left and when it resets. Usage outlasts a reboot.

--set enters a reading, such as your provider's, for the target's quota or with --rule or
--subscriber for theirs. The window keeps its end.

--by shows a target's history, which a quota, subscribers or set --history keep: hours for 14 days,
days for 400, and months for good. A month has the 95th percentile of its 5-minute averages.`,
		Example: `  nettb usage
  nettb usage eth0 --set 120GB
  nettb usage eth0 --rule backup --set 0
  nettb usage --csv
  nettb usage eth0 --by day --from this-month
  nettb usage lan0 --by month --subscribers --from last-month --to last-month --csv`,
		Args:              targetArgs(0),
		ValidArgsFunction: a.completeLimited,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("set") {
				amount, err := policy.ParseAmount(reading)
				if err != nil {
					return usagef("--set %w", err)
				}
				flags.reading = &amount
			}
			for _, name := range []string{"rule", "subscriber"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usagef("--%s is empty: name one, or leave the flag out", name)
				}
			}
			switch {
			case flags.csv && a.json:
				return usagef("--csv and --json are two formats: give one of them")
			case flags.reading != nil && len(args) == 0:
				return usagef("--set needs a TARGET, such as eth0")
			case cmd.Flags().Changed("time-zone") && (len(args) > 0 || flags.historyFlags != historyFlags{}):
				return usagef("--time-zone holds for all limits: give it alone")
			case cmd.Flags().Changed("time-zone"):
				if err := a.loader().SetTimeZone(cmd.Context(), zone); err != nil {
					return err
				}
			case flags.historyFlags != historyFlags{}:
				return a.history(cmd.Context(), args, flags)
			}
			return a.usage(cmd.Context(), args, flags)
		},
	}
	flags.directionFlags = addDirectionFlags(cmd, "only the quotas on what leaves", "only the quotas on what arrives")
	cmd.Flags().StringVar(&flags.rule, "rule", "", "only the rule `NAME`")
	cmd.Flags().StringVar(&flags.subscriber, "subscriber", "", "only the subscriber `NAME`")
	cmd.Flags().StringVar(&reading, "set", "", "enter the `AMOUNT` that is used, such as 120GB, or 0 to reset")
	cmd.Flags().StringVar(&zone, "time-zone", "", "let days begin in the `ZONE` from now on, such as UTC, or in the default: machine")
	flags.add(cmd)
	cmd.Flags().BoolVar(&flags.csv, "csv", false, "print CSV")
	_ = cmd.RegisterFlagCompletionFunc("rule", a.completeRule)
	_ = cmd.RegisterFlagCompletionFunc("subscriber", a.completeSubscriber)
	_ = cmd.RegisterFlagCompletionFunc("set", cobra.NoFileCompletions)
	_ = cmd.RegisterFlagCompletionFunc("time-zone", cobra.NoFileCompletions)
	return cmd
}

func (a *app) usage(ctx context.Context, args []string, flags usageFlags) error {
	l := a.loader()
	limits, err := a.limits(ctx, l, args)
	if err != nil {
		return err
	}
	all, err := flags.read(l, limits)
	if err == nil && len(all) == 0 && (len(args) > 0 || flags.rule != "" || flags.subscriber != "") {
		err = errors.New("there is no such quota; `nettb usage` lists those that are set")
		hasSubscribers := slices.ContainsFunc(limits, func(limit loader.Status) bool { return !limit.Resolved.Subscribers.IsZero() })
		if hasSubscribers && len(args) > 0 && flags.rule == "" && flags.reading == nil {
			err = fmt.Errorf("there is no such quota; `nettb usage %s --by day --subscribers` shows the subscribers' traffic", args[0])
		}
	}
	if err != nil {
		return err
	}
	if flags.reading != nil {
		if err := enterReading(ctx, l, all, *flags.reading); err != nil {
			return err
		}
		if all, err = flags.read(l, limits); err != nil {
			return err
		}
	}
	for _, limit := range limits {
		if limit.State == loader.Broken && (limit.Resolved.HasQuota() || !limit.Resolved.Subscribers.IsZero() || limit.IsUnreadable) {
			a.warnf("%s is broken: %s", limitName(limit.Target, limit.Direction), limit.Reason)
		}
	}
	if err := l.Foresee(all, time.Now()); err != nil {
		a.warnf("what was saved cannot be read: %s", err)
	}
	return a.printUsage(all, flags.csv)
}

func (f usageFlags) read(l *loader.Loader, limits []loader.Status) ([]loader.Usage, error) {
	all, err := l.Usage(limits...)
	// A reading is a subscriber's only if that is named.
	if err == nil && (f.reading == nil || f.subscriber != "") {
		own := len(all)
		isWanted := func(s *loader.Subscriber) bool {
			return !s.Quota.IsZero() && f.rule == "" && (f.subscriber == "" || s.Name == f.subscriber)
		}
		err = l.EachSubscriber(limits, isWanted, func(s loader.SubscriberStats) { all = append(all, *s.Usage) })
		slices.SortStableFunc(all[own:], func(a, b loader.Usage) int { return strings.Compare(a.Subscriber, b.Subscriber) })
	}
	return slices.DeleteFunc(all, func(usage loader.Usage) bool {
		return !f.includes(usage.Direction) || f.rule != "" && usage.Rule != f.rule || f.subscriber != "" && usage.Subscriber != f.subscriber
	}), err
}

// enterReading gives each target's one quota a reading. Where it has several, its own go before its rules'.
func enterReading(ctx context.Context, l *loader.Loader, all []loader.Usage, reading policy.Size) error {
	chosen := slices.DeleteFunc(loader.DistinctUsage(all), func(usage loader.Usage) bool {
		return usage.Rule != "" && slices.ContainsFunc(all, func(own loader.Usage) bool { return own.Target == usage.Target && own.Rule == "" })
	})
	for i, usage := range chosen {
		if i > 0 && chosen[i-1].Target == usage.Target {
			return usagef("--set could mean %s or %s: choose with --egress, --ingress or --rule NAME", chosen[i-1].Name(), usage.Name())
		}
		if reading.Amount != 0 && reading.Unit != usage.Quota.Allowance.Amount.Unit {
			return usagef("--set %s and quota %s count different things: write both in bytes or both in packets", reading, usage.Quota.Allowance)
		}
	}
	for _, usage := range chosen {
		if err := l.SetUsage(ctx, usage, reading.Amount); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printUsage(all []loader.Usage, asCSV bool) error {
	switch {
	case a.json:
		return a.printJSON(usageJSON{quotas.Rows(all)})
	case asCSV:
		return quotas.WriteCSV(a.stdout, all)
	case len(all) == 0:
		a.notef("no quotas are set; try `nettb set eth0 --quota 500GB/month`")
		return nil
	}
	defer a.printForecasts(all, time.Now())
	return quotas.Table(all, time.Now()).Write(a.stdout)
}
