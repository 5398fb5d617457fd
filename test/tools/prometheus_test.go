//go:build tools

package tools

import (
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

func runPromtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	assert.NoError(t, err, "%s", output)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	runPromtool(t, "", "check", "rules", "../../packaging/alerts.yaml")
	runPromtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestPrometheusScrapesServe(t *testing.T) {
	t.Parallel()
	n := labtest.Pair(t, labtest.Silent)
	nettb := labtest.Nettb(t, n.Sender.Namespace)
	nettb.Must(strings.Fields("set eth0 --rate 1gbit --flow-rate 100kpps --quota 1TB/month")...)
	nettb.Must(strings.Fields("set eth0 --rule dns --dport 53 --rate 100mbit --quota 1000p/day")...)
	nettb.Must(strings.Fields("set eth0 --ingress --rate 1mbit --observe")...)
	servetest.Serve(t, nettb, "--listen", "127.0.0.1:9847")
	for port, count := range map[uint16]int{53: 7, 9: 5} {
		_, err := lab.UDP{Count: count}.Send(t.Context(), n.Sender, netip.AddrPortFrom(n.Receiver.IPv4, port))
		require.NoError(t, err)
	}
	page, err := metricstest.Get(n.Sender.Namespace, "http://127.0.0.1:9847/metrics")
	require.NoError(t, err)
	runPromtool(t, page, "check", "metrics")
	alerts, err := os.ReadFile("../../packaging/alerts.yaml")
	require.NoError(t, err)
	for word := range strings.FieldsFuncSeq(string(alerts), func(r rune) bool { return strings.ContainsRune(" \n({[", r) }) {
		if strings.HasPrefix(word, "nettb_") {
			assert.Contains(t, page, "\n"+word+"{", "an alert uses it")
		}
	}

	startPrometheus(t, nettb)
	query := url.QueryEscape(`sum(nettb_bytes_total{target="eth0", direction="egress", verdict="passed"})`)
	servetest.Await(t, "Prometheus to have every byte once", func() bool {
		answer, _ := metricstest.Get(n.Sender.Namespace, "http://127.0.0.1:9090/api/v1/query?query="+query)
		return strings.Contains(answer, `,"12000"]`)
	})
}

// startPrometheus has it scrape the service each second.
func startPrometheus(t *testing.T, nettb *labtest.Runner) {
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(config,
		[]byte(`scrape_configs: [{job_name: nettb, scrape_interval: 1s, static_configs: [{targets: ["127.0.0.1:9847"]}]}]`), 0o600))
	servetest.Launch(t, nettb, exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", "127.0.0.1:9090"))
}
