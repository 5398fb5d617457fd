package part

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/maps"
)

const retryAdvice = "try again, or else clear it and set it again"

// program is the kernel program with its maps, on some hooks. The limiter and the guard are each
// one, with a config of their own.
type program struct {
	idle
	config   maps.Config
	next     *record.Part // nil if the limit has no such program
	set      *maps.Set
	loaded   *ebpf.Program // nil if the running one takes the new policy
	previous *maps.Set     // the maps of the program that loaded replaces, or nil
}

// build loads and pins a new program, unless the running one can take the new policy.
func (p *program) build(c *Change, name record.PartName, config maps.Config) error {
	p.config, p.next = config, c.Next.Part(name)
	old := c.Previous.Part(name)
	previous, err := openMaps(c.Pins, old)
	// With its pins gone, a limit starts afresh. Pins that are there hold counters, and are not given up.
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w; %s", err, retryAdvice)
	}
	variant := config.Variant()
	if previous != nil && c.MayKeep && hook.Same(old.Hooks, p.next.Hooks) && old.Program.Variant == variant {
		p.set, p.next.Program = previous, new(*old.Program)
		return nil
	}
	p.previous = previous
	if p.set, p.loaded, err = maps.Load(config, previous); err != nil {
		return err
	}
	if p.next.Program, err = describe(p.loaded); err != nil {
		return err
	}
	built := p.next.Program
	built.Folder, built.Variant = fmt.Sprintf("%s-%d", name, c.Next.Serial), variant
	if built.Policy, err = p.set.PolicyID(); err != nil {
		return err
	}
	return p.set.Pin(filepath.Join(c.Pins, built.Folder))
}

func describe(loaded *ebpf.Program) (*record.Program, error) {
	info, err := loaded.Info()
	if err != nil {
		return nil, err
	}
	id, _ := info.ID()
	return &record.Program{Build: bpf.Build(), ID: id}, nil
}

// Switch attaches the new program, or else gives the running one the new policy.
func (p *program) Switch(c *Change) (err error) {
	switch {
	case p.next == nil:
		return nil
	case p.loaded != nil:
		if err := p.set.CatchUp(); err != nil {
			return err
		}
		return c.attach(p.next.Hooks, p.loaded)
	}
	if err := p.set.Publish(p.config); err != nil {
		return err
	}
	p.next.Program.Policy, err = p.set.PolicyID()
	return err
}

func (p *program) Close() {
	for _, set := range []*maps.Set{p.set, p.previous} {
		if set != nil {
			_ = set.Close()
		}
	}
	_ = p.loaded.Close()
}

// examineProgram checks that the program runs on its hooks, with the recorded policy.
func examineProgram(l *Limit, what string, part *record.Part, found *Findings) error {
	if part == nil {
		return nil
	}
	missing, err := l.examineHooks(what, part, found)
	if err != nil {
		return err
	}
	// A container that has left one of its networks is still limited on the others.
	if len(missing) > 0 && len(missing) == len(part.Hooks) {
		found.IsGone = true
		found.Fail(target.WhyGone(l.Target, missing[0]))
	}
	switch id, isFull, err := readProgram(l.Pins, part); {
	case errors.Is(err, os.ErrNotExist):
		found.Fail("the pins of its maps are gone" + RepairAdvice)
	case err != nil:
		return fmt.Errorf("its maps cannot be read: %w; %s", err, retryAdvice)
	case id != part.Program.Policy:
		found.Fail("the policy in the kernel is not the recorded one" + RepairAdvice)
	case isFull && !slices.Contains(found.Notes, fullTableNote):
		found.Notes = append(found.Notes, fullTableNote)
	}
	return nil
}

const fullTableNote = "the flow table has been full in the last minute, so new flows and addresses share one bucket; raise max-flows"

// openMaps fails with os.ErrNotExist if there is no such part, or its pins are gone.
func openMaps(pins string, part *record.Part) (*maps.Set, error) {
	if part == nil || part.Program == nil {
		return nil, os.ErrNotExist
	}
	return maps.Open(filepath.Join(pins, part.Program.Folder))
}

// readProgram returns the id of its policy, and whether its table is full.
func readProgram(pins string, part *record.Part) (policy uint32, isFull bool, err error) {
	set, err := openMaps(pins, part)
	if err != nil {
		return 0, false, err
	}
	defer set.Close()
	if policy, err = set.PolicyID(); err == nil {
		isFull, err = set.IsTableFull()
	}
	return policy, isFull, err
}

// IsOutdated reports whether a revision runs a program of another build.
func IsOutdated(rev *record.Revision) bool {
	for _, part := range rev.Parts {
		if part.Program != nil && part.Program.Build != bpf.Build() {
			return true
		}
	}
	return false
}
