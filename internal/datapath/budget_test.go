package datapath_test

import (
	"testing"

	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/bpf"
)

// Linux 6.1 rounds each function's frame up to 32 bytes, and allows a chain of calls 512. Later
// kernels are more generous, so this works the old sum out from the object.
func TestTheStackFitsTheOldestKernel(t *testing.T) {
	const step, most = 32, 512
	spec, err := bpf.LoadNettb()
	require.NoError(t, err)
	frames, calls := map[string]int{}, map[string][]string{}
	var function string
	framePointer := asm.RFP // a copy of it, which the next instruction may lower
	for _, ins := range spec.Programs[bpf.NettbProgNettb].Instructions {
		if ins.Symbol() != "" {
			function = ins.Symbol()
		}
		depth, class := 0, ins.OpCode.Class()
		switch {
		case ins.IsFunctionCall():
			calls[function] = append(calls[function], ins.Reference())
		case class.IsStore() && ins.Dst == asm.RFP:
			depth = -int(ins.Offset)
		case class.IsALU() && ins.Src == asm.RFP:
			framePointer = ins.Dst
		case class.IsALU() && ins.OpCode.ALUOp() == asm.Add && ins.Dst == framePointer:
			depth, framePointer = -int(ins.Constant), asm.RFP
		}
		frames[function] = max(frames[function], depth, 1)
	}
	var deepest func(string) int
	deepest = func(function string) (below int) {
		for _, callee := range calls[function] {
			below = max(below, deepest(callee))
		}
		return below + (frames[function]+step-1)/step*step
	}
	t.Log(deepest(bpf.NettbProgNettb), "bytes, of the frames", frames)
	assert.LessOrEqual(t, deepest(bpf.NettbProgNettb), most, "bytes of stack; the frames are %v", frames)
}
