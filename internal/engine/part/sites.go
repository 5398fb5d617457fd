package part

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/subscriber"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const savedSitesVersion = 1

// sites are those of the limit's file, in the table of parents. All limits that name the file share
// them. The data folder has the last good ones that were to stay, for an undo and for a bad file at boot.
type sites struct{ idle }

// SiteLoads are the files of sites that one operation has read, by path.
type SiteLoads map[string]*SiteLoad

// SiteLoad is what the sites of a file are to be.
type SiteLoad struct {
	Sites []subscriber.Site
	// Difference is from those in force.
	Difference table.Difference
	warnings   []string
	fault      error
	// differs says that the kernel has others, and apply puts these there once.
	differs bool
	apply   func() error
}

type savedSites struct {
	Version int               `json:"version"`
	Sites   []subscriber.Site `json:"sites"`
}

func savedSitesOf(store record.Store, file string) (_ state.Shelf[savedSites], id string) {
	return state.ShelfIn[savedSites](state.Dir(filepath.Dir(store.Usage().File())), "sites"), fmt.Sprintf("%.8x", sha256.Sum256([]byte(file)))
}

// SitesInForce returns what the kernel has of a file, each site after its parent.
func SitesInForce(store record.Store, file string) (all []subscriber.Site, isWhole bool, err error) {
	trees := maps.SiteTrees(file)
	down, isDownWhole, err := store.ReadTree(trees[policy.SubscriberDst])
	up, isUpWhole, errUp := store.ReadTree(trees[policy.SubscriberSrc])
	for i := range min(len(down), len(up)) {
		all = append(all, subscriber.Site{Name: down[i].Name, Parent: down[i].Above, Down: down[i].Bucket.Rate, Up: up[i].Bucket.Rate})
	}
	return all, isDownWhole && isUpWhole, errors.Join(err, errUp)
}

func hasSites(store record.Store, file string) bool {
	parents, err := store.ReadParents()
	if err != nil {
		return false
	}
	defer parents.Close()
	trees := maps.SiteTrees(file)
	return parents.IsWhole(trees[policy.SubscriberDst]) && parents.IsWhole(trees[policy.SubscriberSrc])
}

// Plan reads the file only if it is asked to or must. The service also tries a file again that it has refused.
func (sites) Plan(c *Change) (err error) {
	file, store := c.Next.Limit.Subscribers.Sites, c.Locator.Store
	if c.Sites = nil; file == "" {
		return nil
	}
	var faultBefore string
	if c.Previous != nil && c.Previous.Limit.Subscribers.Sites == file {
		faultBefore = c.Previous.Parents.SitesFault
	}
	c.Next.Parents.SitesFault = faultBefore
	rereads := c.Next.RereadsSites || c.Next.FallsBack && faultBefore != ""
	if !rereads && !c.Next.Undoes && (c.Next.IsPending() || hasSites(store, file)) {
		return nil
	}
	load := c.SiteLoads[file]
	if load == nil || c.Next.Undoes {
		if load, err = loadSites(store, file, c.Next.Undoes); err != nil {
			return err
		}
	}
	if !c.Next.Undoes {
		c.SiteLoads[file], c.Next.Parents.SitesFault = load, ""
	}
	if load.fault != nil && !c.Next.FallsBack && !c.Next.Undoes {
		return load.fault
	} else if load.fault != nil {
		c.Next.Parents.SitesFault = load.fault.Error()
		c.Warnings = append(c.Warnings, "the file of sites is refused, and the last good ones hold: "+load.fault.Error())
	}
	c.Sites, c.Warnings = load, append(c.Warnings, load.warnings...)
	c.ContentDiffers = c.ContentDiffers || !c.Next.IsPending() && (load.differs || c.Next.Parents.SitesFault != faultBefore)
	return nil
}

// loadSites takes the file's sites, or else those in force, or else the saved ones. An undo takes the saved ones first.
func loadSites(store record.Store, file string, undoes bool) (*SiteLoad, error) {
	inForce, isWhole, err := SitesInForce(store, file)
	if err != nil {
		return nil, err
	}
	shelf, id := savedSitesOf(store, file)
	load := &SiteLoad{Sites: inForce}
	saved := sync.OnceValue(func() bool {
		found, err := shelf.Read(id)
		if err == nil && found.Version == savedSitesVersion {
			load.Sites = found.Sites
		}
		return err == nil && found.Version == savedSitesVersion
	})
	if !undoes || !saved() && !isWhole {
		var read []subscriber.Site
		if read, load.warnings, load.fault = subscriber.ReadSites(file); load.fault == nil {
			load.Sites = read
		} else if !isWhole {
			saved()
		}
	}
	load.Difference = compareSites(inForce, load.Sites)
	load.differs = !isWhole || load.Difference != table.Difference{}
	load.apply = sync.OnceValue(func() error { return putSites(store, file, load.Sites) })
	return load, nil
}

func compareSites(before, after []subscriber.Site) table.Difference {
	difference, old := table.Difference{Removed: len(before)}, make(map[string]subscriber.Site, len(before))
	for _, site := range before {
		old[site.Name] = site
	}
	for _, site := range after {
		if was, isKept := old[site.Name]; !isKept {
			difference.Added++
		} else if difference.Removed--; was != site {
			difference.Changed++
		}
	}
	return difference
}

func putSites(store record.Store, file string, all []subscriber.Site) error {
	for side, tree := range maps.SiteTrees(file) {
		if err := store.ReplaceTree(tree, subscriber.ParentsOf(all, side)); err != nil {
			return err
		}
	}
	return nil
}

// savingSites keeps two limits from writing one file at once.
var savingSites sync.Mutex

func (sites) Prepare(c *Change) error {
	file, store := c.Next.Limit.Subscribers.Sites, c.Locator.Store
	if c.Sites != nil && c.Sites.differs {
		if err := c.Sites.apply(); err != nil {
			return err
		}
	}
	isNew := c.Sites != nil && c.Sites.differs && c.Sites.fault == nil || isTrial(c.Previous)
	if file == "" || !isNew || isTrial(c.Next) || c.Next.Undoes {
		return nil
	}
	all, _, err := SitesInForce(store, file)
	if err != nil {
		return err
	}
	savingSites.Lock()
	defer savingSites.Unlock()
	shelf, id := savedSitesOf(store, file)
	if err := shelf.Write(id, savedSites{savedSitesVersion, all}); err != nil && !errors.Is(err, os.ErrNotExist) {
		c.Warnings = append(c.Warnings, "no copy of the sites could be saved, for an undo or for a bad file at boot: "+err.Error())
	}
	return nil
}

func (sites) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	file, store := rev.Limit.Subscribers.Sites, l.Locator.Store
	if file == "" {
		return nil
	}
	// A reader that finds the lock taken may be looking at a change that is under way.
	if !hasSites(store, file) && (l.IsWriter || !store.IsLocked()) && !hasSites(store, file) {
		found.Fail("a change to its sites was interrupted" + RepairAdvice)
	}
	// No change to the limit mends this, so a writer must not try.
	if rev.Parents.SitesFault != "" && !l.IsWriter {
		found.Fail("its file of sites is refused, so it keeps to the last good ones, if it has had any: " + rev.Parents.SitesFault)
	}
	return examineParents(l, rev, found)
}
