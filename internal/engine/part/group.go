package part

import (
	"errors"
	"fmt"
	"os"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// group is a group's row in the table of parents, which is all that its limit has in the kernel.
// Its members' programs find the row by its name, so either can be set first.
type group struct{ idle }

// GroupOf returns the tree that a limit is or belongs to, if it has one. The revision may be nil.
func GroupOf(limit record.Header, rev *record.Revision) (_ maps.Tree, hasOne bool) {
	if limit.Target.Kind == policy.Group {
		return maps.GroupTree(limit.Target.Owner, limit.Direction), true
	} else if rev == nil || rev.Limit.Group == "" {
		return 0, false
	}
	return maps.GroupTree(rev.Limit.Group, limit.Direction), true
}

func (group) Plan(c *Change) error {
	if c.Next.Limit.Group != "" {
		c.Next.Parents.Direction = c.Direction
	}
	if c.Next.IsGroup && c.ID.Holder() != "" {
		return &policy.InvalidError{Key: "target", Err: fmt.Errorf("%s has no limit in this direction: set one", c.Target)}
	}
	return nil
}

func (group) Switch(c *Change) error {
	if !c.Next.IsGroup {
		return nil
	}
	own := maps.Parent{Bucket: c.Next.Limit.Shared}
	for _, quota := range Quotas(c.Next) {
		own.Quota = quota
	}
	tree, _ := GroupOf(c.Header, c.Next)
	return c.Locator.Store.ReplaceTree(tree, []maps.Parent{own})
}

func (group) Release(l *Limit, keep *record.Revision) error {
	if l.Target.Kind != policy.Group || keep != nil {
		return nil
	}
	tree, _ := GroupOf(l.Header, nil)
	if own, err := l.Locator.Store.ReadGroup(tree); own == nil {
		return err
	}
	return l.Locator.Store.ReplaceTree(tree, nil)
}

func (group) Examine(l *Limit, rev *record.Revision, found *Findings) (err error) {
	tree, hasOne := GroupOf(l.Header, rev)
	if !hasOne {
		return nil
	}
	if found.Group, err = l.Locator.Store.ReadGroup(tree); err != nil {
		return fmt.Errorf("its group cannot be read: %w; %s", err, retryAdvice)
	}
	if rev.IsGroup && (found.Group == nil || found.Group.Bucket.Rate != rev.Limit.Shared.Rate) {
		found.Fail("the kernel does not have its rate" + RepairAdvice)
	}
	if reading, err := l.Locator.Store.Usage().Read(nil); !rev.IsGroup && (err != nil || reading.Table != rev.Usage.Table) {
		found.Fail("the pins of its group's usage are gone" + RepairAdvice)
	}
	return examineParents(l, rev, found)
}

// examineParents checks that a revision has the table that other limits write to.
func examineParents(l *Limit, rev *record.Revision, found *Findings) error {
	var id uint32
	table, err := l.Locator.Store.ReadParents()
	if err == nil {
		defer table.Close()
		id, err = table.ID()
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("its sites or its group cannot be read: %w; %s", err, retryAdvice)
	} else if id != rev.Parents.Table {
		found.Fail("the pins of its sites or its group are gone" + RepairAdvice)
	}
	return nil
}

// openParents gives config the table of sites and groups, if it has either. Close it with the function that it returns.
func openParents(c *Change, config *maps.Config) (closeIt func(), err error) {
	if !config.NeedsParentTable() && !c.Next.IsGroup {
		return func() {}, nil
	}
	table, err := c.Locator.Store.OpenParents()
	if err != nil {
		return func() {}, err
	}
	config.Parents.Table = table
	config.Parents.TableID, err = table.ID()
	return func() { _ = table.Close() }, err
}
