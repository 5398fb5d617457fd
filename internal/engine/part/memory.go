package part

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/maps"
)

// fitTables refuses a max-flows that has just been typed, if the machine cannot afford it. One that
// was stored gets smaller tables instead, as nobody may be there to mend it.
func fitTables(c *Change) error {
	const fewestFlows = 256
	next, previous := c.Next, c.Previous
	if next.Limit.MaxFlows == 0 {
		return nil
	}
	isStored := next.Source.Origin != record.FromSet && !next.Edited
	if previous != nil && previous.Limit.MaxFlows == next.Limit.MaxFlows {
		next.FittedFlows, isStored = previous.FittedFlows, true
	}
	config, err := Config(next)
	if err != nil {
		return err
	}
	err = config.CheckMemory()
	shortage, isShort := errors.AsType[*maps.ShortageError](err)
	switch {
	case isShort && hasTablesFor(c, config):
		return nil
	case isShort && isStored:
		next.FittedFlows = max(shortage.Fitting/2, fewestFlows) // leaves room for the other direction
		return nil
	default:
		return err
	}
}

// hasTablesFor reports whether the running program's tables will serve config.
func hasTablesFor(c *Change, config maps.Config) bool {
	set, err := OpenMaps(c.Pins, c.Previous)
	if err != nil {
		return false
	}
	defer set.Close()
	return set.HasTablesFor(config)
}

// Memory returns the bytes that a revision's programs and their maps take, by the kernel's own account.
func Memory(rev *record.Revision) (bytes uint64, err error) {
	maps := map[ebpf.MapID]bool{}
	for name, part := range rev.Parts {
		if part.Program == nil {
			continue
		}
		info, err := programInfo(part.Program.ID)
		if err != nil {
			return 0, fmt.Errorf("measure the %s: %w", name, err)
		}
		locked, _ := info.Memlock()
		bytes += locked
		used, _ := info.MapIDs()
		for _, id := range used {
			maps[id] = true
		}
		if part.Program.Policy != 0 {
			maps[ebpf.MapID(part.Program.Policy)] = true
		}
	}
	for id := range maps {
		info, err := mapInfo(id)
		if err != nil {
			return 0, fmt.Errorf("measure map %d: %w", id, err)
		}
		locked, _ := info.Memlock()
		bytes += locked
	}
	return bytes, nil
}

func programInfo(id ebpf.ProgramID) (*ebpf.ProgramInfo, error) {
	program, err := ebpf.NewProgramFromID(id)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	return program.Info()
}

func mapInfo(id ebpf.MapID) (*ebpf.MapInfo, error) {
	m, err := ebpf.NewMapFromID(id)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	return m.Info()
}
