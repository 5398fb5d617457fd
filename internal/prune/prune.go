// Package prune cuts from a BPF program the code that its load-time constants switch off.
//
// The kernel's verifier does so too, but only after several passes over all of it, and it leaves
// the loads of the constants behind. Pruning first shortens both the load and each packet's way.
// What is left is verified as usual.
package prune

import (
	"slices"

	"github.com/cilium/ebpf/asm"
)

// Constants are the bytes of a read-only section, in the machine's order.
type Constants struct {
	Section string
	Bytes   []byte
}

// Program returns a program that does the same, given the constants. It starts at the first
// instruction, and each of its functions starts with a symbol. The original is not changed.
// It knows the instructions that clang emits for -mcpu=v3, but for the legacy loads from a packet.
func Program(original asm.Instructions, constants Constants) asm.Instructions {
	p := newProgram(original)
	p.fold(constants)
	p.dropUnused()
	return p.assemble()
}

// step is an instruction with its successors as indexes, so that others can be dropped around it.
type step struct {
	asm.Instruction
	// target is where it jumps to or what it calls, or none.
	target int
	// isTarget says that something leads here besides the step before.
	isTarget bool
	// isKept is false for a step that is never reached, or that has no effect.
	isKept    bool
	isReached bool
}

const none = -1

type program []step

func newProgram(instructions asm.Instructions) program {
	p := make(program, len(instructions))
	functions, offsets := map[string]int{}, make([]int, len(p))
	for i, offset := 0, 0; i < len(p); i++ {
		p[i], offsets[i] = step{Instruction: instructions[i], target: none}, offset
		offset += int(p[i].Width())
		if name := p[i].Symbol(); name != "" {
			functions[name], p[i].isTarget = i, true
		}
	}
	for i := range p {
		switch s := &p[i]; {
		case s.IsFunctionReference():
			s.target = functions[s.Reference()]
		case s.isJump():
			s.target, _ = slices.BinarySearch(offsets, offsets[i]+1+int(s.Offset))
			p[s.target].isTarget = true
		}
	}
	return p
}

func (s *step) isJump() bool {
	op := s.OpCode.JumpOp()
	return s.OpCode.Class().IsJump() && op != asm.Call && op != asm.Exit
}

// goesOn reports whether the next step can follow this one.
func (s *step) goesOn() bool {
	op := s.OpCode.JumpOp()
	return op != asm.Ja && op != asm.Exit
}

// assemble lists the steps that are kept. A jump to one that is not lands on the next that is.
func (p program) assemble() asm.Instructions {
	offsets, count := make([]int, len(p)+1), 0
	for i := range p {
		if offsets[i+1] = offsets[i]; p[i].isKept {
			offsets[i+1] += int(p[i].Width())
			count++
		}
	}
	kept := make(asm.Instructions, 0, count)
	for i := range p {
		if s := &p[i]; s.isKept {
			if s.isJump() {
				s.Offset = int16(offsets[s.target] - offsets[i] - 1)
			}
			kept = append(kept, s.Instruction)
		}
	}
	return kept
}
