package datapath

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// pinName is the file in which a map is pinned.
func pinName(name string) string {
	if name == bpf.NettbMapAddresses {
		return "peers"
	}
	return name
}

// lasting names the maps that hold state. They are pinned, and pass from one program to the next.
var lasting = []string{
	bpf.NettbMapCommon, bpf.NettbMapTotals, bpf.NettbMapFlows, bpf.NettbMapAddresses,
	bpf.NettbMapRulePools, bpf.NettbMapRuleTotals,
}

// pinned adds the policy, which belongs to one program.
var pinned = append([]string{bpf.NettbMapPolicy}, lasting...)

// Set is the maps of one limit.
type Set struct {
	maps map[string]*ebpf.Map
}

// Open opens the maps that Pin left in dir.
func Open(dir string) (*Set, error) {
	set := &Set{maps: map[string]*ebpf.Map{}}
	for _, name := range pinned {
		m, err := ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name)), nil)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open map %s: %w", name, err), set.Close())
		}
		set.maps[name] = m
	}
	return set, nil
}

// Pin makes the maps last in dir, a folder on a bpffs, in place of anything there.
func (s *Set) Pin(dir string) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	for _, name := range pinned {
		if err := s.maps[name].Pin(filepath.Join(dir, pinName(name))); err != nil {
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
