package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/policy"
)

func TestPages(t *testing.T) {
	t.Chdir("../../..")
	dir := filepath.Join(t.TempDir(), "man")
	require.NoError(t, write(dir))
	read := func(name string) string {
		page, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(page)
	}
	assert.Contains(t, read("nettb.8"), `\fBnettb-set\fP(8)`)
	assert.Contains(t, read("nettb-apply.8"), "\nlimits:\n  - target: eth0\n")
	assert.Contains(t, read("nettb-set.8"), `\fB--rate\fP \fIRATE\fP`)
	assert.NotContains(t, read("nettb-set.8"), `=""`)

	config := read("nettb.yaml.5")
	for _, key := range append(policy.LimitKeys(), policy.RuleKeys()...) {
		assert.Contains(t, config, `\fB`+key+`\f`)
	}
	assert.NotContains(t, config, " | ", "no table is left")
	assert.NotContains(t, config, "](", "no link is left")
}
