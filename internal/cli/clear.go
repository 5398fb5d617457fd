package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

type clearFlags struct {
	*directionFlags
	rules      []string
	all, force bool
}

func (a *app) clearCommand() *cobra.Command {
	var flags clearFlags
	cmd := &cobra.Command{
		Use:   "clear {TARGET | --all}",
		Short: "Remove limits or rules",
		Long: `Remove a target's limits in both directions, or only some of its rules.
Clearing what is not there is harmless. --all also removes whatever damaged state has left behind.`,
		Example: `  nettb clear eth0
  nettb clear eth0 --ingress
  nettb clear eth0 --rule backup
  nettb clear --all`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case flags.all == (len(args) > 0):
				return usagef("name either one TARGET or --all")
			case flags.all && len(flags.rules) > 0:
				return usagef("--rule needs a TARGET, not --all")
			}
			return targetArgs(0)(cmd, args)
		},
		ValidArgsFunction: a.completeLimited,
		RunE: func(cmd *cobra.Command, args []string) error {
			changes, err := a.clear(cmd.Context(), args, flags)
			nothing := "nothing to clear"
			if targets, _ := parseTargets(args); len(changes) == 0 && len(targets) > 0 {
				nothing += suggestLimited(cmd.Context(), a.loader(), targets[0])
			}
			return a.report(changes, err, reportOptions{nothing: nothing, detail: func(change loader.Change) error {
				a.printTimeLeft(change.Target, change.Direction, change.Until, change.IsAsDefault)
				return nil
			}})
		},
	}
	flags.directionFlags = addDirectionFlags(cmd, "clear only the limit on what leaves", "clear only the limit on what arrives")
	cmd.Flags().StringArrayVar(&flags.rules, "rule", nil, "remove only the rule `NAME`")
	cmd.Flags().BoolVar(&flags.all, "all", false, "clear every target but pods")
	cmd.Flags().BoolVar(&flags.force, "force", false, "with --all, clear pods too")
	a.addYesFlag(cmd)
	_ = cmd.RegisterFlagCompletionFunc("rule", a.completeRule)
	return cmd
}

func (a *app) clear(ctx context.Context, args []string, flags clearFlags) ([]loader.Change, error) {
	targets, err := parseTargets(args)
	if err != nil {
		return nil, err
	}
	l := a.loader()
	limits, err := l.Status(ctx, targets...)
	if err != nil {
		return nil, err
	}
	limits = slices.DeleteFunc(limits, func(limit loader.Status) bool { return !flags.includes(limit.Direction) })
	if len(flags.rules) > 0 {
		requests := withoutRules(targets[0], limits, flags.rules)
		if err := a.confirm(ctx, dryRunOf(ctx, l, requests)); err != nil {
			return nil, err
		}
		return l.Apply(ctx, requests, loader.ApplyOptions{KeepEdits: true}) // a --for goes on running
	}
	if flags.all && !flags.force {
		limits = a.sparePods(limits)
	}
	changes, err := l.Clear(ctx, limits...)
	for _, limit := range limits {
		i := slices.IndexFunc(changes, func(c loader.Change) bool { return c.Target == limit.Target && c.Direction == limit.Direction })
		if i >= 0 && serve.IsServing(l, limit.Source) {
			changes[i].Warnings = append(changes[i].Warnings, returnWarning(limit))
		}
	}
	return changes, err
}

// returnWarning is for a cleared limit that a running service wants.
func returnWarning(limit loader.Status) string {
	way := "remove it from " + limit.Source.File + " and reload the service"
	switch limit.Source.Origin {
	case loader.FromLabel:
		way = "start the container without its labels"
	case loader.FromAnnotation:
		return "nettb-agent will put it back; to keep it away, remove the annotations from the pod and its namespace"
	}
	return fmt.Sprintf("`nettb serve` will put it back within %s; to keep it away, %s", serve.RestoresWithin, way)
}

func (a *app) sparePods(limits []loader.Status) []loader.Status {
	others := slices.DeleteFunc(limits, func(limit loader.Status) bool { return limit.Target.Kind == policy.Pod })
	if spared := len(limits) - len(others); spared > 0 {
		a.warnf("leaving %s on pods in place; --force clears pods too", display.Plural(spared, "limit"))
	}
	return others
}

// withoutRules asks to remove the named rules from those limits that have one.
func withoutRules(target policy.Target, limits []loader.Status, names []string) (requests []loader.Request) {
	isNamed := func(rule policy.Rule) bool { return slices.Contains(names, rule.Name) }
	edit := func(limit *policy.Limit) error {
		limit.Rules = slices.DeleteFunc(limit.Rules, isNamed)
		for _, rule := range limit.Rules {
			if slices.Contains(names, rule.Parent) && rule.Parent != "" {
				return &policy.InvalidError{Rule: rule.Parent, Err: fmt.Errorf("is the parent of %s: clear that rule too, or give it `--parent none`", rule.Name)}
			}
		}
		return nil
	}
	for _, limit := range limits {
		if slices.ContainsFunc(limit.Limit.Rules, isNamed) {
			request := loader.Request{Target: limit.Target, Direction: limit.Direction, Edit: edit, Optional: limit.Optional}
			if target.IsPattern() {
				request.NamedBy = target
			}
			requests = append(requests, request)
		}
	}
	return requests
}
