package serve

import (
	"log/slog"
	"strings"

	"github.com/nettb/nettb/loader"
)

// journal logs each change, and each fault once for as long as it lasts. A round is the time from
// the end of one full pass to the end of the next.
type journal struct {
	log                  *slog.Logger
	lastRound, thisRound map[string]bool
}

func (j *journal) endRound() { j.lastRound, j.thisRound = j.thisRound, nil }

// forget has the faults that remain logged again.
func (j *journal) forget() { j.lastRound, j.thisRound = nil, nil }

// report logs a fault, if there is one and it is new.
func (j *journal) report(err error) {
	if err != nil && j.isNew(err.Error()) {
		j.log.Error("failed", "error", err.Error())
	}
}

// warn logs the warnings that are new.
func (j *journal) warn(warnings []string) {
	for _, warning := range warnings {
		if j.isNew(warning) {
			j.log.Warn("caveat", "warning", warning)
		}
	}
}

// isNew also notes that this round has met the text.
func (j *journal) isNew(text string) bool {
	isNew := !j.lastRound[text] && !j.thisRound[text]
	if j.thisRound == nil {
		j.thisRound = map[string]bool{}
	}
	j.thisRound[text] = true
	return isNew
}

func (j *journal) record(change loader.Change) {
	j.report(change.Err)
	if change.Action == loader.Unchanged {
		return
	}
	log := j.log.With("target", change.Target.String(), "direction", change.Direction.String())
	switch {
	case change.After == nil:
		log.Info("removed")
	case change.Pending:
		log.Info("pending")
	default:
		var settings []string
		for _, setting := range change.After.Settings() {
			settings = append(settings, setting.Key+" "+strings.Join(setting.Values, ","))
		}
		log.Info("limited", "action", string(change.Action), "limit", strings.Join(settings, ", "), "rules", len(change.After.Rules))
		for _, warning := range change.Warnings {
			log.Warn("caveat", "warning", warning)
		}
	}
}
