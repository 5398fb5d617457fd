package prune

import (
	"slices"

	"github.com/cilium/ebpf/asm"
)

// registerSet has a bit for each register.
type registerSet uint16

const arguments registerSet = 1<<asm.R1 | 1<<asm.R2 | 1<<asm.R3 | 1<<asm.R4 | 1<<asm.R5

// writes returns the registers that a step may change.
func (s *step) writes() registerSet {
	switch class := s.OpCode.Class(); {
	case s.OpCode.JumpOp() == asm.Call:
		return 1<<asm.R0 | arguments
	case class.IsLoad() || class.IsALU():
		return 1 << s.Dst
	case s.OpCode.Mode() == asm.AtomicMode:
		return 1<<asm.R0 | 1<<s.Src
	default:
		return 0
	}
}

// reads returns the registers that a step may depend on.
func (s *step) reads() registerSet {
	class, source := s.OpCode.Class(), registerSet(0)
	if s.OpCode.Source() == asm.RegSource {
		source = 1 << s.Src
	}
	switch {
	case s.OpCode.JumpOp() == asm.Call:
		return arguments
	case s.OpCode.JumpOp() == asm.Exit:
		return 1 << asm.R0
	case s.OpCode.JumpOp() == asm.Ja || s.OpCode.IsDWordLoad() || s.alwaysJumps || s.result.kind == number:
		return 0
	case class == asm.LdXClass:
		return 1 << s.Src
	case s.OpCode.Mode() == asm.AtomicMode:
		return 1<<asm.R0 | 1<<s.Dst | 1<<s.Src
	case class.IsStore():
		return 1<<s.Dst | 1<<s.Src
	case s.OpCode.ALUOp() == asm.Mov:
		return source
	default:
		return 1<<s.Dst | source
	}
}

// onlyComputes reports whether a step does nothing but set its register. The first of a function
// also names it.
func (s *step) onlyComputes() bool {
	class := s.OpCode.Class()
	return (class.IsALU() || class.IsLoad()) && s.Symbol() == ""
}

// use is all that dropUnused needs to know of a step that is reached.
type use struct {
	index, target  int32
	reads, writes  registerSet
	goesOn, jumps  bool
	isKept, isPure bool
}

// dropUnused drops the steps whose result nothing reads, such as the loads for a jump that is gone.
func (p program) dropUnused() {
	uses := make([]use, 0, len(p))
	for i := range slices.Backward(p) {
		if s := &p[i]; s.isReached {
			uses = append(uses, use{
				index: int32(i), target: s.target, reads: s.reads(), writes: s.writes(),
				goesOn: s.goesOn(), jumps: s.isKept && s.isJump(), isKept: s.isKept, isPure: s.onlyComputes(),
			})
		}
	}
	needed := make([]registerSet, len(p)+1) // before each step
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for _, u := range uses {
			var set registerSet
			if u.goesOn {
				set = needed[u.index+1]
			}
			if u.jumps {
				set |= needed[u.target]
			}
			isUsed := u.isKept && (!u.isPure || set&u.writes != 0)
			if p[u.index].isKept = isUsed; isUsed {
				set = set&^u.writes | u.reads
			}
			hasGrown, needed[u.index] = hasGrown || set != needed[u.index], set
		}
	}
}

// dropIdleJumps drops the jumps that now lead to the next step. The kernel would take them out one
// at a time, and move the rest of the program for each.
func (p program) dropIdleJumps() {
	next := int32(len(p)) // the first step after this one that is kept
	for i := range slices.Backward(p) {
		s := &p[i]
		if s.isKept && s.isJump() && !s.goesOn() && s.Symbol() == "" && int(s.target) > i && s.target <= next {
			s.isKept = false
		}
		if s.isKept {
			next = int32(i)
		}
	}
}
