package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/nettb/nettb/internal/cli/run"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/service/serve"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// lookAfter follows a command that has changed limits, and starts a service if they need upkeep.
func lookAfter(ctx context.Context, l *loader.Loader) error {
	next, err := l.CatchUp(ctx)
	followed, unread := l.Followed()
	if lines, _ := l.Lines(); errors.Join(err, unread) == nil && !followed.Clock && followed.OnDefault == nil && next.IsZero() && !l.KeepsCounts() && lines == nil {
		return nil
	}
	done, err := serve.LookAfter(l)
	if err == nil {
		done()
	}
	return err
}

// noteUnattended adds a note to the limits that need upkeep, if no service does it.
func (a *app) noteUnattended(limits []loader.Status) {
	if serve.IsLookedAfter(a.loader()) {
		return
	}
	for i := range limits {
		lapse := "its counts are not saved for a reboot"
		switch limit := limits[i].Limit; {
		case !limits[i].Until.IsZero():
			lapse = "its trial is not undone until the next nettb command"
		case limit.Shared.Rate.Follows():
			lapse = "its rate stays at " + limits[i].Resolved.Shared.Rate.String() + " and does not follow the line"
		case limit.Latency && !limit.KeepsHistory():
			lapse = "the line's delay is not known, and round trips may include nettb's own queue"
		case limits[i].FollowsDefault():
			lapse = "it does not follow the default route"
		case limit.HasSchedule() && !limit.KeepsHistory():
			lapse = "its times would not follow a new time zone"
		}
		if limits[i].NeedsUpkeep() {
			limits[i].Notes = append(limits[i].Notes, "nobody is looking after it, so "+lapse+"; start the service, or `nettb serve`")
		}
	}
}

// catchUp does what a killed nettb could not: it removes what that left, and undoes what is due.
// A caller who may not do so can still run their own command.
func (a *app) catchUp(cmd *cobra.Command) {
	for _, flag := range []string{"dry-run", "check"} {
		if isSet, _ := cmd.Flags().GetBool(flag); isSet {
			return
		}
	}
	l := a.loader()
	_, _ = l.CatchUp(cmd.Context())
	_ = run.Sweep(state.Dir(l.StateDir()))
}

// printTimeLeft says when a limit is undone, if ever.
func (a *app) printTimeLeft(target policy.Target, direction policy.Direction, until time.Time, isAsDefault bool) {
	if isAsDefault {
		target.Interface = policy.Default
	}
	if !until.IsZero() {
		a.printf("  It is undone in %s; `nettb set %s` makes it stay.", max(0, time.Until(until)).Round(time.Second), limitArgs(target, direction))
	}
}
