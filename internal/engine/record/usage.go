package record

import (
	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage"
)

// Usage returns the keeper of what the state folder's limits have counted.
func (s Store) Usage() usage.Keeper { return usage.NewKeeper(string(s.Dir), s.Pins(), s.DataDir) }

// Subscribers returns the state folder's tables of subscribers.
func (s Store) Subscribers() table.Home {
	return table.Home{Dir: string(s.Dir), Pins: s.Pins(), Trials: s.trials(), Keeper: s.Usage(), Plans: s.Usage()}
}

func (s Store) trials() state.Shelf[table.Trials] {
	return state.ShelfIn[table.Trials](s.Dir, "trials")
}
