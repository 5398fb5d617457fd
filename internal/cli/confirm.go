package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/display"
	"github.com/nettb/nettb/internal/cli/lockout"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// offeredTime is the --for that a caller is offered who may be about to lock themselves out.
const offeredTime = time.Minute

var errDeclined = errors.New("nothing was changed")

func (a *app) addYesFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "do not ask before a change that would choke your SSH connection")
}

func dryRunOf(ctx context.Context, l *loader.Loader, requests []loader.Request) func() ([]loader.Change, error) {
	return func() ([]loader.Change, error) { return l.Apply(ctx, requests, loader.ApplyOptions{DryRun: true}) }
}

// lockOut describes the first change that would choke the caller's SSH connection. It returns
// nothing if there is nobody to ask. The changes are worked out only if they matter.
func (a *app) lockOut(ctx context.Context, dryRun func() ([]loader.Change, error)) string {
	input, isFile := a.stdin.(*os.File)
	if a.yes || !isFile || !display.IsTerminal(input) || !display.IsTerminal(a.stderr) {
		return ""
	}
	connection, isRemote := lockout.Find()
	if !isRemote {
		return ""
	}
	changes, _ := dryRun() // the real run reports the error
	limits, _ := a.loader().Status(ctx)
	for i, change := range slices.Concat(changes, lockout.ThroughGroups(changes, limits)) {
		name := limitName(change.Target, change.Direction)
		if i >= len(changes) {
			name = limitName(policy.GroupTarget(change.After.Group), change.Direction)
		}
		if rate, chokes := connection.Chokes(change); chokes {
			return fmt.Sprintf("%s would hold your SSH connection to %s, too slow to type in", name, rate)
		} else if connection.ChokesOverQuota(change) {
			return name + " would cut your SSH connection off once its quota is used up; exempt it with a rule first"
		}
	}
	return ""
}

// confirm asks before a change that would choke the caller's SSH connection.
func (a *app) confirm(ctx context.Context, dryRun func() ([]loader.Change, error)) error {
	danger := a.lockOut(ctx, dryRun)
	if danger != "" && !isYes(a.ask(ctx, danger, "Go on? [y/N]")) {
		return errDeclined
	}
	return nil
}

// confirmOrLimitTime is confirm with a third answer: to make the change only for a time.
func (a *app) confirmOrLimitTime(ctx context.Context, dryRun func() ([]loader.Change, error)) (time.Duration, error) {
	danger := a.lockOut(ctx, dryRun)
	if danger == "" {
		return 0, nil
	}
	switch answer := a.ask(ctx, danger, "Go on? y: yes, f: for one minute (--for 1m), N: no"); {
	case isYes(answer):
		return 0, nil
	case answer == "f" || answer == "for":
		return offeredTime, nil
	default:
		return 0, errDeclined
	}
}

func isYes(answer string) bool { return answer == "y" || answer == "yes" }

// ask returns the answer in lower case, or nothing if ctx ends first.
func (a *app) ask(ctx context.Context, warning, question string) string {
	a.warnf("%s", warning)
	fmt.Fprint(a.stderr, question, " ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		typed <- line
	}()
	select {
	case <-ctx.Done():
		return ""
	case line := <-typed:
		return strings.ToLower(strings.TrimSpace(line))
	}
}
