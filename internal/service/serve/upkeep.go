package serve

import (
	"context"
	"time"

	"github.com/nettb/nettb/loader"
)

const (
	upkeepPoll = 250 * time.Millisecond
	// saveEvery leaves a save time to wait for the lock and the disk within the minute. Saves are at its
	// multiples on the wall clock, so one falls on each five minutes, hour and midnight of the history.
	saveEvery = 50 * time.Second
	// A service manager does not wait long for a service to stop.
	lastSavePatience = 10 * time.Second
	// undoRetry is the pause before an undo that has failed is tried again.
	undoRetry = 2 * time.Second
	// fileTimeGrain is more than the step of a file's time, within which two changes look like one.
	fileTimeGrain = 100 * time.Millisecond
)

// upkeep is all that needs time to pass: undoing trials, saving counts, and following lines and the machine. The service does it
// beside its passes, so that a long one delays nothing, and the background service does nothing else.
type upkeep struct {
	loader  *loader.Loader
	faults  journal
	machine machineWatch

	// nextUndo is zero if no trial was left at lookedAt.
	nextUndo, lookedAt time.Time
	savedAt            time.Time
	// lines are the limits that measured round trips at lookedAt.
	lines []string
}

// run returns when ctx ends, or when isDone, which may be nil, says so. It saves on its way out.
func (u *upkeep) run(ctx context.Context, isDone func() bool) {
	defer u.save(ctx)
	var keepers lineKeepers
	defer keepers.stop()
	for u.savedAt = time.Now(); ; {
		u.undoWhatIsDue(ctx)
		keepers.keep(ctx, u.loader, u.faults.log, u.lines)
		u.machine.follow(ctx, u.loader, &u.faults)
		if time.Since(u.savedAt) >= saveEvery || !time.Now().Before(u.nextSave()) || u.loader.IsSaveDue() && time.Since(u.savedAt) >= upkeepPoll {
			u.save(ctx)
		}
		if isDone != nil && isDone() {
			return
		}
		wait := upkeepPoll
		for _, due := range []time.Time{u.nextUndo, u.nextSave()} {
			if left := time.Until(due); left > 0 {
				wait = min(wait, left)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// undoWhatIsDue reads the limits only if one has changed or is due, as there may be hundreds.
func (u *upkeep) undoWhatIsDue(ctx context.Context) {
	now := time.Now().Round(0)
	hasChanged := u.loader.LastChange().After(u.lookedAt.Add(-fileTimeGrain)) || now.Before(u.lookedAt)
	isDue := !u.nextUndo.IsZero() && !now.Before(u.nextUndo) && (u.nextUndo.After(u.lookedAt) || now.Sub(u.lookedAt) >= undoRetry)
	if !hasChanged && !isDue {
		return
	}
	next, err := u.loader.CatchUp(ctx)
	u.lines, _ = u.loader.Lines() // CatchUp has the same error
	if u.nextUndo, u.lookedAt = next, now; err != nil && ctx.Err() == nil {
		u.faults.report(err)
		u.nextUndo = now // not all may have been read
	}
}

func (u *upkeep) nextSave() time.Time { return u.savedAt.Truncate(saveEvery).Add(saveEvery) }

func (u *upkeep) hasWork() bool {
	return !u.nextUndo.IsZero() || u.loader.KeepsCounts() || u.lines != nil || u.machine.hasWork(u.loader)
}

func (u *upkeep) save(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSavePatience)
	defer cancel()
	u.savedAt = time.Now()
	u.faults.report(u.loader.SaveUsage(ctx))
	u.faults.endRound()
}
