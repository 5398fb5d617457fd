package maps

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// Set is the pinned maps of one limit. They may be of an older layout, which reads like today's.
type Set struct {
	maps    map[string]*ebpf.Map
	layouts map[string]int
	// carryAgain is nil unless the set was loaded over another.
	carryAgain func() error
}

// Open opens the maps that Pin, of this or an earlier build, left in dir. The error is
// os.ErrNotExist only if a pin is missing.
func Open(dir string) (*Set, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("open maps: %w", err)
	}
	var files []string
	for _, entry := range entries {
		files = append(files, entry.Name())
	}
	set := &Set{maps: map[string]*ebpf.Map{}, layouts: map[string]int{}}
	// All layouts come first: a later build may have dropped a map, which is then not merely missing.
	for name := range layouts {
		if set.layouts[name], err = pinnedLayout(name, files); err != nil {
			return nil, err
		}
	}
	if set.hasHashTables() {
		for _, name := range tableParts {
			delete(set.layouts, name)
		}
	}
	for name, layout := range set.layouts {
		m, err := ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name, layout)), nil)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open map %s: %w", name, err), set.Close())
		}
		set.maps[name] = m
	}
	return set, nil
}

// hasHashTables reports whether the flows and addresses are in the kernel's hash tables, as in earlier releases.
func (s *Set) hasHashTables() bool { return s.layouts[bpf.NettbMapFlows] < 3 }

// Pin makes the maps last in dir, a folder on a bpffs, in place of anything there.
func (s *Set) Pin(dir string) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for name, m := range s.maps {
		if err := m.Pin(filepath.Join(dir, pinName(name, s.layouts[name]))); err != nil {
			return fmt.Errorf("pin map %s: %w", name, err)
		}
	}
	return nil
}

// Close releases the maps. Those that are pinned or in use by a program stay.
func (s *Set) Close() error {
	var errs []error
	for _, m := range s.maps {
		errs = append(errs, m.Close())
	}
	return errors.Join(errs...)
}

// openEach opens or makes the maps of a table that limits share.
func openEach(layouts map[string]int, open func(name string) (*ebpf.Map, error)) (map[string]*ebpf.Map, error) {
	opened := &Set{maps: map[string]*ebpf.Map{}}
	for name := range layouts {
		m, err := open(name)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("map %s: %w", name, err), opened.Close())
		}
		opened.maps[name] = m
	}
	return opened.maps, nil
}

func idOf(m *ebpf.Map) (uint32, error) {
	info, err := m.Info()
	if err != nil {
		return 0, err
	}
	id, _ := info.ID()
	return uint32(id), nil
}
