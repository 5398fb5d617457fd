package cli

import "github.com/spf13/cobra"

func (a *app) upgradeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "upgrade",
		Short: "Swap the running kernel program for this binary's",
		Long: `Swap each limit's kernel program for the one in this binary, in one step. No packet passes unlimited,
and buckets, counters and flows carry on. A limit that cannot be upgraded is named, and blocks no other.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			changes, err := a.loader().Upgrade(cmd.Context())
			return a.report(changes, err, reportOptions{nothing: "nothing to upgrade"})
		},
	}
}
