package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
)

// drift shows the limits that a file names or once named, and what applying it would change.
func (a *app) drift(ctx context.Context, name string) error {
	file, err := a.loadConfig(ctx, name)
	if err != nil {
		return err
	}
	for i := range file.Entries {
		file.Entries[i].Optional = true // an absent target is one more difference
	}
	l := a.loader()
	changes, err := applyFile(ctx, l, file, applyFlags{dryRun: true, prune: true})
	if err != nil {
		return err
	}
	limits, err := l.Status(ctx)
	if err != nil {
		return err
	}
	limits = slices.DeleteFunc(limits, func(limit loader.Status) bool {
		return !slices.ContainsFunc(changes, func(change loader.Change) bool {
			return change.Target == limit.Target && change.Direction == limit.Direction
		})
	})
	drift := encodeChanges(changes)
	if a.json {
		err = a.printJSON(statusJSON{Targets: a.encodeStatuses(limits), Drift: drift})
	} else {
		err = a.printDrift(ctx, limits, changes, file.Name)
	}
	if len(drift) > 0 {
		return errors.Join(err, fmt.Errorf("`nettb apply --prune -f %s` would change %s", file.Name, display.Plural(len(drift), "limit")))
	}
	return errors.Join(err, brokenError(limits))
}

func (a *app) printDrift(ctx context.Context, limits []loader.Status, changes []loader.Change, name string) error {
	if err := a.printStatuses(ctx, limits, nil); err != nil {
		return err
	}
	if len(limits) > 0 {
		a.printf("")
	}
	return a.printChanges(changes, reportOptions{isDryRun: true, nothing: "the limits match " + name})
}
