package budget

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

// A group that is refused holds no pod.
func TestEveryPartOfATotalIsAValidLimit(t *testing.T) {
	for rate, over := range map[string]string{"1mbit": "128kbit", "100mbit": "1mbit", "2500pps": "2000pps", "2pps": "1pps"} {
		var total policy.Limit
		for key, value := range map[string]string{"rate": rate, "quota": "1GB/month", "over-quota": over} {
			require.NoError(t, total.Set(key, value))
		}
		for _, part := range []uint64{0, 1, firstPart, idlePot, ratePot} {
			limit := limitOf(total, Claim{Rate: part})
			assert.NoError(t, limit.ValidateFor(policy.GroupTarget("total"), policy.Egress), "%d millionths of %s", part, rate)
			assert.LessOrEqual(t, limit.Shared.Rate.PerSecond, total.Shared.Rate.PerSecond)
		}
	}
}
