package prune_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/maps/internal/prune"
)

var constants = prune.Constants{Section: ".rodata", Bytes: []byte{0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 1, 0, 255, 255, 255, 255}}

func loadConstants(into asm.Register) asm.Instruction {
	return asm.LoadMapValue(into, 0, 0).WithReference(constants.Section)
}

func jump(op asm.JumpOp, register asm.Register, value int64, offset int16) asm.Instruction {
	return asm.Instruction{OpCode: op.Op(asm.ImmSource), Dst: register, Constant: value, Offset: offset}
}

func mustPrune(t *testing.T, program asm.Instructions) asm.Instructions {
	pruned, err := prune.Program(program, constants)
	require.NoError(t, err)
	return pruned
}

func TestAnUnknownInstructionIsRefused(t *testing.T) {
	const mayGoto = 0xe5
	for name, unknown := range map[string]asm.Instruction{
		"legacy load":         asm.LoadAbs(0, asm.Byte),
		"sign-extending load": asm.LoadMemSX(asm.R0, asm.R1, 0, asm.Byte),
		"sign-extending move": asm.MovSX8.Reg(asm.R0, asm.R1),
		"signed division":     asm.SDiv.Imm(asm.R0, 2),
		"cast of an address":  {OpCode: asm.Mov.Op(asm.RegSource), Offset: 1, Constant: 1},
		"long jump":           asm.LongJump("main"),
		"may_goto":            {OpCode: mayGoto},
		"function pointer":    {OpCode: asm.LoadImmOp(asm.DWord), Src: asm.PseudoFunc},
	} {
		_, err := prune.Program(asm.Instructions{asm.Mov.Imm(asm.R0, 0).WithSymbol("main"), unknown, asm.Return()}, constants)
		assert.ErrorIs(t, err, prune.ErrUnknown, name)
	}
}

func TestAFeatureThatIsOffLeavesNothing(t *testing.T) {
	program := func(flagAt int16) asm.Instructions {
		return asm.Instructions{
			asm.Mov.Imm32(asm.R0, 7).WithSymbol("main"),
			loadConstants(asm.R6),
			asm.LoadMem(asm.R6, asm.R6, flagAt, asm.Byte),
			jump(asm.JEq, asm.R6, 0, 1),
			asm.Call.Label("feature"),
			asm.Return(),
			asm.Mov.Imm32(asm.R0, 8).WithSymbol("feature"),
			asm.Return(),
		}
	}
	off, on := program(0), program(4)
	assert.Equal(t, asm.Instructions{off[0], off[5]}, mustPrune(t, off))
	assert.Equal(t, slices.Concat(on[:1], on[4:]), mustPrune(t, on))
}

func TestTheSingleEntryIsNotLookedUp(t *testing.T) {
	pruned, err := prune.Program(asm.Instructions{
		asm.Mov.Reg(asm.R2, asm.RFP).WithSymbol("main"),
		asm.LoadMapPtr(asm.R1, 0).WithReference("single"),
		asm.FnMapLookupElem.Call(),
		jump(asm.JEq, asm.R0, 0, 1),
		asm.LoadMem(asm.R0, asm.R0, 0, asm.Word),
		asm.Return(),
	}, prune.Constants{Section: ".rodata", Single: "single"})
	require.NoError(t, err)
	assert.Equal(t, asm.Instructions{asm.LoadMapValue(asm.R0, 0, 0).WithReference("single"), asm.LoadMem(asm.R0, asm.R0, 0, asm.Word), asm.Return()}, pruned[1:])
}

