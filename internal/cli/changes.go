package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// mostLines is how many differences, and how many warnings, are printed for one limit.
const mostLines = 20

type changesJSON struct {
	Changed bool         `json:"changed"`
	DryRun  bool         `json:"dry_run,omitzero"`
	Changes []changeJSON `json:"changes"`
}

type changeJSON struct {
	Target      policy.Target    `json:"target"`
	Direction   policy.Direction `json:"direction"`
	Action      loader.Action    `json:"action"`
	Pending     bool             `json:"pending,omitzero"`
	Until       int64            `json:"until_unix_ms,omitzero"`
	Differences []difference     `json:"differences"`
}

// encodeChanges leaves out the limits that stay as they are.
func encodeChanges(changes []loader.Change) []changeJSON {
	encoded := []changeJSON{}
	for _, change := range changes {
		if change.Action != loader.Unchanged {
			differences := append([]difference{}, differencesOf(change)...)
			encoded = append(encoded, changeJSON{change.Target, change.Direction, change.Action, change.Pending, unixMilli(change.Until), differences})
		}
	}
	return encoded
}

// unixMilli is 0 for no time.
func unixMilli(at time.Time) int64 {
	if at.IsZero() {
		return 0
	}
	return at.UnixMilli()
}

func differencesOf(change loader.Change) []difference {
	found := compareLimits(change.Before, change.After)
	if change.Subscribers != (loader.SubscriberChanges{}) {
		found = append(found, rowsDifference("subscriber-rows", change.Subscribers))
	}
	if change.Sites != (loader.SubscriberChanges{}) {
		found = append(found, rowsDifference("site-rows", change.Sites))
	}
	return found
}

var outcomes = map[loader.Action]string{
	loader.Unchanged: "unchanged",
	loader.Created:   "created",
	loader.Updated:   "changed",
	loader.Repaired:  "put back in force",
	loader.Upgraded:  "upgraded",
	loader.Removed:   "removed",
}

type reportOptions struct {
	isDryRun bool
	// nothing, if set, is printed when no limit changes, and those that stay are not listed.
	nothing string
	// detail prints more about a limit, after its differences.
	detail func(loader.Change) error
}

// report prints what a command changed. It returns the command's failure, which may have come
// after some of the changes.
func (a *app) report(changes []loader.Change, failure error, options reportOptions) error {
	if failure != nil && len(changes) == 0 {
		return failure
	}
	var err error
	if a.json {
		encoded := encodeChanges(changes)
		err = a.printJSON(changesJSON{Changed: len(encoded) > 0, DryRun: options.isDryRun, Changes: encoded})
	} else {
		err = a.printChanges(changes, options)
	}
	for _, change := range changes {
		a.printWarnings(change, options.isDryRun)
	}
	return errors.Join(failure, err)
}

func isChange(change loader.Change) bool { return change.Action != loader.Unchanged }

func (a *app) printChanges(changes []loader.Change, options reportOptions) error {
	if options.nothing != "" && !slices.ContainsFunc(changes, isChange) {
		a.printf("%s", options.nothing)
	}
	for _, change := range changes {
		if options.nothing != "" && !isChange(change) {
			continue
		}
		err := a.printChange(change, options.isDryRun)
		if err == nil && options.detail != nil {
			err = options.detail(change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printChange(change loader.Change, isDryRun bool) error {
	outcome := outcomes[change.Action]
	if isDryRun {
		outcome = "would be " + outcome
	}
	if change.Pending {
		outcome += " (pending: its target does not exist)"
	}
	a.printHeading(limitName(change.Target, change.Direction), outcome, display.Plain, "")
	if change.Action == loader.Removed {
		return nil
	}
	differences := differencesOf(change)
	table := display.Table{Columns: make([]display.Column, 3)}
	for _, found := range differences[:min(len(differences), mostLines)] {
		table.Add("", found.subject(), found.brief)
	}
	err := table.Write(a.stdout)
	if more := len(differences) - mostLines; more > 0 {
		a.printf("  and %s; --json lists them all", display.Plural(more, "more difference"))
	}
	return err
}

// stayWarning is for a change that makes a trial stay.
func stayWarning(change loader.Change, isDryRun bool) string {
	left := max(time.Until(change.WasUntil).Round(time.Second), time.Second)
	warning := fmt.Sprintf("its trial now stays, and is not undone in %s", left)
	if isDryRun {
		warning = fmt.Sprintf("its trial would stay, and not be undone in %s", left)
	}
	if change.Before.Equal(*change.After) {
		return warning
	}
	return fmt.Sprintf("%s; to change a limit and keep the timer, give `set` --for %s as well", warning, left)
}

func (a *app) printWarnings(change loader.Change, isDryRun bool) {
	warnings := change.Warnings
	if !change.WasUntil.IsZero() {
		warnings = append([]string{stayWarning(change, isDryRun)}, warnings...)
	}
	if more := len(warnings) - mostLines; more > 0 {
		warnings = append(warnings[:mostLines:mostLines], fmt.Sprint("and ", display.Plural(more, "more warning")))
	}
	for _, warning := range warnings {
		a.warnf("%s: %s", limitName(change.Target, change.Direction), warning)
	}
}

// printHeading starts the lines about one limit.
func (a *app) printHeading(name, state string, style display.Style, rest string) {
	color := display.ColorFor(a.stdout)
	writeWrapped(a.stdout, color.Paint(display.Bold, name)+": "+color.Paint(style, state)+color.Paint(display.Faint, rest), 4)
}
