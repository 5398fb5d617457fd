package serve

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/service/refusal"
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

// applyFile applies the entries for the wanted targets. Between reloads it never undoes another
// version of the file that was applied by hand, and takes that up instead.
func (s *service) applyFile(ctx context.Context, isWanted func(policy.Target) bool, options loader.ApplyOptions) error {
	if s.File == nil {
		return nil
	}
	options.File = &loader.ConfigFile{Path: s.File.Path, Text: s.File.Text}
	var refusals []refusal.Refusal
	err := s.applyAndTell(ctx, requestsOf(s.File, isWanted), options, func(change loader.Change) {
		if s.tell(change); change.Err != nil {
			refusals = append(refusals, refusal.Refusal{
				Target: change.Target, Direction: change.Direction, Reason: fmt.Sprintf("its entry in %s cannot be applied: %s", s.File.Name, change.Err),
			})
		}
	})
	if isFullPass := options.Prune != nil; isFullPass && err == nil {
		s.journal.report(refusal.Save(s.Loader, loader.FromFile, refusals))
	}
	if errors.Is(err, loader.ErrFileChanged) && s.adoptAppliedFile(ctx) {
		return s.applyFile(ctx, isWanted, options)
	}
	return err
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
func (s *service) adoptAppliedFile(context.Context) (adopted bool) {
	if s.File == nil {
		return false
	}
	text, err := s.Loader.AppliedText(s.File.Path)
	if s.journal.report(err); text == nil || bytes.Equal(text, s.File.Text) {
		return false
	}
	file, err := config.Parse(s.File.Name, text)
	if s.journal.report(err); err != nil {
		return false
	}
	s.Log.Info("took up the new version of the file, which was applied by hand", "file", file.Path)
	s.File = file
	return true
}
