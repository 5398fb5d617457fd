package prune

import (
	"encoding/binary"
	"math"
	"math/bits"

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
	program   program
	constants Constants
	known     map[int32]*registers // on every way to a target
	pending   []int32
}

// fold marks the steps that can be reached, and notes those whose result is known.
func (p program) fold(constants Constants) {
	f := folder{program: p, constants: constants, known: map[int32]*registers{}}
	f.reach(0, registers{})
	for len(f.pending) > 0 {
		start := f.pending[0]
		f.pending = f.pending[1:]
		f.walk(start, *f.known[start])
	}
}

// reach notes one more way to a target. If that makes less known there, its steps are walked again.
func (f *folder) reach(target int32, with registers) {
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

func (f *folder) walk(i int32, r registers) {
	for {
		s := &f.program[i]
		s.finding = finding{isReached: true, isKept: true}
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
		s.alwaysJumps = true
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
	for written := uint16(s.writes()); written != 0; written &= written - 1 {
		r[bits.TrailingZeros16(written)] = result
	}
	s.result = result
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
