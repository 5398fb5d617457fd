package enforce

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// How long to keep examining a limit that looks broken while a writer is at work.
const patience, patiencePoll = 10 * time.Second, 5 * time.Millisecond

// undoGrace is how long an undo may take before its limit counts as broken.
const undoGrace = 10 * time.Second

// Report is a limit, and what the kernel holds of it.
type Report struct {
	Record record.Record
	// Name is what the limit's target is called now.
	Name policy.Target
	// Revision is the one in force. It is nil if the record is damaged.
	Revision *record.Revision
	part.Findings
}

// Examine compares a limit with the kernel. It returns nil if there is no such limit, and fails only
// if it may look at none. It does not take a change that is under way for a fault.
func (s *Session) Examine(id record.ID) (*Report, error) {
	deadline := time.Now().Add(patience)
	for rec := s.Store.Load(id); rec.Exists(); time.Sleep(patiencePoll) {
		report, err := s.report(rec)
		if err != nil || report != nil && report.Fault == "" || s.Context.Err() != nil || time.Now().After(deadline) {
			return report, err
		}
		isBusy, before := rec.IsUnfinished() && s.Store.IsLocked(), progressOf(rec)
		if rec = s.Store.Load(id); !isBusy && progressOf(rec) == before {
			return report, nil
		}
	}
	return nil, nil
}

// progressOf changes whenever a writer moves the record on.
func progressOf(rec record.Record) string {
	if rev := rec.Latest(); rev != nil {
		return fmt.Sprint(rev.Serial, rec.Next == nil, rec.Clearing)
	}
	return fmt.Sprint(rec.Exists())
}

// report returns nil for a limit that never came into force.
func (s *Session) report(rec record.Record) (*Report, error) {
	rev, err := s.InForce(rec)
	l := s.limit(rec)
	l.Locator = s.Glance()
	report := &Report{Record: rec, Name: l.Locator.NameOf(rec), Revision: rev}
	if err != nil {
		report.Fault = err.Error()
		return report, nil
	} else if rev == nil {
		return nil, nil
	}
	// With CAP_NET_ADMIN other limits may be within reach, and this one must not hide them.
	if report.Findings, err = examine(l, rev); err != nil && NeedAdmin() == nil {
		report.Fault, err = "nettb may not "+err.Error(), nil
	}
	report.Notes = append(notesOn(l, rev), report.Notes...)
	if report.Fault != "" && rec.IsUnfinished() {
		report.Fault = "a change was interrupted; the next command that writes finishes it"
	}
	report.Fault = cmp.Or(leftUndone(rec, rev), report.Fault)
	return report, err
}

// leftUndone says what a writer should have done to a limit by now, and has not.
func leftUndone(rec record.Record, rev *record.Revision) string {
	switch late := time.Since(rev.Until()).Round(time.Second); {
	case rev.IsOverdue() && rec.Failure != "":
		return fmt.Sprintf("its trial ended %s ago, and cannot be undone: %s; mend that, or set or clear the limit", late, rec.Failure)
	case rev.IsOverdue() && late > undoGrace:
		return fmt.Sprintf("its trial ended %s ago, and has not been undone; any nettb command as root does that", late)
	case rec.Failure != "":
		return "an earlier change cannot be finished: " + rec.Failure
	default:
		return ""
	}
}

// examine asks each part whether the kernel holds it. It fails only if it may not look.
func examine(l *part.Limit, rev *record.Revision) (found part.Findings, err error) {
	if rev.IsPending() {
		return found, nil
	}
	// Go backwards: only the first fault is kept, and a later part's matters more.
	for _, p := range slices.Backward(part.List()) {
		err = cmp.Or(err, p.Examine(l, rev, &found))
	}
	uncovered, failure := l.Locator.Uncovered(l.Target, rev)
	if len(uncovered) > 0 {
		found.Fail(fmt.Sprintf("its new interface %s is not limited%s", uncovered[0], part.RepairAdvice))
	}
	if err = cmp.Or(err, failure); errors.Is(err, os.ErrPermission) && !isPrivileged() {
		return found, fmt.Errorf("examine %s: %w", l.Target, privilegeError("CAP_NET_ADMIN, and CAP_SYS_ADMIN for another namespace"))
	} else if err != nil {
		found.Fail(err.Error())
	}
	return found, nil
}

func notesOn(l *part.Limit, rev *record.Revision) (notes []string) {
	for _, p := range part.List() {
		notes = append(notes, p.Notes(l, rev)...)
	}
	return notes
}

// DroppedLater counts what the limit has passed, and one of its parts has then dropped.
func (r *Report) DroppedLater(store record.Store, rev *record.Revision) (dropped maps.Count) {
	for _, p := range part.List() {
		dropped = dropped.Plus(p.Dropped(store.PinsOf(r.Record.ID), rev, &r.Findings))
	}
	return dropped
}

// WithMaps opens the limit's maps, and follows it if a writer has replaced them since the report.
// It fails with os.ErrNotExist if there are none.
func (r *Report) WithMaps(store record.Store, read func(*maps.Set, *record.Revision, maps.Config) error) error {
	for rev := r.Revision; rev != nil; {
		set, err := part.OpenMaps(store.PinsOf(r.Record.ID), rev)
		if err == nil {
			defer set.Close()
			config, err := part.Config(rev)
			if err != nil {
				return err
			}
			return read(set, rev, config)
		}
		latest := store.Load(r.Record.ID).Latest()
		if !errors.Is(err, os.ErrNotExist) || latest == nil || latest.Serial == rev.Serial {
			return err
		}
		rev = latest
	}
	return os.ErrNotExist
}
