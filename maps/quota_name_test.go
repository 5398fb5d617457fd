package maps

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestANameThatTheKernelCutsShortIsStillFound(t *testing.T) {
	inPackets := policy.Quota{Allowance: policy.Allowance{Amount: policy.Size{Unit: policy.Packets}}}
	name := UsageName{Name: strings.Repeat("x y", 100), Direction: policy.Ingress}.quota(strings.Repeat("r", 64), inPackets).Name
	require.Greater(t, len(name), LongestQuotaName)
	assert.Equal(t, name, ParseQuotaName(name).String())

	table, err := NewQuotaTable()
	require.NoError(t, err)
	defer table.Close()
	now := ThisMoment()
	require.NoError(t, table.Put(NewQuotaCount(name, Window{Length: time.Hour}, now.Wall, nil), now))
	counts, err := table.Counts(now, []string{name})
	require.NoError(t, err)
	require.Len(t, counts, 1)
	assert.Equal(t, name, counts[0].Name)
}
