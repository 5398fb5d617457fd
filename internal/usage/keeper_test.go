package usage

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestTheDataFolderIsLinkedAfterAKilledWriter(t *testing.T) {
	stateDir, bpffs, dataDir := t.TempDir(), t.TempDir(), t.TempDir()
	require.NoError(t, unix.Mount("bpf", bpffs, "bpf", 0, ""))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(bpffs, unix.MNT_DETACH)) })
	keeper := NewKeeper(stateDir, bpffs, dataDir)
	open := func() {
		table, err := keeper.Open()
		require.NoError(t, err)
		require.NoError(t, table.Close())
	}
	open()
	require.NoError(t, os.Remove(keeper.link()))

	open()
	assert.Equal(t, dataDir, NewKeeper(stateDir, bpffs, "").Dir())
}
