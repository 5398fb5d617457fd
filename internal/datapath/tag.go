package datapath

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/nettb/nettb/bpf"
)

// A tag is kept in the low 15 bits of a packet's tc_index, which outlasts bridging, routing and NAT.
const tagMask = int(bpf.NettbScaleTAG_MASK)

// TagOf returns the tag of the packets that arrive on an interface. It depends on nothing else, so
// all limits agree on it. No interface has tag 0.
func TagOf(index int) uint16 { return uint16(index%tagMask + 1) }

// LoadTagger loads the program that gives each arriving packet the tag of its interface.
func LoadTagger() (*ebpf.Program, error) {
	const ifindex, tcIndex, tcClassid = 40, 44, 72 // in struct __sk_buff
	const goOn = -1
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Name: "nettb_tag", Type: ebpf.SchedCLS, License: "Dual MIT/GPL",
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R2, asm.R1, ifindex, asm.Word),
			asm.Mod.Imm(asm.R2, int32(tagMask)),
			asm.Add.Imm(asm.R2, 1),
			asm.LoadMem(asm.R3, asm.R1, tcIndex, asm.Word),
			asm.And.Imm(asm.R3, ^int32(tagMask)),
			asm.Or.Reg(asm.R2, asm.R3),
			asm.StoreMem(asm.R1, tcIndex, asm.R2, asm.Word),
			// The kernel copies this over tc_index if a later tcx program accepts the packet.
			asm.StoreMem(asm.R1, tcClassid, asm.R2, asm.Word),
			asm.Mov.Imm(asm.R0, goOn),
			asm.Return(),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("load the program that tags packets: %w", err)
	}
	return program, nil
}
