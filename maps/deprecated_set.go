package maps

import (
	"errors"
	"time"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/datapath"
)

var errNotLoaded = errors.New("no maps are open: get them from Load, Open or NewSimulator")

// Set is the maps of one limit.
//
// Deprecated: use package loader.
type Set struct{ open *datapath.Set }

// Tally is the accounts of a target or of a rule.
//
// Deprecated: use loader.Stats.
type Tally struct {
	Counters
	// Debt is how long the shared bucket needs to get back to any credit: a shaper's queue delay.
	Debt time.Duration
	// FlowsCreated counts the entries ever made in the flow table. Only the target's has it.
	FlowsCreated uint64
}

// Load loads the program for config, with its policy in place. It takes over the buckets,
// counters and flows of previous, which may be nil and stays usable.
//
// Deprecated: use loader.Loader.Apply.
func Load(config Config, previous *Set) (*Set, *ebpf.Program, error) {
	converted, err := config.convert()
	if err != nil {
		return nil, nil, err
	}
	set, program, err := datapath.Load(converted, previous.orNil())
	if err != nil {
		return nil, nil, err
	}
	return &Set{set}, program, nil
}

// Open opens the maps that Pin left in dir.
//
// Deprecated: use loader.Loader.Stats and loader.Loader.Flows.
func Open(dir string) (*Set, error) {
	set, err := datapath.Open(dir)
	if err != nil {
		return nil, err
	}
	return &Set{set}, nil
}

func (s *Set) orNil() *datapath.Set {
	if s == nil {
		return nil
	}
	return s.open
}

// use runs work on the open maps, with the config converted.
func (s *Set) use(config Config, work func(*datapath.Set, datapath.Config) error) error {
	if s.orNil() == nil {
		return errNotLoaded
	}
	converted, err := config.convert()
	if err != nil {
		return err
	}
	return work(s.open, converted)
}

// Pin makes the maps last in dir, a folder on a bpffs, in place of anything there.
func (s *Set) Pin(dir string) error {
	return s.use(Config{}, func(set *datapath.Set, _ datapath.Config) error { return set.Pin(dir) })
}

// Close releases the maps. Those that are pinned or in use by a program stay.
func (s *Set) Close() error {
	if s.orNil() == nil {
		return nil
	}
	return s.open.Close()
}

// Publish puts config in force in one step. It must have the Shape that the program was loaded for.
func (s *Set) Publish(config Config) error { return s.use(config, (*datapath.Set).Publish) }

// PolicyID returns the kernel's id of the policy in force. Each Publish gives a new one.
func (s *Set) PolicyID() (id uint32, err error) {
	err = s.use(Config{}, func(set *datapath.Set, _ datapath.Config) error {
		id, err = set.PolicyID()
		return err
	})
	return id, err
}

// Total returns the accounts of the whole target, its rules included.
func (s *Set) Total() (Tally, error) { return s.tally((*datapath.Set).Total) }

// Rule returns the accounts of the rule in a slot.
func (s *Set) Rule(slot uint32) (Tally, error) {
	return s.tally(func(set *datapath.Set) (datapath.Tally, error) { return set.Rule(slot) })
}

func (s *Set) tally(read func(*datapath.Set) (datapath.Tally, error)) (Tally, error) {
	if s.orNil() == nil {
		return Tally{}, errNotLoaded
	}
	tally, err := read(s.open)
	return Tally{Counters: tally.Counters, Debt: tally.Debt, FlowsCreated: tally.FlowsCreated}, err
}

// Flows reads the flow table, in no order. It takes the rules' names from config.
func (s *Set) Flows(config Config) ([]Flow, error) { return s.AppendFlows(nil, config) }

// AppendFlows is Flows for a caller that has memory ready.
func (s *Set) AppendFlows(flows []Flow, config Config) (all []Flow, err error) {
	err = s.use(config, func(set *datapath.Set, config datapath.Config) error {
		all, err = set.AppendFlows(flows, config)
		return err
	})
	return all, err
}

// TableUse returns how many entries of the flow table are in use, and how many it has.
func (s *Set) TableUse() (used, size uint32, err error) {
	if s.orNil() == nil {
		return 0, 0, errNotLoaded
	}
	return s.open.TableUse()
}
