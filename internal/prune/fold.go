package prune

import (
	"encoding/binary"
	"math"

	"github.com/cilium/ebpf/asm"
)

// value is what a register is known to hold. A number is below 2^31, and so means the same at
// either width, with or without a sign.
type value struct {
	kind kind
	n    int32
}

type kind uint8

const (
	unknown kind = iota
	number
	pointer // to byte n of the constants
)

func numberOf(n int64) value {
	if n < 0 || n > math.MaxInt32 {
		return value{}
	}
	return value{number, int32(n)}
}

type registers [asm.RFP + 1]value

// folder follows the known values along every way through the program.
type folder struct {
	program, original program
	constants         Constants
	known             map[int]*registers // on every way to a target
	pending           []int
}

// fold marks the steps that can be reached, and replaces those whose result is known.
func (p program) fold(constants Constants) {
	f := folder{program: p, original: append(program(nil), p...), constants: constants, known: map[int]*registers{}}
	f.reach(0, registers{})
	for len(f.pending) > 0 {
		start := f.pending[0]
		f.pending = f.pending[1:]
		f.walk(start, *f.known[start])
	}
}

// reach notes one more way to a target. If that makes less known there, its steps are walked again.
func (f *folder) reach(target int, with registers) {
	known, isNew := f.known[target], f.known[target] == nil
	if isNew {
		known = new(with)
		f.known[target] = known
	}
	for i := range known {
		if known[i] != with[i] && known[i].kind != unknown {
			known[i], isNew = value{}, true
		}
	}
	if isNew {
		f.pending = append(f.pending, target)
	}
}

func (f *folder) walk(i int, r registers) {
	for {
		s := &f.program[i]
		*s = f.original[i]
		s.isReached, s.isKept = true, true
		if s.IsFunctionReference() {
			f.reach(s.target, registers{})
		}
		if !s.isJump() {
			f.execute(s, &r)
		} else if r.decide(s); s.isKept {
			f.reach(s.target, r)
		}
		if i++; !s.goesOn() {
			return
		} else if f.program[i].isTarget {
			f.reach(i, r)
			return
		}
	}
}

func (r *registers) source(s *step) value {
	if s.OpCode.Source() == asm.RegSource {
		return r[s.Src]
	}
	return numberOf(s.Constant)
}

// decide makes a jump that is always taken unconditional, and drops one that never is.
func (r *registers) decide(s *step) {
	a, b := r[s.Dst], r.source(s)
	if a.kind != number || b.kind != number || s.Symbol() != "" {
		return
	}
	switch op := s.OpCode.JumpOp(); {
	case op != asm.JEq && op != asm.JNE:
	case (a == b) == (op == asm.JEq):
		s.Instruction = asm.Instruction{OpCode: asm.Ja.Op(asm.ImmSource)}
	default:
		s.isKept = false
	}
}

func (f *folder) execute(s *step, r *registers) {
	var result value
	switch class := s.OpCode.Class(); {
	case s.IsLoadFromMap() && s.Src == asm.PseudoMapValue && s.Reference() == f.constants.Section:
		result = value{pointer, int32(s.Constant >> 32)}
	case class == asm.LdXClass && s.OpCode.Mode() == asm.MemMode && r[s.Src].kind == pointer:
		result = f.constants.load(int(r[s.Src].n)+int(s.Offset), s.OpCode.Size())
	case class.IsALU():
		result = compute(s, r[s.Dst], r.source(s))
	}
	written := s.writes()
	for i := range r {
		if written&(1<<i) != 0 {
			r[i] = result
		}
	}
	if result.kind == number {
		s.Instruction = asm.Mov.Imm32(s.Dst, result.n).WithMetadata(s.Metadata)
	}
}

func (c Constants) load(at int, size asm.Size) value {
	switch bytes := c.Bytes[at:]; size {
	case asm.Byte:
		return numberOf(int64(bytes[0]))
	case asm.Half:
		return numberOf(int64(binary.NativeEndian.Uint16(bytes)))
	case asm.Word:
		return numberOf(int64(binary.NativeEndian.Uint32(bytes)))
	default:
		return value{}
	}
}

// compute knows the few operations by which the compiler copies and combines flags.
func compute(s *step, a, b value) value {
	switch op := s.OpCode.ALUOp(); {
	case op == asm.Mov && (b.kind == number || s.OpCode.Class() == asm.ALU64Class):
		return b
	case a.kind != number || b.kind != number:
		return value{}
	case op == asm.And:
		return value{number, a.n & b.n}
	case op == asm.Or:
		return value{number, a.n | b.n}
	default:
		return value{}
	}
}
