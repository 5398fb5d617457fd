package part

import (
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/record"
)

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
