package released

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/labtest"
)

func TestAReleasedDownloadPolicesUntilItIsChanged(t *testing.T) {
	t.Parallel()
	nettb := labtest.Nettb(t, labtest.Pair(t).Receiver.Namespace)
	mode := func() string {
		return labtest.JSON[struct{ Targets []struct{ Mode string } }](nettb, "status").Targets[0].Mode
	}
	set := strings.Fields("set eth0 --ingress --rate 1mbit")
	nettb.Released().Must(set...)

	nettb.Must("upgrade")
	assert.Equal(t, "police", mode(), "upgraded")
	pins, err := filepath.Glob(filepath.Join(nettb.StateDir, "bpf", "if-*", "main-*"))
	require.NoError(t, err)
	require.Len(t, pins, 1)
	require.NoError(t, os.RemoveAll(pins[0]))
	assert.Contains(t, nettb.Must(set...).Stdout, "put back in force")
	assert.Equal(t, "police", mode(), "repaired")
	assert.Contains(t, nettb.Must(set...).Stdout, "an older nettb set this limit")

	nettb.Must(append(set, "--mode", "shape")...)
	assert.Equal(t, "shape", mode())
}
