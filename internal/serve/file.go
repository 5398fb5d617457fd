package serve

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/enforce"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func sourceOf(file *config.File) *loader.Source {
	return &loader.Source{Origin: loader.FromFile, File: file.Path}
}

// requestsOf returns the entries for the wanted targets. To the service, every one may be absent.
func requestsOf(file *config.File, isWanted func(policy.Target) bool) (requests []loader.Request) {
	if file == nil {
		return nil
	}
	for _, entry := range file.Entries {
		if isWanted(entry.Target) {
			requests = append(requests, loader.Request{
				Target: entry.Target, Direction: entry.Direction, Edit: loader.Replace(entry.Limit),
				Source: *sourceOf(file), Optional: true,
			})
		}
	}
	return requests
}

func everyTarget(policy.Target) bool { return true }

// applyFile applies the entries for the wanted targets. Between reloads it first makes sure, as the
// only writer, that they would not undo a newer version of the file that was applied by hand.
func (s *service) applyFile(ctx context.Context, isWanted func(policy.Target) bool, options loader.ApplyOptions) error {
	checked := enforce.WithPremise(ctx, func() error {
		if options.KeepEdits && s.adoptAppliedFile(ctx) {
			return errSuperseded
		}
		return nil
	})
	err := s.apply(checked, requestsOf(s.File, isWanted), options)
	if errors.Is(err, errSuperseded) {
		return s.applyFile(ctx, isWanted, options)
	}
	return err
}

// restorePending puts back, as pending, a limit that was swept because its interface went during
// a pass. The next pass would otherwise conclude that it was pruned by hand. One that was already
// pending before the sweep is never swept, so if that is gone, it was pruned.
func (s *service) restorePending(ctx context.Context, beforeSweep []loader.Status) error {
	changes, _ := s.Loader.Apply(ctx, requestsOf(s.File, everyTarget), loader.ApplyOptions{DryRun: true, KeepEdits: true, KeepGoing: true})
	isSwept := func(target policy.Target) bool {
		return slices.ContainsFunc(changes, func(c loader.Change) bool { return c.Target == target && c.Pending && c.Action == loader.Created }) &&
			!slices.ContainsFunc(beforeSweep, func(limit loader.Status) bool { return limit.Target == target && limit.State == loader.Pending })
	}
	return s.apply(ctx, requestsOf(s.File, isSwept), loader.ApplyOptions{KeepEdits: true})
}

// savedVersion returns the file as it is saved, if that is valid and has other entries than are served.
func (s *service) savedVersion() *config.File {
	if s.File == nil {
		return nil
	}
	info, err := os.Stat(s.File.Name)
	if err != nil || !info.Mode().IsRegular() || info.ModTime().Equal(s.fileCheckedAt) {
		return nil
	}
	saved, err := config.Load(s.File.Name, nil)
	if err != nil || slices.EqualFunc(saved.Entries, s.File.Entries, isSameEntry) {
		s.fileCheckedAt = info.ModTime()
		return nil
	}
	return saved
}

func (s *service) reload(ctx context.Context) error {
	if s.File != nil {
		file, err := config.Load(s.File.Name, nil)
		if err != nil {
			s.Log.Error("reload refused; the old policy stays", "error", err)
			return nil
		}
		s.File = file
	}
	s.journal.forget()
	if err := s.fullPass(ctx, dropEdits); err != nil {
		return err
	}
	s.Log.Info("reloaded")
	return nil
}

// adoptAppliedFile takes up a new version of the file that `nettb apply` has put in force, which
// the service would otherwise undo. A version that has only been saved waits for a reload.
func (s *service) adoptAppliedFile(ctx context.Context) (adopted bool) {
	saved := s.savedVersion()
	if saved == nil {
		return false
	}
	ifKept, ifAdopted := s.dryRun(ctx, s.File), s.dryRun(ctx, saved)
	adopted = showsChange(ifKept, ifAdopted) || showsPruning(ifKept, ifAdopted)
	if adopted {
		s.Log.Info("took up the new version of the file, which was applied by hand", "file", saved.Path)
		s.File = saved
	}
	return adopted
}

// showsChange reports whether some limit is as only the new version asks.
func showsChange(ifKept, ifAdopted actions) bool {
	for name, action := range ifKept {
		if (action == loader.Updated || action == loader.Removed) && ifAdopted[name] == loader.Unchanged {
			return true
		}
	}
	return false
}

// showsPruning reports whether a limit that only the old version asks for is gone, while the new
// version has nothing of its own left to do.
func showsPruning(ifKept, ifAdopted actions) bool {
	for name, action := range ifAdopted {
		if action == loader.Removed || action != loader.Unchanged && action != ifKept[name] {
			return false
		}
	}
	for name, action := range ifKept {
		// A container's labels may have taken the entry's place, which makes it an update.
		if _, isWanted := ifAdopted[name]; !isWanted && (action == loader.Created || action == loader.Updated) {
			return true
		}
	}
	return false
}

func isSameEntry(a, b config.Entry) bool {
	return a.Target == b.Target && a.Direction == b.Direction && a.Limit.Equal(b.Limit)
}

type limitName struct {
	target    policy.Target
	direction policy.Direction
}

type actions map[limitName]loader.Action

// dryRun says what a full pass would do to each limit, given this version of the file.
func (s *service) dryRun(ctx context.Context, file *config.File) actions {
	options := loader.ApplyOptions{DryRun: true, KeepEdits: true, KeepGoing: true, Prune: sourceOf(file)}
	changes, _ := s.Loader.Apply(ctx, requestsOf(file, everyTarget), options) // the pass itself reports a failure
	found := actions{}
	for _, change := range changes {
		if change.Err == nil {
			found[limitName{change.Target, change.Direction}] = change.Action
		}
	}
	return found
}
