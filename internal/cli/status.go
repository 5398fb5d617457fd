package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/run"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

const noLimits = "no limits are set; try `nettb set eth0 --rate 100mbit`, or `nettb --help`"

var stateStyles = map[loader.State]display.Style{
	loader.Enforced: display.Green, loader.Observing: display.Yellow, loader.Counting: display.Cyan,
	loader.Pending: display.Yellow, loader.Broken: display.Red,
}

func (a *app) statusCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "status [TARGET | -f FILE]",
		Short: "Show what is set, and whether it is really enforced",
		Long: `Show each limit with the rate that passes now, and check it against the kernel. A limit is enforced,
observing, counting (it has no rate), pending (its target or a rule's cgroup does not exist yet) or broken.

The exit status is 1 if a limit is broken, if the target has none, or if the limits differ from FILE.`,
		Example: `  nettb status
  nettb status eth0 --json
  nettb status -f /etc/nettb/nettb.yaml`,
		Args:              targetArgs(0),
		ValidArgsFunction: a.completeLimited,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !cmd.Flags().Changed("file"):
				return a.status(cmd.Context(), args)
			case len(args) > 0:
				return usagef("name either a TARGET or -f FILE")
			}
			return a.drift(cmd.Context(), file)
		},
	}
	addFileFlag(cmd, &file, "compare the limits with the config `FILE`; - is standard input")
	return cmd
}

func (a *app) status(ctx context.Context, args []string) error {
	limits, err := a.limits(ctx, a.loader(), args)
	if err != nil && !errors.As(err, new(noLimitError)) {
		return err
	}
	targets, _ := parseTargets(args) // limits has read them
	limits, unread := a.withRefusals(targets, limits)
	if len(limits) > 0 || unread != nil {
		err = unread
	}
	a.noteUnattended(limits)
	var runs []run.Summary
	if len(args) == 0 {
		runs = run.Active(state.Dir(a.loader().StateDir()))
	}
	switch {
	case a.json:
		return errors.Join(err, a.printJSON(statusJSON{Targets: a.encodeStatuses(limits), Runs: encodeRuns(runs)}), brokenError(limits))
	case err == nil && len(limits)+len(runs) == 0:
		a.notef(noLimits)
	}
	return errors.Join(err, a.printStatuses(ctx, limits, runs), brokenError(limits))
}

func brokenError(limits []loader.Status) error {
	var names []string
	for _, limit := range limits {
		if limit.State == loader.Broken {
			names = append(names, limitName(limit.Target, limit.Direction))
		}
	}
	switch len(names) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("the limit on %s is broken", names[0])
	}
	return fmt.Errorf("%d limits are broken, first that on %s", len(names), names[0])
}

func (a *app) printStatuses(ctx context.Context, limits []loader.Status, runs []run.Summary) error {
	withMembers, _ := a.loader().WithMembers(ctx, slices.Clone(limits)) // one that cannot be read has no pace
	measured, sites := measurePaces(ctx, a.loader(), withMembers)
	return a.printFitted(func(page *app) error {
		page.printRuns(runs)
		return page.printMeasured(limits, withMembers, measured, sites)
	})
}

func (a *app) printMeasured(limits, withMembers []loader.Status, measured map[string]paces, sites map[string][]loader.Site) error {
	shared, isShown := sharedNotesOf(limits), map[string]bool{}
	defer a.printSharedNotes(shared)
	a.printNews(limits, measured, sites)
	for i, limit := range limits {
		if i > 0 && a.brevity == inFull {
			a.printf("")
		}
		state := string(limit.State)
		if now, isKnown := measured[limit.ID]; isKnown {
			state += ", " + describeUse(now[""], limit.ResolvedNow().Shared.Rate)
		}
		name, rest := limitName(limit.Target, limit.Direction), particulars(limit)
		if width := display.Width(a.stdout); width > 0 && len(name+": "+state+rest) > width && limit.Source.File != "" {
			rest = strings.Replace(rest, limit.Source.File, filepath.Base(limit.Source.File), 1)
		}
		if room := display.Width(a.stdout) - len(name+": "+state); a.brevity == withShortMatches && len(rest) > room {
			rest = ansi.Truncate(rest, room, "…)")
		}
		a.printHeading(name, state, stateStyles[limit.State], rest)
		if limit.Reason != "" {
			a.printf("  Reason: %s.", limit.Reason)
		}
		err := a.printMembers(limit, withMembers, measured)
		if limit.Target.Kind != policy.Group {
			err = a.printResolved(resolvedOf(limit), limit.Rules, measured[limit.ID])
		}
		if err = errors.Join(err, a.printSites(limit, sites[limit.ID], measured[limit.ID])); err != nil {
			return err
		}
		a.printLine(limit)
		a.printUsed(limit, isShown)
		a.printSubscriberCount(limit)
		a.printTimeLeft(limit.Target, limit.Direction, limit.Until, limit.IsAsDefault())
		a.printOwnNotes(limit, shared)
	}
	return nil
}

// particulars says what is unusual about a limit. One that was simply set has none.
func particulars(limit loader.Status) string {
	var parts []string
	switch {
	case limit.IsUnreadable:
	case limit.Edited:
		parts = append(parts, "from set, over "+limit.Source.String())
	case limit.Source.Origin != loader.FromSet:
		parts = append(parts, "from "+limit.Source.String())
	}
	switch {
	case !limit.FollowsDefault() || limit.Target.Interface == policy.Default:
	case limit.IsAsDefault():
		parts = append(parts, "as default")
	default:
		parts = append(parts, "in place of default")
	}
	if limit.Guarded {
		parts = append(parts, "guarded")
	}
	if limit.Limit.Overhead != "" {
		parts = append(parts, "overhead "+string(limit.Limit.Overhead))
	}
	if limit.Limit.MaxFlows != 0 {
		parts = append(parts, "up to "+display.Plural(int(limit.Limit.MaxFlows), "flow"))
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, "; ") + ")"
}
