// Package prune cuts from a BPF program the code that its load-time constants switch off.
//
// The kernel's verifier does so too, but only after several passes over all of it, and it leaves
// the loads of the constants behind. Pruning first shortens both the load and each packet's way.
// What is left is verified as usual.
package prune

import (
	"fmt"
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
// A program with an instruction that it does not know is refused with ErrUnknown.
func Program(original asm.Instructions, constants Constants) (asm.Instructions, error) {
	for i := range original {
		if !isKnown(&original[i]) {
			return nil, fmt.Errorf("instruction %d (%v): %w", i, original[i].OpCode, ErrUnknown)
		}
	}
	p := newProgram(original)
	p.fold(constants)
	p.dropUnused()
	p.dropIdleJumps()
	return p.assemble(), nil
}

// step is an instruction and what has been found out about it. It is kept small, as a process that
// prunes once spends most of that time on fresh memory.
type step struct {
	*asm.Instruction
	// target is the index of the step that it jumps to or calls.
	target int32
	// isTarget says that something leads here besides the step before.
	isTarget bool
	finding
}

type finding struct {
	// result is what it puts in its register, if that is always the same.
	result value
	// isKept is false for a step that is never reached, or that has no effect.
	isReached, isKept bool
	alwaysJumps       bool
}

type program []step

func newProgram(instructions asm.Instructions) program {
	p := make(program, len(instructions))
	functions, offsets := map[string]int32{}, make([]int32, len(p))
	offset := int32(0)
	for i := range p {
		p[i], offsets[i] = step{Instruction: &instructions[i]}, offset
		offset += int32(p[i].Width())
		if name := p[i].Symbol(); name != "" {
			functions[name], p[i].isTarget = int32(i), true
		}
	}
	for i := range p {
		switch s := &p[i]; {
		case s.IsFunctionReference():
			s.target = functions[s.Reference()]
		case s.isJump():
			target, _ := slices.BinarySearch(offsets, offsets[i]+1+int32(s.Offset))
			s.target, p[target].isTarget = int32(target), true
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
	return op != asm.Ja && op != asm.Exit && !s.alwaysJumps
}

// assemble lists the steps that are kept. A jump to one that is not lands on the next that is.
func (p program) assemble() asm.Instructions {
	offsets, count := make([]int32, len(p)+1), 0
	for i := range p {
		if offsets[i+1] = offsets[i]; p[i].isKept {
			offsets[i+1] += int32(p[i].Width())
			count++
		}
	}
	kept := make(asm.Instructions, 0, count)
	for i := range p {
		s := &p[i]
		if !s.isKept {
			continue
		}
		instruction := *s.Instruction
		if s.result.kind == number {
			instruction = asm.Mov.Imm32(s.Dst, s.result.n).WithMetadata(s.Metadata)
		} else if s.alwaysJumps {
			instruction = asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}
		}
		if s.isJump() {
			instruction.Offset = int16(offsets[s.target] - offsets[i] - 1)
		}
		kept = append(kept, instruction)
	}
	return kept
}
