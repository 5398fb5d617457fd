//go:build tools

package tools

import (
	"encoding/json"
	"math"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/internal/lab/metricstest"
	"github.com/nettb/nettb/internal/lab/servetest"
)

type dashboard struct {
	Templating struct {
		List []struct{ Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

type sample struct {
	Metric map[string]string
	Value  [2]json.Number
}

// ask fills in the dashboard's variables as Grafana does at first, and returns nothing until Prometheus answers.
func ask(ns *lab.Namespace, query string) []sample {
	var answer struct{ Data struct{ Result []sample } }
	query = strings.NewReplacer("$instance", ".*", "$target", ".*", "$__rate_interval", "4s").Replace(query)
	page, _ := metricstest.Get(ns, "http://127.0.0.1:9090/api/v1/query?query="+url.QueryEscape(query))
	_ = json.Unmarshal([]byte(page), &answer)
	return answer.Data.Result
}

func largest(samples []sample) float64 {
	most := math.Inf(-1)
	for _, each := range samples {
		value, _ := strconv.ParseFloat(each.Value[1].String(), 64)
		most = max(most, value)
	}
	return most
}

// busyRouter has a subscriber in a site, a quota, a rule and a pod, all with traffic.
func busyRouter(t *testing.T) *labtest.Runner {
	n, dir := labtest.Routed(t, labtest.Silent), t.TempDir()
	nettb, plans, sites := labtest.Nettb(t, n.RouterOut.Namespace), filepath.Join(dir, "plans.csv"), filepath.Join(dir, "sites.csv")
	require.NoError(t, os.WriteFile(plans, []byte("name,addresses,down,site,quota\nsam,"+n.Receiver.IPv4.String()+",4mbit,tower,1GB/day\n"), 0o600))
	require.NoError(t, os.WriteFile(sites, []byte("name,parent,down,up\ntower,,8mbit,8mbit\n"), 0o600))
	nettb.Must("set", "out0", "--rate=20mbit", "--quota=1GB/day", "--latency", "--probe=none", "--subscribers", plans, "--sites", sites)
	nettb.Must(strings.Fields("set out0 --rule udp --proto udp --rate 500kbit")...)
	nettb.CNI("ADD", "web", n.Sender, `"egressRate": 8000000`)
	_, err := lab.TCP{}.Start(t.Context(), n.Sender, n.Receiver)
	require.NoError(t, err)
	go lab.UDP{Rate: 10e6}.Send(t.Context(), n.Sender, netip.AddrPortFrom(n.Receiver.IPv4, 9)) //nolint:errcheck // ends with the test
	return nettb
}

func TestEachQueryOfTheDashboardFindsData(t *testing.T) {
	t.Parallel()
	var board dashboard
	text, err := os.ReadFile("../../packaging/chart/dashboard.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &board))
	nettb := busyRouter(t)
	servetest.Serve(t, nettb, "--listen", "127.0.0.1:9847", "--subscriber-metrics")
	startPrometheus(t, nettb)

	assertLabels := func(query string, labels [][]string) {
		for _, label := range labels {
			servetest.Await(t, "the label "+label[1]+" in "+query, func() bool {
				return slices.ContainsFunc(ask(nettb.Namespace, query), func(s sample) bool { return s.Metric[label[1]] != "" })
			})
		}
	}
	// Only a rule may be missing from a legend: the target's own series have none.
	inLegend := regexp.MustCompile(`\{\{(target|direction|site|subscriber|namespace|pod)}}`)
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			servetest.Await(t, "data for "+panel.Title, func() bool {
				most := largest(ask(nettb.Namespace, target.Expr))
				return most > 0 || most == 0 && panel.Title == "Broken limits"
			})
			assertLabels(target.Expr, inLegend.FindAllStringSubmatch(target.LegendFormat, -1))
		}
	}
	for _, variable := range board.Templating.List {
		if variable.Type == "query" {
			found := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
			assertLabels(found[1], [][]string{found[1:]})
		}
	}
}
