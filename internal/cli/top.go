package cli

import (
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/flows"
	"github.com/nettb/nettb/internal/cli/top"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

const flowsInSnapshot = 20

func (a *app) topCommand() *cobra.Command {
	choice, count := flowChoice{order: flows.ByRate, interval: time.Second}, 0
	cmd := &cobra.Command{
		Use:   "top [TARGET]",
		Short: "Watch traffic, limits and flows live",
		Long: `Watch each target's and rule's rate against its limit, and below them the flows. Press l to limit the
selected one for a while, u to undo that, and ? for the other keys.
A TARGET needs no limit: it is watched in both directions. With none, the live view has every
limit, and the interfaces of the default routes.
Without a terminal, or with --count or --json, print a snapshot at the end of each interval.`,
		Example: `  nettb top
  nettb top eth0
  nettb top --by process
  nettb top --json --interval 10s --count 6`,
		Args:              targetArgs(0),
		ValidArgsFunction: a.completeAnyTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			if count < 0 {
				return usagef("--count %d is negative: write a number of snapshots, or 0 for no end", count)
			}
			return a.top(cmd, args, choice, count)
		},
	}
	choice.register(cmd, "show only the first `N` flows; 0 is all (default all, or 20 in a plain snapshot)", "measure rates over this `TIME`")
	cmd.Flags().IntVar(&count, "count", 0, "print `N` snapshots and stop")
	return cmd
}

func (a *app) top(cmd *cobra.Command, args []string, choice flowChoice, count int) (err error) {
	// A closed terminal or pipe must not end the process before it has stopped counting.
	ctx, cancel := signal.NotifyContext(cmd.Context(), syscall.SIGHUP, syscall.SIGPIPE)
	defer cancel()
	options := choice.topOptions()
	options.Loader, options.Color = a.loader(), display.ColorFor(a.stdout)
	options.Shell = ownShell{a.stateDir, a.dataDir}
	if options.Targets, err = parseTargets(args); err != nil {
		return err
	}
	limits, err := chosenLimits(ctx, options.Loader, options.Targets, choice)
	if err != nil {
		return err
	}
	watched := options.Targets
	isLive := display.IsTerminal(a.stdout) && os.Getenv("TERM") != "dumb" && !a.json && !cmd.Flags().Changed("count")
	if options.Uplinks, err = uplinks(); err != nil {
		return err
	} else if len(watched) == 0 && isLive {
		for _, name := range slices.Sorted(maps.Keys(options.Uplinks)) {
			watched = append(watched, policy.Target{Interface: name})
		}
	}
	// A caller who may only read still sees the limits that there are.
	if counting, stop, failure := flows.Count(ctx, options.Loader, watched, limits); failure == nil {
		options.Loader = counting
		defer func() { err = errors.Join(err, stop()) }()
	} else if len(limits) == 0 {
		return failure
	}
	if isLive {
		return top.Show(ctx, a.stdout, options)
	}
	if !a.json && !cmd.Flags().Changed("limit") {
		options.Flows = flowsInSnapshot
	}
	if err := top.Print(ctx, a.stdout, options, count, a.json); !errors.Is(err, syscall.EPIPE) {
		return err
	}
	return nil
}

func uplinks() (map[string]bool, error) {
	links, err := netdev.DefaultInterfaces()
	names := map[string]bool{}
	for _, link := range links {
		names[link.Name] = true
	}
	return names, err
}

func (c flowChoice) topOptions() top.Options {
	if c.order == flows.ByDrops {
		c.order = flows.ByDropRate
	}
	return top.Options{Interval: c.interval, Filter: c.filter, Grouping: c.grouping, Order: c.order, Flows: c.count}
}
