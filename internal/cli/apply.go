package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/loader"
)

type applyFlags struct {
	file                 string
	dryRun, check, prune bool
}

func (a *app) applyCommand() *cobra.Command {
	flags := applyFlags{file: serviceConfig}
	cmd := &cobra.Command{
		Use:   "apply [-f FILE]",
		Short: "Make the limits match a config file",
		Long: `Check a config file, in YAML or JSON, and all its targets. Then switch each limit in one step, and
print what differs. An entry replaces the whole limit; its keys are the flags of nettb set.

  version: 1
  limits:
    - target: eth0
      rate: 100mbit
      rules:
        - {name: lan, dst: 10.0.0.0/8, exempt: true}`,
		Example: `  nettb apply --dry-run
  nettb apply --prune
  nettb apply -f new.yaml --check`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || flags.file == "" {
				return usagef("name the config file with -f FILE")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), flags) },
	}
	addFileFlag(cmd, &flags.file, "read the config `FILE`; - is standard input")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "print what would change, and change nothing")
	cmd.Flags().BoolVar(&flags.check, "check", false, "check only the file, which needs no privileges")
	cmd.Flags().BoolVar(&flags.prune, "prune", false, "remove the limits that came from this file and are no longer in it")
	a.addYesFlag(cmd)
	return cmd
}

func (a *app) apply(ctx context.Context, flags applyFlags) error {
	file, err := a.loadConfig(ctx, flags.file)
	if err != nil {
		return err
	}
	if flags.check {
		checked := checkedEntries(file)
		if err := checkSubscriberFiles(file, checked); err != nil {
			return err
		}
		return a.report(checked, nil, reportOptions{
			nothing: fmt.Sprintf("%s is valid, with %s", file.Name, display.Plural(len(file.Entries), "limit")),
		})
	}
	if !flags.dryRun {
		dryRun := func() ([]loader.Change, error) {
			return applyFile(ctx, a.loader(), file, applyFlags{dryRun: true, prune: flags.prune})
		}
		if err := a.confirm(ctx, dryRun); err != nil {
			return err
		}
	}
	changes, err := applyFile(ctx, a.loader(), file, flags)
	if !flags.dryRun && changes != nil {
		err = errors.Join(err, lookAfter(ctx, a.loader()))
	}
	explain := func(change loader.Change) error {
		if change.After != nil && !change.Pending {
			a.printChoices(change.After.Mode, change.Resolved)
		}
		return nil
	}
	return a.report(changes, err, reportOptions{isDryRun: flags.dryRun, nothing: "nothing to change", detail: explain})
}

// checkedEntries changes nothing, and carries the warnings that need no kernel.
func checkedEntries(file *config.File) (changes []loader.Change) {
	for _, entry := range file.Entries {
		changes = append(changes, loader.Change{
			Target: entry.Target, Direction: entry.Direction, Action: loader.Unchanged, Warnings: entry.Limit.Hidden(),
		})
	}
	return changes
}

// applyFile puts the file and line in front of an error about one entry.
func applyFile(ctx context.Context, l *loader.Loader, file *config.File, flags applyFlags) ([]loader.Change, error) {
	source := loader.Source{Origin: loader.FromFile, File: file.Path}
	var requests []loader.Request
	for _, entry := range file.Entries {
		requests = append(requests, loader.Request{
			Target: entry.Target, Direction: entry.Direction, Edit: loader.Replace(entry.Limit), Source: source, Optional: entry.Optional,
		})
	}
	options := loader.ApplyOptions{DryRun: flags.dryRun}
	if file.Path != "-" {
		options.File = &loader.ConfigFile{Path: file.Path, Text: file.Text}
	}
	if flags.prune {
		options.Prune = &source
	}
	changes, err := l.Apply(ctx, requests, options)
	if refused, ok := errors.AsType[*loader.RequestError](err); ok {
		err = fmt.Errorf("%s:%d: %w", file.Name, file.Entries[refused.Index].Line, err)
		if errors.Is(err, loader.ErrAbsent) || errors.Is(err, loader.ErrStopped) {
			err = fmt.Errorf("%w; if it may be absent, add `optional: true`", err)
		}
	}
	return changes, err
}
