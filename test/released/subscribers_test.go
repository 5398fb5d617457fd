package released

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestReleasedSubscribersKeepTheirCountsAndChangesByHand(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb, file := labtest.Nettb(t, n.Sender.Namespace), filepath.Join(t.TempDir(), "ShapedDevices.csv")
	require.NoError(t, os.WriteFile(file, []byte(
		"Circuit ID,Circuit Name,IPv4,Download Max Mbps\nsame,One,10.9.0.1,1\nchanged,Two,10.9.0.2,2\nremoved,Three,10.9.0.3,3\n"), 0o600))
	load := []string{"set", "eth0", "--mode", "police", "--subscribers", file}
	old := nettb.As(labtest.SecondRelease)
	old.Must(load...)
	for _, edit := range []string{"set eth0 added --addresses 10.0.1.2 --down 900mbit", "set eth0 changed --down 20mbit", "remove eth0 removed"} {
		old.Must(strings.Fields("subscribers " + edit)...)
	}
	type row struct {
		Name   string
		Rate   uint64 `json:"rate_bits_per_second"`
		Passed struct{ Packets int }
	}
	list := func(nettb *labtest.Runner) []row {
		return labtest.JSON[struct{ Subscribers []row }](nettb, "subscribers", "list", "eth0").Subscribers
	}
	sink := labtest.Sink(t, n.Receiver)
	send := func() {
		_, err := lab.UDP{Count: 4}.Send(t.Context(), n.Sender, sink.Addr)
		require.NoError(t, err)
	}
	send()
	want := list(old)
	require.Len(t, want, 3)
	require.Equal(t, 4, want[0].Passed.Packets)
	assert.Equal(t, want, list(nettb))
	assert.Contains(t, nettb.Run(strings.Fields("subscribers set eth0 added --suspended")...).Stderr, "run `nettb upgrade`")

	nettb.Must("upgrade")
	send()
	want[0].Passed.Packets += 4
	for range 2 {
		nettb.Must(load...)
		assert.Equal(t, want, list(nettb))
	}
	assert.Contains(t, nettb.Must("subscribers", "show", "same").Stdout, "same (One)")

	rebooted := labtest.Nettb(t, labtest.Pair(t, labtest.Silent).Sender.Namespace)
	rebooted.DataDir = nettb.DataDir
	rebooted.Must(load...)
	assert.Equal(t, want, list(rebooted))
	nettb.Must(strings.Fields("subscribers set eth0 added --burst 1MB --peak 2gbit")...)
	nettb.Must("status")
}
