package labtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/lab"
)

// Device opens an end as nettb's own packages see it, with its counters as of now.
func Device(tb testing.TB, end *lab.End) netdev.Device {
	tb.Helper()
	finder, err := netdev.NewFinder()
	require.NoError(tb, err)
	tb.Cleanup(finder.Close)
	ns, err := finder.Open(end.Path())
	require.NoError(tb, err)
	device, err := ns.Device(end.Name)
	require.NoError(tb, err)
	return device
}
