package maps

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// TagOf returns the number by which a rule knows an interface. It is never 0, which is no tag.
func TagOf(index int) uint32 { return uint32(index) + 1 }

// No limit is broken by a new layout here: the map is then made anew.
var arrivalsLayouts = map[string]int{bpf.NettbMapArrivals: 2}

// Arrivals is the map in which a limit's tagger notes where packets came in, for its rules with From.
type Arrivals struct {
	notes *ebpf.Map
	// ID is the kernel's id of the map.
	ID ebpf.MapID
}

// OpenArrivals opens the map that is pinned in dir, and makes it if there is none. Callers that
// race get the same map.
func OpenArrivals(dir string) (*Arrivals, error) {
	pin := filepath.Join(dir, pinName(bpf.NettbMapArrivals, arrivalsLayouts[bpf.NettbMapArrivals]))
	notes, err := ebpf.LoadPinnedMap(pin, nil)
	if errors.Is(err, os.ErrNotExist) {
		if err = pinNewArrivals(pin); err == nil || errors.Is(err, os.ErrExist) {
			notes, err = ebpf.LoadPinnedMap(pin, nil)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open map %s: %w", bpf.NettbMapArrivals, err)
	}
	info, err := notes.Info()
	if err != nil {
		return nil, errors.Join(err, notes.Close())
	}
	id, _ := info.ID()
	return &Arrivals{notes, id}, nil
}

func pinNewArrivals(pin string) error {
	compiled, err := embedded()
	if err != nil {
		return err
	}
	spec := compiled.spec.Maps[bpf.NettbMapArrivals].Copy()
	spec.MaxEntries = 1 << bpf.NettbTableScaleARRIVAL_SET_BITS
	notes, err := ebpf.NewMap(spec)
	if err != nil {
		return err
	}
	defer notes.Close()
	if err := os.MkdirAll(filepath.Dir(pin), 0o700); err != nil {
		return err
	}
	return notes.Pin(pin)
}

// Close releases the map, which stays pinned. It may be nil.
func (a *Arrivals) Close() {
	if a != nil {
		_ = a.notes.Close()
	}
}

// LoadTagger loads the program that notes each arriving packet in the map.
func (a *Arrivals) LoadTagger() (*ebpf.Program, error) {
	compiled, err := embedded()
	if err != nil {
		return nil, err
	}
	spec := *compiled.tagger
	spec.Instructions = slices.Clone(spec.Instructions)
	if err := spec.Instructions.AssociateMap(bpf.NettbMapArrivals, a.notes); err != nil {
		return nil, err
	}
	program, err := ebpf.NewProgram(&spec)
	if err != nil {
		return nil, fmt.Errorf("load the program that notes where packets come in: %w", err)
	}
	return program, nil
}

// withArrivals adds the map to those that a program uses. With none, it gets an empty one if it needs it.
func withArrivals(used map[string]*ebpf.Map, spec *ebpf.CollectionSpec, config Config) map[string]*ebpf.Map {
	switch {
	case config.setup().HasTags == 0:
		delete(spec.Maps, bpf.NettbMapArrivals)
	case config.Arrivals != nil:
		spec.Maps[bpf.NettbMapArrivals].MaxEntries = config.Arrivals.notes.MaxEntries()
		used = maps.Clone(used)
		used[bpf.NettbMapArrivals] = config.Arrivals.notes
	}
	return used
}
