package maps

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/bpf"
)

// A member that Go takes for plain, and the plain program does not read, would be a feature that is silently off.
func TestGoKnowsWhatThePlainProgramReads(t *testing.T) {
	spec, err := bpf.LoadPlain()
	require.NoError(t, err)
	var setup *btf.Struct
	require.NoError(t, spec.Types.TypeByName("setup", &setup))

	var all bpf.NettbSetup
	_, err = binary.Decode(slices.Repeat([]byte{1}, int(setup.Size)), binary.NativeEndian, &all)
	require.NoError(t, err)
	kept, err := binary.Append(nil, binary.NativeEndian, plainPart(all))
	require.NoError(t, err)
	for _, member := range setup.Members {
		_, isRead := member.Type.(*btf.Volatile)
		assert.Equal(t, isRead, kept[member.Offset.Bytes()] != 0, member.Name)
	}
}
