package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// subscriberFlags has one flag for each of the file's columns but the name, in the order in which to apply them.
var subscriberFlags = []struct{ column, usage string }{
	{"addresses", "`LIST` of addresses, prefixes, ranges and MAC addresses, such as 100.64.0.12,fd00:12::/56"},
	{"down", "`RATE` towards the subscriber"},
	{"up", "`RATE` from the subscriber"},
	{"min-down", "`RATE` towards it that it is sure to get in a full site"},
	{"min-up", "`RATE` from it that it is sure to get in a full site"},
	{"site", "`NAME` of its site"},
	{"quota", "`AMOUNT` for a period, in both directions together, such as 1TB/month"},
	{"over-quota", "what happens `BEYOND` the quota: block (default), count, or a rate to slow down to"},
	{"reset-day", "`DAY` on which its month starts"},
	{"burst", "`SIZE` that may pass at its peak, before down or up holds, such as 50MB"},
	{"peak", "`RATE` at which its burst may pass"},
	{"suspended", "let only exempt traffic pass; --suspended=false ends that"},
	{"label", "`TEXT` to show beside its name"},
}

func (a *app) subscribersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "subscribers",
		Short: "List the subscribers of a target, or change one",
		Long: `A limit with --subscribers FILE gives each customer or peer in a CSV file a plan of their own:

  name,addresses,down,up
  flat-12,"100.64.0.12, fd00:12::/56",100mbit,20mbit

LibreQoS's ShapedDevices.csv is read as it is. A change by hand outlasts a reboot, and holds until
that subscriber's row in the file changes.`,
		Example: `  nettb set lan0 --subscribers plans.csv
  nettb set lan0 --subscribers plans.csv --ingress
  nettb subscribers list lan0`,
		Args: suggestCommand,
		RunE: func(*cobra.Command, []string) error {
			return usagef("say what to do: nettb subscribers list, show, set, remove or revert")
		},
	}
	cmd.AddCommand(a.listSubscribersCommand(), a.showSubscriberCommand(), a.setSubscriberCommand(), a.removeSubscriberCommand(), a.revertSubscriberCommand())
	return cmd
}

func (a *app) setSubscriberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set TARGET NAME",
		Short: "Add or change a subscriber",
		Long: `Add or change one subscriber, in both directions. The flags are the file's columns. Those that are left
out keep their value, and none removes one. A new subscriber needs --addresses.

The change outlasts a reload and a reboot. It ends when the subscriber's row in the file changes.`,
		Example: `  nettb subscribers set lan0 flat-12 --addresses 100.64.0.12,fd00:12::/56 --down 100mbit --up 20mbit
  nettb subscribers set lan0 flat-12 --down 300mbit --for 2h
  nettb subscribers set lan0 flat-12 --suspended`,
		Args:              subscriberArgs,
		ValidArgsFunction: a.completeSubscriber,
	}
	values := map[string]*flagValues{}
	cmd.Flags().SortFlags = false
	for _, flag := range subscriberFlags {
		values[flag.column] = &flagValues{isBool: flag.column == "suspended"}
		cmd.Flags().Var(values[flag.column], flag.column, flag.usage)
		_ = cmd.RegisterFlagCompletionFunc(flag.column, cobra.NoFileCompletions) // the flag is there
	}
	cmd.Flags().Lookup("suspended").NoOptDefVal = "true"
	var duration string
	cmd.Flags().StringVar(&duration, "for", "", "put back what was there after this `TIME`, such as 2h")
	_ = cmd.RegisterFlagCompletionFunc("for", cobra.NoFileCompletions)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request := loader.SubscriberRequest{Edit: func(s *loader.Subscriber) error { return editSubscriber(s, values) }}
		err := request.Edit(new(loader.Subscriber))
		if err == nil && cmd.Flags().Changed("for") {
			request.For, err = parseFor(duration)
		}
		if err != nil {
			return err
		}
		return a.changeSubscriber(cmd.Context(), args, request)
	}
	return cmd
}

