package prune

import (
	"errors"

	"github.com/cilium/ebpf/asm"
)

// ErrUnknown is the error for an instruction whose effect this package might misjudge.
var ErrUnknown = errors.New("its effect is not known")

// isKnown accepts what clang emits for -mcpu=v3, but for the legacy loads from a packet and for
// pointers to functions. Later sets give old operations new meanings by their offset or their mode.
func isKnown(ins *asm.Instruction) bool {
	op := ins.OpCode
	switch class := op.Class(); {
	case class.IsALU():
		return ins.Offset == 0 && knownALU[op.ALUOp()]
	case class.IsJump():
		isLongJump := class == asm.Jump32Class && op.JumpOp() == asm.Ja
		return knownJumps[op.JumpOp()] && !isLongJump
	case class == asm.LdClass:
		return op.IsDWordLoad() && !ins.IsLoadOfFunctionPointer()
	case op.Mode() == asm.AtomicMode:
		return class == asm.StXClass && knownAtomics[op.AtomicOp()]
	default:
		return op.Mode() == asm.MemMode
	}
}

var (
	knownALU = setOf(asm.Add, asm.Sub, asm.Mul, asm.Div, asm.Or, asm.And, asm.LSh, asm.RSh, asm.Neg, asm.Mod, asm.Xor, asm.Mov,
		asm.ArSh, asm.Swap)
	knownJumps = setOf(asm.Ja, asm.JEq, asm.JGT, asm.JGE, asm.JSet, asm.JNE, asm.JSGT, asm.JSGE, asm.Call, asm.Exit, asm.JLT, asm.JLE,
		asm.JSLT, asm.JSLE)
	knownAtomics = setOf(asm.AddAtomic, asm.AndAtomic, asm.OrAtomic, asm.XorAtomic, asm.FetchAdd, asm.FetchAnd, asm.FetchOr,
		asm.FetchXor, asm.Xchg, asm.CmpXchg)
)

func setOf[T comparable](members ...T) map[T]bool {
	set := map[T]bool{}
	for _, member := range members {
		set[member] = true
	}
	return set
}
