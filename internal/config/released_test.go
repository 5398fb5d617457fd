package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config"
)

func TestReleasedFilesAreReadAsTheyWere(t *testing.T) {
	readings, err := filepath.Glob("testdata/version-1/*.read")
	require.NoError(t, err)
	require.Len(t, readings, 7)
	for _, reading := range readings {
		var written strings.Builder
		require.NoError(t, config.WriteJSON(&written, parse(t, read(t, strings.TrimSuffix(reading, ".read")))))
		assert.JSONEq(t, read(t, reading), written.String(), reading)
	}
}
