package record

import (
	"errors"
	"os"
	"sync"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const parentsFolder = "parents"

// Parents says how a limit meets the table of sites and groups.
type Parents struct {
	// Table is the kernel's id of the table that the limit reads, or that a group is in.
	Table uint32 `json:"table,omitempty"`
	// Direction is the limit's, if it is in a group.
	Direction policy.Direction `json:"direction,omitzero"`
	// SitesFault is why the file of sites was refused, while its last good ones hold.
	SitesFault string `json:"sites_fault,omitempty"`
}

// changingParents guards the table, as one writer changes several limits at once.
var changingParents sync.Mutex

// ReadParents opens the state folder's table of sites and groups. It fails with os.ErrNotExist if there is none.
func (s Store) ReadParents() (*maps.ParentTable, error) {
	return maps.OpenParentTable(s.Pins(parentsFolder))
}

// OpenParents is ReadParents, but makes an empty table if need be. It needs the lock.
func (s Store) OpenParents() (*maps.ParentTable, error) {
	changingParents.Lock()
	defer changingParents.Unlock()
	table, err := s.ReadParents()
	if !errors.Is(err, os.ErrNotExist) {
		return table, err
	}
	if table, err = maps.NewParentTable(); err != nil {
		return nil, err
	}
	if err := table.Pin(s.Pins(parentsFolder)); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return table, nil
}

// ReadTree returns what the kernel has of a tree. It is whole unless a writer is at it, or was killed there.
func (s Store) ReadTree(tree maps.Tree) (parents []maps.ParentState, isWhole bool, err error) {
	table, err := s.ReadParents()
	if errors.Is(err, os.ErrNotExist) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	defer table.Close()
	parents, err = table.Read(tree)
	return parents, table.IsWhole(tree), err
}

// ReadGroup returns what the kernel has of a group's limit, or nil.
func (s Store) ReadGroup(tree maps.Tree) (*maps.ParentState, error) {
	table, err := s.ReadParents()
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer table.Close()
	return table.Find(tree, "")
}

// ReplaceTree gives a tree these parents. It needs the lock.
func (s Store) ReplaceTree(tree maps.Tree, parents []maps.Parent) error {
	table, err := s.OpenParents()
	if err != nil {
		return err
	}
	defer table.Close()
	changingParents.Lock()
	defer changingParents.Unlock()
	return table.Replace(tree, parents)
}

// SweepParents removes the trees that no limit has, and the table once none needs it. It needs the lock.
func (s Store) SweepParents() error {
	table, err := s.ReadParents()
	if errors.Is(err, os.ErrNotExist) {
		return os.RemoveAll(s.Pins(parentsFolder))
	} else if err != nil {
		return err
	}
	defer table.Close()
	records, err := s.Everything()
	trees, isNeeded := map[maps.Tree]bool{}, false
	for _, rec := range records {
		if rec.Damage != nil {
			return nil // it may have any
		}
		for _, rev := range rec.Revisions() {
			isNeeded = isNeeded || rev.Parents.Table != 0
			trees[maps.GroupTree(rec.Target.Owner, rec.Direction)] = trees[maps.GroupTree(rec.Target.Owner, rec.Direction)] || rev.IsGroup
			for _, tree := range maps.SiteTrees(rev.Limit.Subscribers.Sites) {
				trees[tree] = true
			}
		}
	}
	if err != nil {
		return err
	} else if isNeeded {
		return table.KeepOnly(trees)
	}
	return os.RemoveAll(s.Pins(parentsFolder))
}
