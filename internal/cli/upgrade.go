package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
)

func (a *app) upgradeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "upgrade",
		Short: "Swap the running kernel program for this binary's",
		Long: `Swap each limit's kernel program for the one in this binary, in one step. No packet passes unlimited,
and buckets, counters and flows carry on. A limit that cannot be upgraded is named, and blocks no other.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			changes, err := a.upgrade(cmd.Context())
			return a.report(changes, err, reportOptions{nothing: "nothing to upgrade"})
		},
	}
}

// upgrade also replaces the background service, which runs the build that started it.
func (a *app) upgrade(ctx context.Context) ([]loader.Change, error) {
	l := a.loader()
	changes, err := l.Upgrade(ctx)
	if changes == nil {
		return nil, err
	}
	return changes, errors.Join(err, serve.EndBackground(ctx, l), lookAfter(ctx, l))
}
