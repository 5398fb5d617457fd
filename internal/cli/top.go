package cli

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/display"
	"github.com/nettb/nettb/internal/flows"
	"github.com/nettb/nettb/internal/top"
)

const flowsInSnapshot = 20

func (a *app) topCommand() *cobra.Command {
	choice, count := flowChoice{order: flows.ByRate, interval: time.Second}, 0
	cmd := &cobra.Command{
		Use:   "top [TARGET]",
		Short: "Watch limits and their flows live",
		Long: `Watch each target's and rule's rate against its limit, and below them the flows. Press ? for the keys.
Without a terminal, or with --count or --json, print a snapshot at the end of each interval.`,
		Example: `  nettb top
  nettb top eth0 --by process
  nettb top --json --interval 10s --count 6`,
		Args:              targetArgs(0),
		ValidArgsFunction: a.completeLimited,
		RunE: func(cmd *cobra.Command, args []string) error {
			if count < 0 {
				return usagef("--count %d is negative: write a number of snapshots, or 0 for no end", count)
			}
			options := choice.topOptions()
			options.Loader, options.Color = a.loader(), display.ColorFor(a.stdout)
			if _, err := a.chosenLimits(cmd.Context(), options.Loader, args, choice); err != nil {
				return err
			}
			options.Targets, _ = parseTargets(args) // chosenLimits has read them
			if display.IsTerminal(a.stdout) && os.Getenv("TERM") != "dumb" && !a.json && !cmd.Flags().Changed("count") {
				return top.Show(cmd.Context(), a.stdout, options)
			}
			if !a.json && !cmd.Flags().Changed("limit") {
				options.Flows = flowsInSnapshot
			}
			return top.Print(cmd.Context(), a.stdout, options, count, a.json)
		},
	}
	choice.register(cmd, "show only the first `N` flows; 0 is all (default all, or 20 in a plain snapshot)", "measure rates over this `TIME`")
	cmd.Flags().IntVar(&count, "count", 0, "print `N` snapshots and stop")
	return cmd
}

func (c flowChoice) topOptions() top.Options {
	if c.order == flows.ByDrops {
		c.order = flows.ByDropRate
	}
	return top.Options{Interval: c.interval, Filter: c.filter, Grouping: c.grouping, Order: c.order, Flows: c.count}
}
