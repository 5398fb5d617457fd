package loader_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab/labtest"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

func TestApplyNamesTheRequestThatItRefuses(t *testing.T) {
	s := egressOf(t, labtest.Pair(t).Sender)
	count := loader.Replace(policy.Limit{})
	requests := []loader.Request{{Target: s.target, Edit: count}, {Target: policy.Target{Interface: "absent0"}, Edit: count}}

	err := s.from.Do(func() error {
		_, err := s.Apply(t.Context(), requests, loader.ApplyOptions{})
		return err
	})
	var refused *loader.RequestError
	require.ErrorAs(t, err, &refused)
	assert.Equal(t, 1, refused.Index)
	assert.ErrorIs(t, err, loader.ErrAbsent)
}
