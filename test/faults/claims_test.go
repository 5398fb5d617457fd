package faults

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
)

// A pod's download waits at the host's end of its veth, which a pattern may match as well.
func TestOneApplyGivesAQdiscToOneLimit(t *testing.T) {
	r := newRig(t)
	r.nettb.CNI("ADD", "web", r.Receiver)
	applying := func(mode string) string {
		return "apply -f " + r.save("nettb.yaml", `{version: 1, limits: [
			{target: "eth*", rate: 10mbit, mode: `+mode+`}, {target: "pod:shop/web", ingress: true, rate: 20mbit, mode: `+mode+`}]}`)
	}
	clean := r.traces()
	assert.Contains(t, r.run(applying("shape")).Stderr, "already shapes there")
	assert.Equal(t, clean, r.traces(), "a refused file changes nothing")

	r.must(applying("auto"))
	limits := labtest.JSON[struct {
		Targets []struct{ State, Mode string }
	}](r.nettb, "status").Targets
	require.Len(t, limits, 2)
	assert.ElementsMatch(t, []string{"enforced shape", "enforced police"},
		[]string{limits[0].State + " " + limits[0].Mode, limits[1].State + " " + limits[1].Mode})
	assert.False(t, labtest.JSON[struct{ Changed bool }](r.nettb, "apply", "-f", r.only("nettb.yaml")).Changed)

	r.must("clear eth0")
	r.requireOnly("pod:shop/web", "enforced", "")
}
