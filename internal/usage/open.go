package usage

import "github.com/nettb/nettb/internal/usage/store"

// UseStore opens the store in the data folder for work, and makes it if need be. See store.Dir.Use.
func (k Keeper) UseStore(work func(*store.Store) error) error { return store.Dir(k.Dir()).Use(work) }