func TestALoopThatIsEnteredInItsMiddleClosesByAJump(t *testing.T) {
	loop := asm.Instructions{
		asm.LoadMem(asm.R0, asm.R1, 0, asm.Word).WithSymbol("main"),
		jump(asm.Ja, asm.R0, 0, 1),
		asm.Add.Imm(asm.R0, 1),
		jump(asm.JLT, asm.R0, 9, -2),
		asm.Return(),
	}
	want := asm.Instructions{loop[0], jump(asm.Ja, asm.R0, 0, 2), loop[2], jump(asm.Ja, asm.R0, 0, 0), jump(asm.JLT, asm.R0, 9, -3), loop[4]}
	assert.Equal(t, want, mustPrune(t, loop))
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomProgram computes with constants and the packet's length, in a loop that runs twice.
func randomProgram(random *rand.Rand) asm.Instructions {
	const length = 40
	registers := []asm.Register{asm.R0, asm.R2, asm.R3, asm.R7}
	register := func() asm.Register { return registers[random.IntN(len(registers))] }
	program := asm.Instructions{asm.LoadMem(asm.R7, asm.R1, 0, asm.Word).WithSymbol("main"), loadConstants(asm.R6)}
	for _, r := range []asm.Register{asm.R0, asm.R2, asm.R3, asm.R8} {
		program = append(program, asm.Mov.Imm(r, 0))
	}
	// Of three words on the stack, the top one is also reached through a pointer.
	program = append(program, asm.Mov.Reg(asm.R9, asm.RFP), asm.Add.Imm(asm.R9, -8))
	for _, at := range []int16{-8, -16, -24} {
		program = append(program, asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	for i := range length {
		op := pick(random, asm.Mov, asm.Mov, asm.Mov, asm.And, asm.Or, asm.Add, asm.Xor, asm.Sub, asm.Mul)
		wild := pick(random, asm.LSh, asm.RSh, asm.ArSh, asm.Div, asm.Mod)
		small, size := random.Int32N(4)-1, []asm.Size{asm.Byte, asm.Half, asm.Word, asm.DWord}[random.IntN(4)]
		test := jump(pick(random, asm.JEq, asm.JNE, asm.JSGT, asm.JGE, asm.JLT, asm.JSLE, asm.JSet), register(), int64(small), int16(random.IntN(min(6, length-i))))
		compare := asm.Instruction{OpCode: test.OpCode.SetSource(asm.RegSource), Dst: register(), Src: register(), Offset: test.Offset}
		at := int16(-24 + random.IntN(24/size.Sizeof())*size.Sizeof())
		load := asm.LoadMem(register(), asm.R6, int16(random.IntN(16/size.Sizeof())*size.Sizeof()), size)
		choices := asm.Instructions{
			op.Imm(register(), small), op.Imm32(register(), small), op.Reg(register(), register()), op.Reg32(register(), register()),
			load, load, test, test, compare, pick(random, wild.Reg(register(), register()), wild.Reg32(register(), register())),
			asm.StoreMem(asm.RFP, at, register(), size), asm.LoadMem(register(), asm.RFP, at, size),
			asm.StoreMem(asm.RFP, at&^7, register(), asm.DWord), asm.LoadMem(register(), asm.RFP, at&^7, asm.DWord),
			pick(random, asm.StoreMem(asm.R9, 0, register(), size), asm.LoadMem(register(), asm.R9, 0, size)),
		}
		program = append(program, choices[random.IntN(len(choices))])
	}
	program = append(program, asm.Add.Imm(asm.R8, 1), jump(asm.JEq, asm.R8, 1, -length-2))
	for _, r := range registers[1 : 1+random.IntN(len(registers))] {
		program = append(program, asm.Mul.Imm(asm.R0, 31), asm.Add.Reg(asm.R0, r))
	}
	return append(program, asm.Mov.Reg(asm.R2, asm.R0), asm.RSh.Imm(asm.R2, 32), asm.Add.Reg(asm.R0, asm.R2), asm.Return())
}

func run(t *testing.T, program asm.Instructions) uint32 {
	collection, err := ebpf.NewCollection(&ebpf.CollectionSpec{
		Maps: map[string]*ebpf.MapSpec{constants.Section: {
			Type: ebpf.Array, KeySize: 4, ValueSize: uint32(len(constants.Bytes)), MaxEntries: 1,
			Contents: []ebpf.MapKV{{Key: uint32(0), Value: constants.Bytes}},
		}},
		Programs: map[string]*ebpf.ProgramSpec{"main": {Type: ebpf.SchedCLS, Instructions: program}},
	})
	require.NoError(t, err, "%v", program)
	defer collection.Close()
	result, err := collection.Programs["main"].Run(&ebpf.RunOptions{Data: make([]byte, 64)})
	require.NoError(t, err)
	return result
}

func TestTheKernelGetsTheSameResultFromAPrunedProgram(t *testing.T) {
	labtest.NeedRoot(t)
	random, rounds, before, after := rand.New(rand.NewPCG(1, 2)), 500, 0, 0
	if labtest.Emulated() {
		rounds = 20
	}
	for range rounds {
		original := randomProgram(random)
		pruned := mustPrune(t, original)
		require.Equal(t, run(t, original), run(t, pruned), "%v became\n%v", original, pruned)
		before, after = before+len(original), after+len(pruned)
	}
	assert.Less(t, after, before*3/4)
}
