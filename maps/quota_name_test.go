package maps

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

// Counts that earlier builds pinned have zeros where the prepaid count is now, as no name reached there.
func TestTheLongestNameFitsAMeter(t *testing.T) {
	owner := UsageName{Name: strings.Repeat("x", 300), Direction: policy.Ingress}
	inPackets := policy.Quota{Allowance: policy.Allowance{Amount: policy.Size{Unit: policy.Packets}}}
	assert.LessOrEqual(t, len(owner.quota(strings.Repeat("r", 64), inPackets).Name), len(bpf.NettbMeter{}.Name))
}
