package devices

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
)

// These kinds each have something else before the IP header.
func TestRoundTripsAreMeasuredBehindEveryKindOfHeader(t *testing.T) {
	for _, k := range kinds {
		if !slices.Contains([]string{"vlan", "tun", "multipoint gre", "xfrm"}, k.name) {
			continue
		}
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			k.build(s)
			s.nettb.Must("set", "dev0", "--rate", "2mbit", "--latency", "--max-flows", "256")
			transfer, err := lab.TCP{Bytes: 20_000}.Start(t.Context(), s.local, s.remote)
			require.NoError(t, err)
			require.NoError(t, transfer.Wait())
			type target struct {
				RTT int `json:"rtt_us"`
			}
			require.Positive(t, labtest.JSON[struct{ Targets []target }](s.nettb, "stats").Targets[0].RTT)
		})
	}
}
