package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

const metricsAddress = "127.0.0.1:9847"

func fetchFromServe(t *testing.T, nettb *labtest.Runner, path string) string {
	t.Helper()
	page, err := metricstest.Get(nettb.Namespace, "http://"+metricsAddress+path)
	require.NoError(t, err)
	return page
}

func TestMetricsCountEachPacketOnce(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb := serveRunner(t, n.Sender.Namespace)
	nettb.Must(words("set eth0 --mode police --rate 80mbit --flow-rate 5000pps")...)
	nettb.Must(words("set eth0 --rule dns --dport 53 --rate 8mbit")...)
	servetest.Serve(t, nettb, "--listen", metricsAddress)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 7}, n.Receiver.IPv4, 53)
	sendDatagrams(t, n.Sender, lab.UDP{Count: 5}, n.Receiver.IPv4, 9)

	assert.Equal(t, "ok\n", fetchFromServe(t, nettb, "/healthz"))
	const unmatched = `nettb_packets_total{direction="egress",rule="",target="eth0",verdict="passed"} 5`
	page := fetchFromServe(t, nettb, "/metrics")
	for _, line := range []string{
		unmatched,
		`nettb_bytes_total{direction="egress",rule="dns",target="eth0",verdict="passed"} 7000`,
		`nettb_enforced{direction="egress",target="eth0"} 1`,
		`nettb_rate_limit_bytes_per_second{bucket="shared",direction="egress",rule="dns",target="eth0"} 1e+06`,
		`nettb_rate_limit_packets_per_second{bucket="flow",direction="egress",rule="",target="eth0"} 5000`,
		`nettb_flow_table_entries{direction="egress",target="eth0"} 2`,
	} {
		assert.Contains(t, page, line+"\n")
	}
	nettb.Must(words("clear eth0 --rule dns")...)
	assert.Contains(t, fetchFromServe(t, nettb, "/metrics"), unmatched+"\n", "a removed rule's past is nobody's")
}

func TestMetricsOutliveDamageAndOddNames(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb := serveRunner(t, n.Sender.Namespace)
	nettb.Must(words("set eth0 --mode police --rate 1mbit")...)
	servetest.Serve(t, nettb, "--listen", metricsAddress)
	renameLink(t, n.Sender, "a\"\\\x1b\xff")
	require.NoError(t, os.WriteFile(filepath.Join(nettb.StateDir, "limits", "torn.json"), []byte("{"), 0o600))

	page := fetchFromServe(t, nettb, "/metrics")
	assertPrintable(t, page)
	assert.Contains(t, page, `nettb_enforced{direction="egress",target="a\"\\\\\\x1b\\xff"} 1`)
	assert.Contains(t, page, `nettb_state{direction="egress",state="broken",target="torn"} 1`)
	assert.Contains(t, page, `nettb_counters_readable{direction="egress",target="torn"} 0`)
}
