// Package enforce changes limits so that a crash at any point leaves the old one or the new one in
// force. It takes each step with every part of a limit, and knows none of them by name.
package enforce

import (
	"context"
	"fmt"

	"github.com/nettb/nettb/internal/engine/part"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/subscriber/table"
)

// Session is one operation on a state folder, and the namespaces that it has open.
type Session struct {
	*target.Locator
	claims    claims
	loads     table.Loads
	siteLoads part.SiteLoads
	isWriter  bool
	// parts returns those that a change takes through its steps.
	parts func() []part.Part
}

// Read runs work that changes nothing. It takes no lock.
func Read(ctx context.Context, store record.Store, engine target.Engine, work func(*Session) error) error {
	finder, err := netdev.NewFinder()
	if err != nil {
		return err
	}
	defer finder.Close()
	return work(&Session{
		Locator:   &target.Locator{Finder: finder, Context: ctx, Store: store, Engine: engine},
		claims:    claims{store: store},
		parts:     part.List,
		loads:     table.Loads{},
		siteLoads: part.SiteLoads{},
	})
}

// Write runs work as the state folder's only writer.
func Write(ctx context.Context, store record.Store, engine target.Engine, work func(*Session) error) error {
	if err := NeedAdmin(); err != nil {
		return err
	}
	unlock, err := store.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return Read(ctx, store, engine, func(s *Session) error {
		s.isWriter = true
		return work(s)
	})
}

func (s *Session) limit(rec record.Record) *part.Limit {
	return &part.Limit{
		Record: rec, Pins: s.Store.PinsOf(rec.ID), Locator: s.Locator, IsWriter: s.isWriter, Loads: s.loads, SiteLoads: s.siteLoads,
		IsTaken: func(claim record.Claim) bool { return s.claims.isTaken(rec.ID, claim) },
	}
}

// InForce returns the revision that the kernel enforces, or nil if there is none. It fails for a
// limit that can only be cleared.
func (s *Session) InForce(rec record.Record) (*record.Revision, error) {
	if rec.Damage != nil {
		return nil, fmt.Errorf("%w%s", rec.Damage, part.ClearAdvice)
	}
	return s.limit(rec).InForce()
}

// IsGone reports whether all of a revision's interfaces are certainly gone.
func (s *Session) IsGone(rec record.Record, rev *record.Revision) bool {
	return s.limit(rec).IsGone(rev)
}
