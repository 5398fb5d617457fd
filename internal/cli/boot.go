package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// These commands are for packaging/nettb-network.service.

// earlyCommand sets a file's limits while the data folder is not mounted yet. It leaves out all that
// counts usage, which would start from zero and later replace the saved counts. The service adds that.
func (a *app) earlyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "set-early FILE", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(args[0], nil)
			if err != nil {
				return usageError{err}
			}
			var requests []loader.Request
			for _, entry := range file.Entries {
				requests = append(requests, loader.Request{
					Target: entry.Target, Direction: entry.Direction, Optional: true, Source: loader.Source{Origin: loader.FromFile, File: file.Path},
					Edit: func(limit *policy.Limit) error {
						if limit.Equal(policy.Limit{}) { // or else the service has got there first
							*limit = withoutUsage(entry.Limit)
						}
						return nil
					},
				})
			}
			changes, err := a.loader().Apply(cmd.Context(), requests, loader.ApplyOptions{KeepEdits: true, KeepGoing: true})
			for _, change := range changes {
				if change.Err != nil {
					a.warnf("%s is left to the service: %s", limitName(change.Target, change.Direction), change.Err)
				}
			}
			return err
		},
	}
}

func withoutUsage(limit policy.Limit) policy.Limit {
	limit = limit.Clone()
	limit.Quota, limit.Subscribers, limit.History = policy.Quota{}, policy.Subscribers{}, false
	// A rule by site needs the subscribers, and those below it need their parent.
	nesting, needsSites := limit.Nesting(), map[string]bool{}
	for i, rule := range limit.Rules {
		needsSites[rule.Name] = len(rule.Site) > 0
		for above := range nesting.Above(i) {
			needsSites[rule.Name] = needsSites[rule.Name] || len(limit.Rules[above].Site) > 0
		}
	}
	limit.Rules = slices.DeleteFunc(limit.Rules, func(rule policy.Rule) bool { return needsSites[rule.Name] })
	for i := range limit.Rules {
		limit.Rules[i].Quota = policy.Quota{}
	}
	return limit
}

// saveUsageCommand is also what a program without the database calls, such as the CNI plugin.
func (a *app) saveUsageCommand() *cobra.Command {
	var looksAfter bool
	cmd := &cobra.Command{
		Use: "save-usage", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := a.loader().SaveUsage(cmd.Context())
			if looksAfter {
				err = errors.Join(err, lookAfter(cmd.Context(), a.loader()))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&looksAfter, "look-after", false, "go on saving in the background, unless a service does")
	return cmd
}
