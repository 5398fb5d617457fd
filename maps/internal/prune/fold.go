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
	lowHalf     // a number in a word of the stack whose other half is unknown
	pointer     // to byte n of the constants
	singleMap   // the map Constants.Single
	singleEntry // a pointer to its entry
)

func numberOf(n int64) value {
	if n < 0 || n > math.MaxInt32 {
		return value{}
	}
	return value{number, int32(n)}
}

// registers holds what is known of each place.
type registers [places]value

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
	a, b, op := r[s.Dst], r.source(s), s.OpCode.JumpOp()
	if op == asm.Ja || b.kind != number || s.Symbol() != "" {
		return
	}
	if a.kind == singleEntry && b.n == 0 && (op == asm.JEq || op == asm.JNE) && s.OpCode.Class() == asm.JumpClass {
		a = value{number, 1}
	}
	if a.kind == number {
		s.alwaysJumps = holds(op, a.n, b.n)
		s.isKept = s.alwaysJumps
	} else {
		s.operand = b
	}
}

func holds(op asm.JumpOp, a, b int32) bool {
	switch op {
	case asm.JEq:
		return a == b
	case asm.JNE:
		return a != b
	case asm.JGT, asm.JSGT:
		return a > b
	case asm.JGE, asm.JSGE:
		return a >= b
	case asm.JLT, asm.JSLT:
		return a < b
	case asm.JLE, asm.JSLE:
		return a <= b
	default:
		return a&b != 0
	}
}

func (f *folder) execute(s *step, r *registers) {
	var result value
	switch class := s.OpCode.Class(); {
	case s.IsLoadFromMap() && s.Src == asm.PseudoMapValue && s.Reference() == f.constants.Section:
		result = value{pointer, int32(s.Constant >> 32)}
	case s.IsLoadFromMap() && s.Src == asm.PseudoMapFD && s.Reference() == f.constants.Single:
		result = value{kind: singleMap}
	case r[asm.R1].kind == singleMap && s.IsBuiltinCall() && s.Constant == int64(asm.FnMapLookupElem):
		result = value{kind: singleEntry}
	case s.spill != noPlace && class.IsStore():
		r[s.spill] = s.spilled(r[s.Src])
	case s.spill != noPlace:
		result = s.reloaded(r[s.spill])
	case class == asm.LdXClass && r[s.Src].kind == pointer:
		result = f.constants.load(int(r[s.Src].n)+int(s.Offset), s.OpCode.Size())
	case class.IsALU() && s.OpCode.ALUOp() != asm.Swap && s.OpCode.ALUOp() != asm.Neg:
		result = compute(s, r[s.Dst], r.source(s))
	}
	s.result = result
	for written := uint64(s.writes() & allRegisters); written != 0; written &= written - 1 {
		r[bits.TrailingZeros64(written)] = result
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

// compute returns the result of an operation on two operands, and notes a known source. It leaves a
// mask of 0 that the program spells out, as that is there to make one load depend on another.
func compute(s *step, a, b value) value {
	op, is64, isFromRegister := s.OpCode.ALUOp(), s.OpCode.Class() == asm.ALU64Class, s.OpCode.Source() == asm.RegSource
	switch zero := (value{number, 0}); {
	case op == asm.Mov && (b.kind == number || is64):
		return b
	case op == asm.And && (a == zero || b == zero && isFromRegister):
		return zero
	case b.kind != number:
		return value{}
	case (op == asm.Div || op == asm.Mod) && b.n == 0, (op == asm.LSh || op == asm.RSh || op == asm.ArSh) && b.n >= 32:
		return value{}
	}
	s.operand = b
	if a.kind != number {
		s.isKept = !is64 || b.n != 0 || op != asm.Add && op != asm.Sub && op != asm.Or || s.Symbol() != ""
		return value{}
	}
	return numberOf(apply(op, int64(a.n), int64(b.n)))
}

// apply returns -1 for an operation that it does not know.
func apply(op asm.ALUOp, a, b int64) int64 {
	switch op {
	case asm.And:
		return a & b
	case asm.Or:
		return a | b
	case asm.Xor:
		return a ^ b
	case asm.Add:
		return a + b
	case asm.Sub:
		return a - b
	case asm.Mul:
		return a * b
	case asm.LSh:
		return a << b
	case asm.RSh:
		return a >> b
	default:
		return -1
	}
}
