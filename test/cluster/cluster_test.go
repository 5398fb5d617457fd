//go:build cluster

package cluster

import (
	"testing"
)

// TestCluster is the life of one cluster, as starting one is slow. Each step needs those before it.
func TestCluster(t *testing.T) {
	n := startNode(t)
	for _, name := range []string{"old", "shop", "blog"} {
		n.addNamespace(t, name)
	}
	untouched := n.traces(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a rollout from the release upgrades every limit", n.testRollout},
		{"the manifest uninstalls", func(t *testing.T) { n.testUninstall(t, "kubectl delete -f", untouched) }},
		{"the chart takes over running pods", n.testTakeover},
		{"a network that restores its list is named", func(t *testing.T) { n.testExclusiveNetwork(t, untouched.network) }},
		{"side by side", n.testSideBySide},
		{"the config divides the uplink", n.testUplink},
		{"limits outlast the API server and the agent", n.testOutages},
		{"three nodes keep to a total", n.testTotals},
		{"the chart uninstalls", func(t *testing.T) { n.testUninstall(t, "helm uninstall", untouched) }},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (n *node) testSideBySide(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"annotations are followed":             n.testAnnotations,
		"a namespace is a default and a bound": n.testCeiling,
		"a bad annotation voids no other":      n.testBadAnnotation,
		"a refused program is not ready":       n.testRefusedProgram,
		"Prometheus has each pod":              n.testPrometheus,
		"nettb works in the agent's pod":       n.testCommands,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}
