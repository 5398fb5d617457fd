package maps

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

// No limit is broken by a new layout here: an upgrade makes these maps anew.
var latencyLayouts = map[string]int{
	bpf.LatencyMapHead: 1, bpf.LatencyMapConnections: 1, bpf.LatencyMapTotals: 1, bpf.LatencyMapReport: 1, bpf.LatencyMapRoundTrips: 1,
}

var latencySpec = sync.OnceValues(bpf.LoadLatency)

// Latency is the maps in which a limit's round trips are measured.
type Latency struct{ set Set }

// LoadLatency makes the maps for a limit with so many flows, and loads the programs for its two hooks.
func LoadLatency(flows uint32, hasEthernet bool) (_ *Latency, leaving, arriving *ebpf.Program, err error) {
	compiled, err := latencySpec()
	if err != nil {
		return nil, nil, nil, err
	}
	// Many flows are not TCP's, and most connections are idle.
	const ways, flowsForEach = uint32(bpf.LatencyLatencyScaleCONNECTION_WAYS), 2
	head := bpf.LatencyLatencyHead{Seed: rand.Uint64(), Sets: max(flows/flowsForEach/ways, 1), HasEthernet: uint32(bit(hasEthernet))}
	spec := compiled.Copy()
	spec.Maps[bpf.LatencyMapConnections].MaxEntries = head.Sets * ways
	spec.Maps[bpf.LatencyMapHead].Contents = []ebpf.MapKV{{Key: uint32(0), Value: head}}
	delete(spec.Programs, bpf.LatencyProgNettbTap)
	collection, err := ebpf.NewCollection(spec)
	if err != nil {
		return nil, nil, nil, fmt.Errorf("load the programs that measure round trips: %w", err)
	}
	defer collection.Close()
	l := &Latency{Set{maps: map[string]*ebpf.Map{}, layouts: latencyLayouts}}
	for name := range latencyLayouts {
		l.set.maps[name] = collection.DetachMap(name)
	}
	return l, collection.DetachProgram(bpf.LatencyProgNettbLeaving), collection.DetachProgram(bpf.LatencyProgNettbArriving), nil
}

// OpenLatency opens the maps that Pin left in dir. The error is os.ErrNotExist if they are gone, or of another layout.
func OpenLatency(dir string) (*Latency, error) {
	l := &Latency{Set{maps: map[string]*ebpf.Map{}, layouts: latencyLayouts}}
	for name, layout := range latencyLayouts {
		m, err := ebpf.LoadPinnedMap(filepath.Join(dir, pinName(name, layout)), nil)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("open map %s: %w", name, err), l.Close())
		}
		l.set.maps[name] = m
	}
	return l, nil
}

// Pin makes the maps last in dir, in place of anything there.
func (l *Latency) Pin(dir string) error { return l.set.Pin(dir) }

// Close releases the maps.
func (l *Latency) Close() error { return l.set.Close() }

// LoadTap loads the filter for a packet socket that notes when timed packets have left their queue.
func (l *Latency) LoadTap() (*ebpf.Program, error) {
	compiled, err := latencySpec()
	if err != nil {
		return nil, err
	}
	spec := compiled.Programs[bpf.LatencyProgNettbTap].Copy()
	for _, name := range []string{bpf.LatencyMapHead, bpf.LatencyMapConnections, bpf.LatencyMapTotals} {
		if err := spec.Instructions.AssociateMap(name, l.set.maps[name]); err != nil {
			return nil, err
		}
	}
	program, err := ebpf.NewProgram(spec)
	if err != nil {
		return nil, fmt.Errorf("load the tap: %w", err)
	}
	return program, nil
}