func (a *app) changeSubscriber(ctx context.Context, args []string, request loader.SubscriberRequest) error {
	targets, err := parseTargets(args[:1])
	if err != nil {
		return err
	}
	l := a.loader()
	if request.Target, request.Name = targets[0], args[1]; request.For != 0 {
		done, err := serve.LookAfter(l)
		if err != nil {
			return err
		}
		defer done()
	}
	outcome, err := l.ChangeSubscriber(ctx, request)
	switch {
	case errors.Is(err, loader.ErrNoSubscriber):
		return fmt.Errorf("%w of %s; `nettb subscribers list %[2]s` lists them", err, request.Target)
	case err != nil:
		return fmt.Errorf("subscriber %s: %w", policy.Quote(request.Name), err)
	}
	return a.reportSubscriber(request.Target, request.Name, outcome)
}

func editSubscriber(s *loader.Subscriber, values map[string]*flagValues) error {
	for _, flag := range subscriberFlags {
		texts := values[flag.column].texts
		switch {
		case texts == nil:
			continue
		case len(texts) > 1 && flag.column != "addresses":
			return usagef("--%s is given twice: keep one", flag.column)
		case slices.ContainsFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" }):
			// In a hook, that is a variable which was not set.
			return usagef("--%s is empty: write a value, or none to remove it", flag.column)
		}
		if err := s.Set(flag.column, strings.Join(texts, ",")); err != nil {
			return usagef("--%s %w", flag.column, err)
		}
	}
	return nil
}

func (a *app) removeSubscriberCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove TARGET NAME",
		Short: "Remove a subscriber",
		Long: `Remove one subscriber, in both directions. Its addresses then get the limit's --flow-rate, like any
others. The name keeps its counters and what its quota has used.`,
		Example:           `  nettb subscribers remove lan0 flat-12`,
		Args:              subscriberArgs,
		ValidArgsFunction: a.completeSubscriber,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeSubscriber(cmd.Context(), args, loader.SubscriberRequest{})
		},
	}
}

func (a *app) revertSubscriberCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revert TARGET NAME",
		Short: "Drop the changes by hand to a subscriber",
		Long: `Give one subscriber the plan that its file had when that was last applied. One that the file does not
have is removed.`,
		Example:           `  nettb subscribers revert lan0 flat-12`,
		Args:              subscriberArgs,
		ValidArgsFunction: a.completeSubscriber,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.changeSubscriber(cmd.Context(), args, loader.SubscriberRequest{Reverts: true})
		},
	}
}

func subscriberArgs(_ *cobra.Command, args []string) error {
	switch {
	case len(args) < 2:
		return usagef("name a TARGET and a subscriber, as in lan0 flat-12")
	case len(args) > 2:
		return usagef("%s is one argument too many: put a name or a list that has spaces in quotes", policy.Quote(args[2]))
	}
	return nil
}

func (a *app) reportSubscriber(target policy.Target, name string, changes loader.SubscriberOutcome) error {
	for _, warning := range changes.Warnings {
		a.warnf("%s", warning)
	}
	if !changes.WasUntil.IsZero() {
		a.warnf("subscriber %s was on trial for another %s, and now stays as it is", policy.Quote(name), timeLeft(changes.WasUntil))
	}
	action := loader.Unchanged
	switch {
	case changes.Added > 0:
		action = loader.Created
	case changes.Changed > 0:
		action = loader.Updated
	case changes.Removed > 0:
		action = loader.Removed
	}
	if a.json {
		return a.printJSON(struct {
			Changed bool          `json:"changed"`
			Target  policy.Target `json:"target"`
			Name    string        `json:"name"`
			Action  loader.Action `json:"action"`
			Until   int64         `json:"until_unix_ms,omitzero"`
		}{action != loader.Unchanged, target, name, action, unixMilli(changes.Until)})
	}
	a.printHeading(target.String()+" subscriber "+name, outcomes[action], display.Plain, "")
	if !changes.Until.IsZero() {
		a.printf("  It is undone in %s; a `nettb subscribers set` of it with no --for makes it stay.", timeLeft(changes.Until))
	}
	return nil
}

// completeSubscriber offers a target, and then the names of its subscribers.
func (a *app) completeSubscriber(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return a.completeLimited(cmd, args, typed)
	}
	var names []string
	limits, _ := a.limits(cmd.Context(), a.loader(), args)
	isWanted := func(s *loader.Subscriber) bool { return s.HasAddress() && strings.HasPrefix(s.Name, typed) }
	_ = a.loader().EachSubscriber(onceForEachSide(limits), isWanted, func(s loader.SubscriberStats) { names = append(names, s.Name) })
	return offer(names)
}
