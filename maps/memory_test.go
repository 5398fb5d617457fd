package maps_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/maps"
)

// Before Linux 6.4 the kernel's account takes the rules' maps for full.
func TestTableBytesAreWhatTheKernelCounts(t *testing.T) {
	for _, per := range []string{"flow", "src"} {
		r := newRig(t, "mode: police, flow-rate: 1mbit, max-flows: 65536, per: "+per)
		counted, err := r.Memory()
		require.NoError(t, err)
		t.Logf("per %s: %d bytes for each flow, and %d by the kernel's account", per, r.config.TableBytes()/65536, counted/65536)
		assert.InEpsilon(t, r.config.TableBytes(), counted, scaled(0.01, 0.05))
	}
}

func TestATableThatTheMachineCannotAffordIsRefused(t *testing.T) {
	config := configOf(t, "mode: police, flow-rate: 1mbit, per: src")
	config.MaxFlows = 1 << 31 // over 1 TB
	_, _, err := maps.Load(config, nil)
	require.Error(t, err)
	assert.Regexp(t, `^max-flows 2147483648 needs \d{7} MB of kernel memory, over half of the \d+ MB that is available; lower it to \d+ or less$`, err.Error())
}
