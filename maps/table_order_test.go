package maps_test

import (
	"testing"

	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/bpf"
)

// On arm64 an atomic addition orders nothing unless it returns the old value. The compiler chooses by
// whether that is used, and x86 would never show the difference. So this reads the object.
func TestEntriesChangeHandsBehindFullBarriers(t *testing.T) {
	spec, err := bpf.LoadNettb()
	require.NoError(t, err)
	var function string
	barriers, dependencies := map[string]int{}, 0
	program := spec.Programs[bpf.NettbProgNettb].Instructions
	for i, ins := range program {
		if ins.Symbol() != "" {
			function = ins.Symbol()
		}
		if ins.OpCode == asm.And.Op(asm.ImmSource) && ins.Constant == 0 {
			dependencies++
		}
		if ins.OpCode.Class() != asm.StXClass || ins.OpCode.Mode() != asm.AtomicMode {
			continue
		}
		if ins.OpCode.AtomicOp() != asm.AddAtomic {
			barriers[function]++
		} else {
			assert.NotEqual(t, asm.Word, ins.OpCode.Size(), "instruction %d, in %s, may change an entry's state with no barrier", i, function)
		}
	}
	assert.Equal(t, 3, barriers["table_publish"], "the id, the entry's lock and the set's")
	assert.GreaterOrEqual(t, barriers["table_take"], 3, "the entry's lock, its id and the set's lock")
	assert.GreaterOrEqual(t, barriers["flow_make"], 2, "the odometer, and the hold")
	assert.NotZero(t, dependencies, "the fast path's load of the id depends on that of the odometer")
}
