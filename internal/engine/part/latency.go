package part

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// latency measures round trips: a program on each side of the limit's interfaces, and their maps.
type latency struct {
	idle
	loaded map[record.PartName]*ebpf.Program // empty if the running ones stay
}

const leavingPart, arrivingPart record.PartName = "latency-leaving", "latency-arriving"

var latencySides = map[record.PartName]policy.Direction{leavingPart: policy.Egress, arrivingPart: policy.Ingress}

// LatencyFolder returns where a revision's round trips are measured, below its pins, or nothing.
func LatencyFolder(rev *record.Revision) string {
	if part := rev.Part(leavingPart); part != nil && part.Program != nil {
		return part.Program.Folder
	}
	return ""
}

// OpenLatency fails with os.ErrNotExist if the revision measures no round trips.
func OpenLatency(pins string, rev *record.Revision) (*maps.Latency, error) {
	if LatencyFolder(rev) == "" {
		return nil, os.ErrNotExist
	}
	return maps.OpenLatency(filepath.Join(pins, LatencyFolder(rev)))
}

func (*latency) Plan(c *Change) error {
	if !c.Next.Limit.MeasuresLatency() || c.Next.IsPending() {
		return nil
	}
	for name, direction := range latencySides {
		var sides []target.Side
		for _, side := range c.At.Sides {
			sides = append(sides, target.Side{Device: side.Device, Direction: direction})
		}
		hooks, err := target.ChooseHooks(sides, c.Previous.Attached())
		if err != nil {
			return err
		}
		for i := range hooks {
			hooks[i].Role, hooks[i].IsLate = "latency", true
		}
		c.Next.Parts[name] = &record.Part{Hooks: hooks}
	}
	return nil
}

func (p *latency) Build(c *Change) error {
	next, old := c.Next.Part(leavingPart), c.Previous.Part(leavingPart)
	if next == nil {
		return nil
	}
	config, err := Config(c.Next)
	if err != nil {
		return err
	}
	variant := fmt.Sprintf("%s-%d", bpf.Build(), config.MaxFlows)
	if old != nil && c.MayKeep && hook.Same(old.Hooks, next.Hooks) && old.Program.Variant == variant {
		for name := range latencySides {
			c.Next.Part(name).Program = c.Previous.Part(name).Program
		}
		return nil
	}
	set, leaving, arriving, err := maps.LoadLatency(config.MaxFlows, !config.NoEthernet)
	if err != nil {
		return err
	}
	defer set.Close()
	p.loaded = map[record.PartName]*ebpf.Program{leavingPart: leaving, arrivingPart: arriving}
	folder := fmt.Sprintf("latency-%d", c.Next.Serial)
	for name, loaded := range p.loaded {
		program, err := describe(loaded)
		if err != nil {
			return err
		}
		program.Folder, program.Variant = folder, variant
		c.Next.Part(name).Program = program
	}
	return set.Pin(filepath.Join(c.Pins, folder))
}

// Prepare attaches the programs ahead of the switch, as they change no packet's fate.
func (p *latency) Prepare(c *Change) error {
	for name, loaded := range p.loaded {
		if err := c.attach(c.Next.Part(name).Hooks, loaded); err != nil {
			return err
		}
	}
	return nil
}

func (p *latency) Close() {
	for _, loaded := range p.loaded {
		_ = loaded.Close()
	}
}

func (*latency) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	if rev.Part(leavingPart) == nil {
		return nil
	}
	for name := range latencySides {
		if _, err := l.examineHooks("the program that measures its round trips", rev.Part(name), found); err != nil {
			return err
		}
	}
	set, err := OpenLatency(l.Pins, rev)
	if errors.Is(err, os.ErrNotExist) {
		if !IsOutdated(rev) {
			found.Fail("the pins of its round trips are gone" + RepairAdvice)
		}
		return nil
	} else if err != nil {
		return err
	}
	defer set.Close()
	found.Line, err = set.Report()
	return err
}
