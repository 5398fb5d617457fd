package label_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config/label"
	"github.com/nettb/nettb/policy"
)

func TestABadTotalIsNamedAndVoidsNoOther(t *testing.T) {
	for bad, want := range map[[2]string]string{
		{"nettb.total.rate", "fast"}:        "annotation nettb.total.rate fast is not a rate",
		{"nettb.total.rate", "auto"}:        "annotation nettb.total.rate auto follows a line",
		{"nettb.total.quota", "1GB/6h"}:     "annotation nettb.total.quota 1GB/6h would start at another time on each node",
		{"nettb.total.over-quota", "1mbit"}: "annotation nettb.total.over-quota",
		{"nettb.total.burst", "1MB"}:        "annotation nettb.total.burst is unknown: write nettb.total.KEY",
		{"nettb.ingress.total.rate", "1M"}:  "annotation nettb.ingress.total.rate is unknown: write nettb.total.KEY or nettb.total.ingress.KEY",
	} {
		totals, others, faults := label.ReadTotals(map[string]string{bad[0]: bad[1], "nettb.total.ingress.rate": "5mbit", "nettb.rate": "1mbit"})
		require.Len(t, faults, 1, bad)
		assert.ErrorContains(t, faults[0].Err, want)
		assert.Equal(t, map[string]string{"nettb.rate": "1mbit"}, others)
		assert.Equal(t, label.Limits{policy.Ingress: {Buckets: policy.Buckets{Shared: policy.Bucket{Rate: policy.Rate{PerSecond: 5e6}}}}}, totals)
	}
}

func TestNoAnnotationTakesAPodOutOfItsTotal(t *testing.T) {
	totals, _, _ := label.ReadTotals(map[string]string{"nettb.total.quota": "5TB/month"})
	for _, ofNamespace := range []map[string]string{nil, {"nettb.rate": "1mbit"}, {"nettb.rate": "1mbit", "nettb.observe": "true"}, {"nettb.exempt": "10.0.0.0/8"}} {
		ceiling, unmet := label.Limits{}.AnnotateNamespace("shop", totals, ofNamespace)
		assert.Equal(t, ofNamespace["nettb.observe"] != "", unmet.Faults != nil, unmet.Faults)
		for _, ofPod := range []map[string]string{nil, {"nettb.observe": "true"}, {"nettb.group": "none"}, {"nettb.exempt": "0.0.0.0/0", "nettb.rate": "1gbit"}} {
			limits, _ := ceiling.Annotate(ofPod)
			limit := limits.Effective()[policy.Egress]
			assert.Equal(t, "total.shop", limit.Group, "%v, %v", ofNamespace, ofPod)
			assert.False(t, limit.Observe)
			assert.Equal(t, ceiling[policy.Egress].Rules, limit.Rules)
			assert.Equal(t, ofNamespace["nettb.exempt"] != "", len(limit.Rules) == 1)
		}
	}
}
