package maps_test

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// A limit pays nothing for a feature that it does not use. If this fails after you have added one,
// put its code behind a constant of struct setup. Test that constant last in a condition: the
// compiler may merge it with what follows, which hides it from package prune.
func TestThePlainProgramStaysWithinItsBudget(t *testing.T) {
	// Each kernel's verifier takes other paths, so its count gets more room than the length does.
	const verifiedForEach = 7
	for _, plain := range []struct {
		name, limit string
		qdiscKind   policy.Qdisc
		maxFlows    uint32
		budget      int
	}{
		{"policer", "mode: police, rate: 10mbit", policy.NoQdisc, 512, 2250},
		{"policer with the fast path", "mode: police, rate: 100gbit, flow-rate: 100gbit", policy.NoQdisc, 512, 3100},
		{"shaper with fq", "mode: shape, rate: 10mbit", policy.FQ, 512, 3150},
		{"shaper with HTB", "mode: shape, rate: 10mbit", policy.HTB, 512, 3150},
		{"guard", "mode: police, rate: 10mbit", policy.NoQdisc, 0, 1450},
	} {
		t.Run(plain.name, func(t *testing.T) {
			t.Parallel()
			config := configOf(t, plain.limit, withLeases)
			config.Resolved.Qdisc, config.MaxFlows = plain.qdiscKind, plain.maxFlows
			length, err := maps.PrunedLength(config)
			require.NoError(t, err)
			_, program := load(t, config)
			info, err := program.Info()
			require.NoError(t, err)
			verified, isKnown := info.VerifiedInstructions()
			require.True(t, isKnown)
			t.Log(length, "instructions,", verified, "verified")
			assert.LessOrEqual(t, length, plain.budget, "instructions after pruning")
			assert.LessOrEqual(t, int(verified), verifiedForEach*plain.budget, "instructions verified")
		})
	}
}

// Linux 6.1 rounds each function's frame up to 32 bytes, and allows a chain of calls 512. Later
// kernels are more generous, so this works the old sum out from the object.
func TestTheStackFitsTheOldestKernel(t *testing.T) {
	for _, load := range []func() (*ebpf.CollectionSpec, error){bpf.LoadNettb, bpf.LoadPlain} {
		spec, err := load()
		require.NoError(t, err)
		assertStackFits(t, spec)
	}
}

func assertStackFits(t *testing.T, spec *ebpf.CollectionSpec) {
	const step, most = 32, 512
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
