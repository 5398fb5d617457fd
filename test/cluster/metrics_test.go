//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

// testPrometheus scrapes from a pod, and asks the manual's queries over a shorter range.
func (n *node) testPrometheus(t *testing.T) {
	_, err := metricstest.Get(n.outside.Namespace, "http://"+n.uplink.IPv4.String()+":9847/metrics")
	require.ErrorContains(t, err, "403 Forbidden")
	dir, prometheus := t.TempDir(), n.run(t, "default/prometheus")
	config := filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		`scrape_configs: [{job_name: nettb, honor_labels: true, scrape_interval: 1s, static_configs: [{targets: ["%s:9847"]}]}]`, n.uplink.IPv4), 0o600))
	servetest.Launch(t, &labtest.Runner{Namespace: prometheus.Namespace},
		exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", "127.0.0.1:9090"))

	// TCP loses packets to a policer.
	p := n.run(t, "default/measured", egress+"8M", "nettb.mode=police")
	n.awaitOutput(t, "nettb status --json "+p.target(), "police")
	p.upload(t)
	ask := func(metric string) float64 {
		return p.valueIn(prometheus.End, strings.ReplaceAll(documented(t, "promql", metric), "[5m]", "[4s]"))
	}
	await(t, "the pod's throughput", func() bool {
		bits := ask("nettb_bytes_total")
		return bits > 4*mbit && bits < 10*mbit
	})
	await(t, "the pod's drops", func() bool { return ask("nettb_packets_total") > 0 })
}

// valueIn returns what a query gives for the pod's egress, or 0.
func (p *pod) valueIn(prometheus *lab.End, query string) (value float64) {
	var answer struct {
		Data struct {
			Result []struct {
				Metric struct{ Namespace, Pod, Direction string }
				Value  [2]json.Number
			}
		}
	}
	page, _ := metricstest.Get(prometheus.Namespace, "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query))
	_ = json.Unmarshal([]byte(page), &answer)
	for _, series := range answer.Data.Result {
		if series.Metric.Namespace == p.namespace && series.Metric.Pod == p.name && series.Metric.Direction == "egress" {
			value, _ = strconv.ParseFloat(series.Value[1].String(), 64)
		}
	}
	return value
}
