package cli

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/loader"
)

const flowsOnTerminal = 50

type flowsOptions struct {
	flowChoice
	all bool
}

func (a *app) flowsCommand() *cobra.Command {
	var options flowsOptions
	cmd := &cobra.Command{
		Use:   "flows [TARGET]",
		Short: "List flows, with their rates and the bucket that holds them back",
		Long: `List the flows that were seen in the last minute: what each has passed, had delayed and lost,
its current rate, the bucket that holds it back and, for a local socket, its process.
A TARGET that has no limit is watched for a second, in both directions.`,
		Example: `  nettb flows eth0
  nettb flows --throttled
  nettb flows --proto tcp --port 443 --sort rate --limit 10
  nettb flows container:web --by process`,
		Args:              targetArgs(0),
		ValidArgsFunction: a.completeAnyTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("limit") && !a.json && display.IsTerminal(a.stdout) {
				options.count = flowsOnTerminal
			}
			options.isGlance = !cmd.Flags().Changed("interval")
			return a.listFlows(cmd.Context(), args, options)
		},
	}
	options.flowChoice = flowChoice{order: flows.ByBytes}
	options.register(cmd, "list only the first `N`; 0 is all (default all, or 50 on a terminal)",
		"measure rates over this `TIME` (default: as the flows need, up to 1s)")
	cmd.Flags().BoolVar(&options.all, "all", false, "include the flows that have been idle for over a minute")
	return cmd
}

func (a *app) listFlows(ctx context.Context, args []string, options flowsOptions) (err error) {
	// Nearly all that is allocated stays in use to the end, so collecting early would only take time.
	const growthPercent = 2000
	defer debug.SetGCPercent(debug.SetGCPercent(growthPercent))
	sampler := flows.Sampler{Loader: a.loader()}
	if !options.all {
		sampler.SeenWithin, sampler.HeldWithin = time.Minute, time.Minute
	}
	targets, err := parseTargets(args)
	if err != nil {
		return err
	}
	limits, err := chosenLimits(ctx, sampler.Loader, targets, options.flowChoice)
	if err == nil {
		limits, err = sampler.Loader.WithMembers(ctx, limits)
	}
	if err != nil {
		return err
	}
	if len(limits) == 0 && len(targets) > 0 {
		var stop func() error
		if sampler.Loader, stop, err = flows.Count(ctx, sampler.Loader, targets, nil); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stop()) }()
		if limits, err = sampler.Loader.Status(ctx, targets...); err != nil {
			return err
		}
		options.interval, options.isGlance = cmp.Or(options.interval, time.Second), false
	}
	var rows []flows.Row
	if options.isGlance {
		rows, err = sampler.Glance(ctx, limits)
	} else {
		rows, err = sampler.Measure(ctx, limits, options.interval)
	}
	if err != nil {
		return err
	}
	a.warnOfLimits(limits)
	rows = flows.Keep(rows, options.filter.Matches)
	isHandedBack := slices.ContainsFunc(rows, func(row flows.Row) bool { return row.IsHandedBack() })
	rows = options.grouping.Group(rows)
	first := options.order.First(rows, options.count)
	for _, limit := range limits {
		err = errors.Join(err, sampler.Failures[limit.ID])
	}
	if a.json {
		return errors.Join(err, flows.WriteJSON(a.stdout, first))
	}
	err = errors.Join(err, options.order.WriteTable(a.stdout, first))
	if isHandedBack {
		a.notef(flows.HandedBackNote)
	}
	switch {
	case len(limits) == 0:
		a.notef("No limits are set. Name an interface to see its flows: `nettb flows eth0`.")
	case len(rows) == 0 && options.all:
		a.notef("No flow matches.")
	case len(rows) == 0:
		a.notef("No matching flow was seen in the last minute; --all includes older ones.")
	case len(first) < len(rows):
		a.notef("%s more; --limit 0 lists all.", display.Number(uint64(len(rows)-len(first))))
	}
	return err
}

// warnOfLimits names the limits whose flows' figures do not mean what they seem to.
func (a *app) warnOfLimits(limits []loader.Status) {
	for _, limit := range limits {
		name := limitName(limit.Target, limit.Direction)
		if limit.State == loader.Broken {
			a.warnf("%s is broken: %s", name, limit.Reason)
		} else if limit.Resolved.Observe && !a.json {
			a.notef("%s only observes: what is listed as delayed or dropped went through at once.", name)
		}
	}
}
