package prune

import (
	"slices"

	"github.com/cilium/ebpf/asm"
)

// placeSet has a bit for each place.
type placeSet uint64

const (
	arguments    placeSet = 1<<asm.R1 | 1<<asm.R2 | 1<<asm.R3 | 1<<asm.R4 | 1<<asm.R5
	allRegisters placeSet = 1<<asm.RFP - 1
)

// writes returns the places that a step may change.
func (s *step) writes() placeSet {
	switch class := s.OpCode.Class(); {
	case s.looksUpSingle():
		return 1 << asm.R0
	case s.OpCode.JumpOp() == asm.Call:
		return 1<<asm.R0 | arguments
	case s.isSpill():
		return 1 << s.spill
	case class.IsLoad() || class.IsALU():
		return 1 << s.Dst
	case s.OpCode.Mode() == asm.AtomicMode:
		return 1<<asm.R0 | 1<<s.Src
	default:
		return 0
	}
}

// reads returns the places that a step may depend on.
func (s *step) reads() placeSet {
	class, source := s.OpCode.Class(), placeSet(0)
	if s.OpCode.Source() == asm.RegSource && s.operand.kind != number {
		source = 1 << s.Src
	}
	switch {
	case s.looksUpSingle():
		return 0
	case s.OpCode.JumpOp() == asm.Call:
		return arguments
	case s.OpCode.JumpOp() == asm.Exit:
		return 1 << asm.R0
	case s.OpCode.JumpOp() == asm.Ja || s.OpCode.IsDWordLoad() || s.alwaysJumps || s.result.kind == number:
		return 0
	case class == asm.LdXClass:
		return 1<<s.Src | 1<<s.spill
	case s.OpCode.Mode() == asm.AtomicMode:
		return 1<<asm.R0 | 1<<s.Dst | 1<<s.Src | 1<<s.spill
	case s.spillsWhole():
		return 1 << s.Src
	case s.isSpill(): // the rest of its place stays
		return 1<<s.Src | 1<<s.spill
	case class.IsStore():
		return 1<<s.Dst | 1<<s.Src
	case s.OpCode.ALUOp() == asm.Mov:
		return source
	default:
		return 1<<s.Dst | source
	}
}

func (s *step) isSpill() bool {
	return s.spill != noPlace && s.OpCode.Class().IsStore() && s.OpCode.Mode() == asm.MemMode
}

// onlyComputes reports whether a step does nothing but set its place. The first of a function
// also names it.
func (s *step) onlyComputes() bool {
	class := s.OpCode.Class()
	return (class.IsALU() || class.IsLoad() || s.isSpill() || s.looksUpSingle()) && s.Symbol() == ""
}

// use is all that dropUnused needs to know of a step that is reached.
type use struct {
	index, target  int32
	reads, writes  placeSet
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
				goesOn: s.goesOn(), jumps: s.isJump() && (s.isKept || !s.goesOn()), isKept: s.isKept, isPure: s.onlyComputes(),
			})
		}
	}
	needed := make([]placeSet, len(p)+1) // before each step
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for _, u := range uses {
			var set placeSet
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
		if s.isKept && s.isJump() && s.Symbol() == "" && int(s.target) > i && s.target <= next {
			s.isKept = false
		}
		if s.isKept {
			next = int32(i)
		}
	}
}
