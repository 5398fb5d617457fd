package label

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLabelsAndAnnotationsCannotTakeTheHostsMemory(t *testing.T) {
	for labels, want := range map[string]string{
		"nettb.max-flows=65536":                              "",
		"nettb.max-flows=65537":                              "nettb.max-flows 65537 is over the 65536",
		"nettb.rate=100mbit;nettb.queue=64MB":                "",
		"nettb.rate=100gbit;nettb.queue=250ms":               "",
		"nettb.rate=100mbit;nettb.burst=1GB":                 "",
		"nettb.rate=100mbit;nettb.queue=6s":                  "nettb.queue 6s keeps more waiting than the 64MB",
		"nettb.flow-rate=1kpps;nettb.flow-queue=41s":         "nettb.flow-queue 41s keeps more waiting than the 40000p",
		"nettb.rate=10mbit;nettb.peak=1gbit;nettb.burst=1GB": "nettb.burst 1GB keeps more waiting",
		"nettb.ingress.rate=1gbit;nettb.ingress.queue=1GB":   "nettb.ingress.queue 1GB keeps more waiting",
	} {
		_, asLabels := Read(labelsOf(labels))
		_, _, asAnnotations := Limits(nil).Annotate(labelsOf(labels))
		if want == "" {
			assert.NoError(t, asLabels, labels)
			assert.NoError(t, asAnnotations, labels)
		} else {
			assert.ErrorContains(t, asLabels, "label "+want)
			assert.ErrorContains(t, asAnnotations, "annotation "+want)
		}
	}
}
