package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestAStoredTargetMayHaveAnyNameThatTheKernelAllows(t *testing.T) {
	for _, want := range []policy.Target{{Interface: "v\x1bc"}, {Kind: policy.Netns, Owner: "blue", Interface: "v["}} {
		var got policy.Target
		require.NoError(t, got.UnmarshalText([]byte(want.String())))
		assert.Equal(t, want, got)
	}
}
