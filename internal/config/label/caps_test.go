package label

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAskingForTooMuchMemoryStillGivesALimit(t *testing.T) {
	for _, c := range []struct{ labels, want, warning string }{
		{"nettb.max-flows=65536", "egress max-flows=65536", ""},
		{"nettb.rate=100mbit;nettb.queue=64MB", "egress rate=100mbit queue=64MB", ""},
		{"nettb.rate=100gbit;nettb.queue=250ms", "egress rate=100gbit queue=250ms", ""},
		{"nettb.rate=100mbit;nettb.burst=1GB", "egress rate=100mbit burst=1GB", ""},
		{"nettb.rate=1mbit;nettb.max-flows=16777216", "egress rate=1mbit max-flows=65536", "nettb.max-flows 16777216 is lowered to 65536"},
		{"nettb.rate=100mbit;nettb.queue=6s", "egress rate=100mbit queue=64MB", "nettb.queue 6s is lowered to 64MB"},
		{"nettb.rate=100gbit;nettb.queue=1s", "egress rate=100gbit queue=250ms", "nettb.queue 1s is lowered to 250ms"},
		{"nettb.flow-rate=1kpps;nettb.flow-queue=41s", "egress flow-rate=1kpps flow-queue=40000p", "nettb.flow-queue 41s is lowered to 40000p"},
		{"nettb.rate=10mbit;nettb.peak=1gbit;nettb.burst=1GB", "egress rate=10mbit burst=64MB peak=1gbit", "nettb.burst 1GB is lowered to 64MB"},
		{"nettb.ingress.rate=1gbit;nettb.ingress.queue=1GB", "ingress rate=1gbit queue=64MB", "nettb.ingress.queue 1GB is lowered to 64MB"},
	} {
		asLabels, ofLabels := Read(labelsOf(c.labels), nil)
		asAnnotations, unmet := Limits(nil).Annotate(labelsOf(c.labels))
		require.Empty(t, append(ofLabels.Faults, unmet.Faults...), c)
		lowered := ofLabels.Lowered
		assert.Equal(t, strings.ToLower(c.want), strings.ToLower(strings.Join(describe(asLabels), " ")))
		assert.Equal(t, asLabels, asAnnotations)
		for direction, limit := range asLabels {
			assert.NoError(t, limit.Validate(direction), c)
		}
		if c.warning == "" {
			assert.Empty(t, append(lowered, unmet.Lowered...), c)
		} else {
			assert.Contains(t, strings.Join(lowered, ""), "label "+c.warning)
			assert.Contains(t, strings.Join(unmet.Lowered, ""), "annotation "+c.warning)
		}
	}
}
