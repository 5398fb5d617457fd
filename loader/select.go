package loader

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"

	"github.com/nettb/nettb/policy"
)

// idsOf lists the records of the targets: those of what a target names now, and those that bear
// its name though their interface or container is gone.
func (s *session) idsOf(ctx context.Context, targets []policy.Target) ([]string, error) {
	records, err := s.loadAll()
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, target := range targets {
		before := len(ids)
		for _, rec := range records {
			if name := s.nameOf(rec, rec.latest()); names(target, name) && !s.isForeign(rec, name) {
				ids = append(ids, rec.id)
			}
		}
		// A container that is known by name is not looked up, so it can be cleared with its engine down.
		if target.Kind == policy.Container && len(ids) > before {
			continue
		}
		found, err := s.idsAt(ctx, target, records)
		if err != nil {
			return nil, err
		}
		ids = append(ids, found...)
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}

// isForeign reports whether a bare interface name is that of another namespace than the caller's.
func (s *session) isForeign(rec record, name policy.Target) bool {
	if name.Kind != policy.Interface || rec.damage != nil && name.Interface == rec.id {
		return false
	}
	if address, isInterface := interfaceOf(rec.id); isInterface {
		return address.Namespace.Cookie != s.finder.Own.Cookie
	}
	return rec.id != s.pendingID(name, rec.Direction)
}

func (s *session) idsAt(ctx context.Context, target policy.Target, records []record) (ids []string, err error) {
	if target.Kind == policy.Container {
		return s.idsOfContainer(ctx, target, records), nil
	}
	for _, direction := range directions {
		found, err := s.locate(ctx, Request{Target: target, Direction: direction})
		if errors.Is(err, os.ErrPermission) {
			return nil, err
		}
		for _, at := range found {
			ids = append(ids, at.id)
		}
	}
	return ids, nil
}

func (s *session) idsOfContainer(ctx context.Context, target policy.Target, records []record) (ids []string) {
	if s.engine == nil || len(records) == 0 {
		return nil
	}
	sandbox, _ := s.engine.Locate(ctx, target.Owner)
	for _, rec := range records {
		if rev := rec.latest(); rev != nil && rev.Sandbox.ID != "" && (rev.Sandbox.ID == sandbox.ID || rev.Sandbox.ID == target.Owner) {
			ids = append(ids, rec.id)
		}
	}
	return ids
}

// names reports whether a target, which may be a pattern or a whole pod, covers another.
func names(target, other policy.Target) bool {
	if target.Kind != other.Kind || target.Owner != other.Owner {
		return false
	}
	matches, _ := path.Match(target.Interface, other.Interface)
	return matches || target.Interface == other.Interface || target.Interface == ""
}
