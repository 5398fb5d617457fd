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
	// Single names an array whose one entry the program only looks up by its key, so it has a fixed address.
	Single string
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
	p.findSpills()
	p.fold(constants)
	// A test that guards only what is gone goes too, and then what it has read.
	for range 2 {
		p.dropUnused()
		p.dropIdleJumps()
	}
	p.closeLoopsByJumps()
	return p.assemble(constants), nil
}

// step is an instruction and what has been found out about it. It is kept small, as a process that
// prunes once spends most of that time on fresh memory.
type step struct {
	*asm.Instruction
	// target is the index of the step that it jumps to or calls.
	target int32
	// isTarget says that something leads here besides the step before.
	isTarget bool
	// spill is the word of the stack that it loads or stores, if that is followed.
	spill place
	// needsJump says that a jump to the next step has to follow it.
	needsJump bool
	finding
}

type finding struct {
	// result is what it puts in its register, if that is always the same.
	result value
	// operand is what its source register holds, if that can be written into the instruction.
	operand value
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

// looksUpSingle reports whether the step is a lookup that a load of the entry's address replaces.
func (s *step) looksUpSingle() bool { return s.result.kind == singleEntry && s.IsBuiltinCall() }

func (s *step) finalWidth() int32 {
	width := int32(s.Width())
	if s.looksUpSingle() {
		width = 2
	}
	if s.needsJump {
		width++
	}
	return width
}

// assemble lists the steps that are kept. A jump to one that is not lands on the next that is.
func (p program) assemble(constants Constants) asm.Instructions {
	offsets, count := make([]int32, len(p)+1), 0
	for i := range p {
		if offsets[i+1] = offsets[i]; p[i].isKept {
			offsets[i+1] += p[i].finalWidth()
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
		switch {
		case s.result.kind == number:
			instruction = asm.Mov.Imm32(s.Dst, s.result.n).WithMetadata(s.Metadata)
		case s.looksUpSingle():
			instruction = asm.LoadMapValue(asm.R0, 0, 0).WithReference(constants.Single)
		case s.alwaysJumps:
			instruction = asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}
		case s.operand.kind == number:
			instruction.OpCode, instruction.Src, instruction.Constant = s.OpCode.SetSource(asm.ImmSource), 0, int64(s.operand.n)
		}
		if s.isJump() {
			instruction.Offset = int16(offsets[s.target] - offsets[i] - 1)
		}
		if kept = append(kept, instruction); s.needsJump {
			kept = append(kept, asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)})
		}
	}
	return kept
}
