package maps

import (
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/nettb/nettb/bpf"
)

// object is a compiled program. The spec is copied for each load, so its instructions are kept apart.
type object struct {
	spec         *ebpf.CollectionSpec
	instructions asm.Instructions
	tagger       *ebpf.ProgramSpec // nil in the plain object
}

// embedded is the program with every feature, and embeddedPlain that of bpf/plain.c. Their maps are the same.
var (
	embedded      = sync.OnceValues(func() (object, error) { return readObject(bpf.LoadNettb) })
	embeddedPlain = sync.OnceValues(func() (object, error) { return readObject(bpf.LoadPlain) })
)

// object returns the plain program, if that has all that the config needs.
func (c Config) object() (object, error) {
	if setup := c.setup(); setup == plainPart(setup) {
		return embeddedPlain()
	}
	return embedded()
}

// plainPart keeps the members of struct setup that the plain program reads.
func plainPart(all bpf.NettbSetup) bpf.NettbSetup {
	return bpf.NettbSetup{
		Generation: all.Generation, JiffyNs: all.JiffyNs, Qdisc: all.Qdisc, TableEntries: all.TableEntries, Line: all.Line, Nat: all.Nat,
		LinkHeader: all.LinkHeader, Simulates: all.Simulates, KeepsFlows: all.KeepsFlows, HasFlowBuckets: all.HasFlowBuckets,
		AtIngress: all.AtIngress, MeetsDecrypted: all.MeetsDecrypted, HandsBack: all.HandsBack, HasShareBy: all.HasShareBy,
		HasLeases: all.HasLeases, Stamps: all.Stamps,
	}
}

// readObject leaves out the maps' types and the program's source lines. Only debugging tools read
// them, and loading them costs each limit time and memory.
func readObject(load func() (*ebpf.CollectionSpec, error)) (object, error) {
	spec, err := load()
	if err != nil {
		return object{}, err
	}
	if exported := spec.Variables[bpf.NettbVarExported]; exported != nil {
		delete(spec.Maps, exported.SectionName)
		delete(spec.Variables, bpf.NettbVarExported)
	}
	spec.Types = nil
	for _, m := range spec.Maps {
		m.Key, m.Value = nil, nil
	}
	for _, variable := range spec.Variables {
		variable.Type = nil
	}
	program := spec.Programs[bpf.NettbProgNettb]
	instructions := program.Instructions
	for i := range instructions {
		if instructions[i].Source() != nil {
			instructions[i] = instructions[i].WithSource(nil)
		}
	}
	program.Instructions = nil
	tagger := spec.Programs[bpf.NettbProgNettbTag]
	delete(spec.Programs, bpf.NettbProgNettbTag)
	return object{spec, instructions, tagger}, nil
}
