package prune

import "github.com/cilium/ebpf/asm"

// A place is a register, or after those one of the first words of the stack.
type place = asm.Register

const (
	places    = 64
	wordBytes = 8
	// noPlace stands for memory that is not followed. No step changes this register.
	noPlace = asm.RFP
)

// findSpills gives each load and store of a spilled register its place. The compiler puts those
// below all variables whose address it takes, so only the function itself can reach them.
func (p program) findSpills() {
	for start, end := 0, 1; start < len(p); start, end = end, end+1 {
		for end < len(p) && p[end].Symbol() == "" {
			end++
		}
		function := p[start:end]
		lowest := function.lowestAddress()
		for i := range function {
			s := &function[i]
			class := s.OpCode.Class()
			word := (-int(s.Offset) + wordBytes - 1) / wordBytes
			isOnStack := class == asm.LdXClass && s.Src == asm.RFP || class.IsStore() && s.Dst == asm.RFP
			if s.spill = noPlace; isOnStack && -(word-1)*wordBytes <= lowest && int(asm.RFP)+word < places {
				s.spill = asm.RFP + place(word)
			}
		}
	}
}

// lowestAddress returns the lowest offset on the stack to which a function makes a pointer.
func (p program) lowestAddress() (lowest int) {
	const wholeStack = -512
	for i := range p {
		s := &p[i]
		if s.Src != asm.RFP || s.OpCode.Class() == asm.LdXClass {
			continue
		}
		if s.OpCode != asm.Mov.Op(asm.RegSource) || i+1 == len(p) {
			return wholeStack
		}
		next := &p[i+1]
		if next.OpCode != asm.Add.Op(asm.ImmSource) || next.Dst != s.Dst {
			return wholeStack
		}
		lowest = min(lowest, int(next.Constant))
	}
	return lowest
}

// spillsWhole reports whether a step is a store that replaces all of its place.
func (s *step) spillsWhole() bool {
	return s.spill != noPlace && s.OpCode == asm.StoreMemOp(asm.DWord)
}

// spilled is what a store leaves in its place.
func (s *step) spilled(source value) value {
	switch {
	case s.spillsWhole():
		return source
	case s.OpCode == asm.StoreMemOp(asm.Word) && s.Offset%wordBytes == 0 && source.kind == number:
		return value{lowHalf, source.n}
	default:
		return value{}
	}
}

// reloaded is what a load gets from its place.
func (s *step) reloaded(held value) value {
	switch size := s.OpCode.Size(); {
	case size == asm.DWord && held.kind != lowHalf:
		return held
	case size == asm.Word && s.Offset%wordBytes == 0 && (held.kind == number || held.kind == lowHalf):
		return value{number, held.n}
	default:
		return value{}
	}
}
