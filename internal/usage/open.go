package usage

import (
	"os"
	"time"

	"github.com/nettb/nettb/internal/usage/store"
)

// UseStore opens the store in the data folder for work, and makes it if need be. It first takes in
// the files of an earlier release. See store.Dir.Use.
func (k Keeper) UseStore(work func(*store.Store) error) error {
	dir := store.Dir(k.Dir())
	isGone := k.scratch.has(lookedKind+limitsKey) && !dir.Exists()
	return dir.Use(func(s *store.Store) error {
		if isGone {
			if err := s.MarkLost(time.Now()); err != nil {
				return err
			}
		}
		if err := migrate(s, k.Dir()); err != nil {
			return err
		}
		return work(s)
	})
}

// hasSaved reports whether there may be anything to read. If not, a reader makes no store.
func (k Keeper) hasSaved() bool {
	return store.Dir(k.Dir()).Exists() || k.scratch.has(lookedKind+limitsKey) || len(oldFiles(k.Dir())) > 0
}

// CanSave reports whether this program has the database.
func CanSave() bool { return store.IsLinked() }

// askForSaver is AskForSave in a program that cannot save by itself.
func (k Keeper) askForSaver() error {
	if CanSave() {
		return nil
	}
	return k.AskForSave()
}

// AskForSave has the service save soon.
func (k Keeper) AskForSave() error { return writeScratch(k.scratch, dueFile, true) }

// IsSaveDue reports whether there is work that should not wait for the next regular save.
func (k Keeper) IsSaveDue() bool { return k.scratch.has(dueFile) }

func (k Keeper) takeUpSave() error { return os.RemoveAll(k.scratch.path(dueFile)) }
