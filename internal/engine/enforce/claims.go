package enforce

import (
	"maps"
	"slices"
	"sync"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/policy"
)

// claims knows which limits hold, or are about to hold, what only one limit can have.
type claims struct {
	store record.Store

	mu        sync.Mutex
	holders   map[record.Claim]map[record.ID]policy.Target
	hasStored bool
}

// read learns the claims of the stored limits, if need be. Reading every record is slow beside
// hundreds of pods, so until something is found in use, only the session's own plans count.
func (c *claims) read(isInUse bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !isInUse || c.hasStored {
		return nil
	}
	records, err := c.store.Everything()
	for _, rec := range records {
		for _, rev := range rec.Revisions() {
			c.enter(rec, rev)
		}
	}
	c.hasStored = err == nil
	return err
}

// rival finds another limit that holds one of the claims.
func (c *claims) rival(id record.ID, wanted []record.Claim) (policy.Target, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, claim := range wanted {
		for holder, name := range c.holders[claim] {
			if holder != id && !yields(holder, id) {
				return name, true
			}
		}
	}
	return policy.Target{}, false
}

// yields reports whether one limit gives up its claims to another: a temporary one to a lasting one.
func yields(holder, to record.ID) bool { return holder.Holder() != "" && to.Holder() == "" }

// yielding lists the limits that must give up one of the claims. It follows a call of read.
func (c *claims) yielding(to record.ID, wanted []record.Claim) (ids []record.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, claim := range wanted {
		for holder := range c.holders[claim] {
			if yields(holder, to) && !slices.Contains(ids, holder) {
				ids = append(ids, holder)
			}
		}
	}
	return ids
}

// isTaken reports whether any other limit holds a claim, or may.
func (c *claims) isTaken(id record.ID, claim record.Claim) bool {
	err := c.read(true)
	_, hasRival := c.rival(id, []record.Claim{claim})
	return err != nil || hasRival || c.yielding(id, []record.Claim{claim}) != nil
}

// add gives a limit the claims of a revision that is planned.
func (c *claims) add(rec record.Record, rev *record.Revision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enter(rec, rev)
}

// keepOnly takes from a limit the claims that keep, which may be nil, does not have.
func (c *claims) keepOnly(rec record.Record, keep *record.Revision) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.holders, func(_ record.Claim, holders map[record.ID]policy.Target) bool {
		delete(holders, rec.ID)
		return len(holders) == 0
	})
	if keep != nil {
		c.enter(rec, keep)
	}
}

func (c *claims) enter(rec record.Record, rev *record.Revision) {
	if c.holders == nil {
		c.holders = map[record.Claim]map[record.ID]policy.Target{}
	}
	for _, claim := range rev.Claims() {
		if c.holders[claim] == nil {
			c.holders[claim] = map[record.ID]policy.Target{}
		}
		c.holders[claim][rec.ID] = rec.Target
	}
}
