package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPagesAreFlatAndKeepTheirLayout(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "man")
	require.NoError(t, write(dir))
	assert.FileExists(t, filepath.Join(dir, "nettb.8"))
	page, err := os.ReadFile(filepath.Join(dir, "nettb-apply.8"))
	require.NoError(t, err)
	assert.Contains(t, string(page), "\nlimits:\n  - target: eth0\n")
}
