package e2e

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func TestAFullFlowTableIsReported(t *testing.T) {
	t.Parallel()
	const note, metric = "new flows and addresses share one bucket", `nettb_flow_table_full{direction="egress",target="eth0"} `
	n := labtest.Pair(t, labtest.Silent)
	nettb := serveRunner(t, n.Sender.Namespace)
	nettb.Must(words("set eth0 --mode police --flow-rate 1kbit --max-flows 256")...)
	servetest.Serve(t, nettb, "--listen", metricsAddress)
	send := func(flows int) {
		_, err := lab.Frames{Count: flows, Frame: func(i int) []byte {
			return n.Sender.UDPFrame(lab.ForgedSource(i, false), netip.AddrPortFrom(n.Receiver.IPv4, 9), make([]byte, 1400))
		}}.Send(t.Context(), n.Sender)
		require.NoError(t, err)
	}
	send(100)
	assert.NotContains(t, nettb.Must("status", "--json").Stdout, note)
	assert.Contains(t, fetchFromServe(t, nettb, "/metrics"), metric+"0\n")

	send(400)
	assert.Contains(t, nettb.Must("status", "--json").Stdout, note)
	assert.Contains(t, fetchFromServe(t, nettb, "/metrics"), metric+"1\n")
	assert.Regexp(t, `"full": ?true`, nettb.Must("stats", "--json").Stdout)
}
