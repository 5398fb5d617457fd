package store_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheCNIPluginHasNoDatabase(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("there is no Go toolchain here")
	}
	hasDatabase := func(command string) bool {
		output, err := exec.Command("go", "list", "-deps", "github.com/nettb/nettb/cmd/"+command).Output()
		require.NoError(t, err)
		return strings.Contains(string(output), "sqlite")
	}
	assert.False(t, hasDatabase("nettb-cni"))
	assert.True(t, hasDatabase("nettb"))
	assert.True(t, hasDatabase("nettb-agent"))
}
