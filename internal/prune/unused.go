package prune

import "github.com/cilium/ebpf/asm"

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
	case s.OpCode.JumpOp() == asm.Ja || s.OpCode.IsDWordLoad():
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

// dropUnused drops the steps whose result nothing reads, such as the loads for a jump that is gone.
func (p program) dropUnused() {
	needed := make([]registerSet, len(p)+1) // before each step
	after := func(i int) (set registerSet) {
		if p[i].goesOn() {
			set = needed[i+1]
		}
		if p[i].isKept && p[i].isJump() {
			set |= needed[p[i].target]
		}
		return set
	}
	isUnused := func(i int) bool { return !p[i].isKept || p[i].onlyComputes() && after(i)&p[i].writes() == 0 }
	for hasGrown := true; hasGrown; {
		hasGrown = false
		for i := len(p) - 1; i >= 0; i-- {
			if !p[i].isReached {
				continue
			}
			set := after(i)
			if !isUnused(i) {
				set = set&^p[i].writes() | p[i].reads()
			}
			hasGrown, needed[i] = hasGrown || set != needed[i], set
		}
	}
	for i := range p {
		p[i].isKept = !isUnused(i)
	}
}
