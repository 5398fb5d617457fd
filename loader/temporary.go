package loader

import (
	"context"
	"slices"

	"github.com/nettb/nettb/internal/engine/enforce"
	"github.com/nettb/nettb/internal/engine/record"
)

// Temporary returns a Loader for limits that last until end is called. If the process ends first,
// CatchUp or any method that writes removes them.
//
// Processes that give the same name share their limits, and so a queue. Each then keeps rules of its
// own there, and a limit lasts until it has no rules or the last process has ended.
//
// A temporary limit works beside a target's other limits, and only its own Loader lists it, where the
// target has no lasting one. It polices if another limit has the queue, or later needs it.
func (l *Loader) Temporary(name string) (temporary *Loader, end func() error, err error) {
	if err := enforce.NeedAdmin(); err != nil {
		return nil, nil, err
	}
	holder, release, err := l.store.Join(name)
	if err != nil {
		return nil, nil, err
	}
	temporary, wasMounted := new(*l), l.store.IsMounted()
	temporary.store.Holder = holder
	return temporary, func() error {
		release()
		return l.write(context.Background(), func(s *enforce.Session) error {
			records, err := s.Store.Everything()
			unused := slices.DeleteFunc(slices.Clone(records), func(rec record.Record) bool {
				return rec.ID.Holder() != holder || hasRules(rec) && !s.Store.IsAbandoned(rec.ID)
			})
			if err == nil {
				_, err = remove(s, unused, false)
			}
			if err != nil || wasMounted || len(unused) < len(records) {
				return err
			}
			return s.Store.UnmountIfPrivate()
		})
	}, nil
}

func hasRules(rec record.Record) bool {
	return rec.Latest() != nil && len(rec.Latest().Limit.Rules) > 0
}

// withTemporary puts the store's own temporary limit in the place of each lasting one that is not there.
func withTemporary(store record.Store, ids []record.ID) (chosen []record.ID) {
	if store.Holder == "" {
		return ids
	}
	for _, id := range ids {
		if id = id.Lasting(); !store.Load(id).Exists() {
			id = id.Of(store.Holder)
		}
		if !slices.Contains(chosen, id) {
			chosen = append(chosen, id)
		}
	}
	return chosen
}
