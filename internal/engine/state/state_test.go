package state_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/lab/labtest"
)

func TestAReaderSeesAWholeRecord(t *testing.T) {
	shelf := state.ShelfIn[string](state.Dir(t.TempDir()), "things")
	versions := []string{strings.Repeat("a", 100_000), "b"}
	require.NoError(t, shelf.Write("one", versions[1]))
	var writers errgroup.Group
	for _, id := range []string{"one", "two"} {
		writers.Go(func() (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				err = shelf.Write(id, versions[i%2])
			}
			return err
		})
	}
	for range 200 {
		found, err := shelf.Read("one")
		require.NoError(t, err)
		require.Contains(t, versions, found)
	}
	require.NoError(t, writers.Wait())
}

func TestAFullDiskKeepsTheOldRecordAndAllowsItsRemoval(t *testing.T) {
	labtest.NeedRoot(t)
	dir := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4k"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(dir, 0)) })
	shelf := state.ShelfIn[string](state.Dir(dir), "things")
	require.NoError(t, shelf.Write("one", "old"))

	require.ErrorIs(t, shelf.Write("one", "new"), unix.ENOSPC)
	found, err := shelf.Read("one")
	require.NoError(t, err)
	assert.Equal(t, "old", found)
	require.NoError(t, shelf.Delete("one"))
	left, err := os.ReadDir(string(shelf))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestTidyRemovesOnlyDrafts(t *testing.T) {
	shelf := state.ShelfIn[int](state.Dir(t.TempDir()), "things")
	require.NoError(t, shelf.Write("kept", 1))
	for _, name := range []string{".draft", "killed.draft"} { // layout 1 had one name for every draft
		require.NoError(t, os.WriteFile(filepath.Join(string(shelf), name), []byte("{"), 0o600))
	}
	ids, err := shelf.IDs()
	require.NoError(t, err)
	assert.Equal(t, []string{"kept"}, ids)

	require.NoError(t, shelf.Tidy())
	left, err := filepath.Glob(filepath.Join(string(shelf), "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{filepath.Join(string(shelf), "kept.json")}, left)
}

func TestTheLockHasOneHolder(t *testing.T) {
	dir := state.Dir(filepath.Join(t.TempDir(), "new"))
	assert.False(t, dir.IsLocked())
	unlock, err := dir.Lock(t.Context())
	require.NoError(t, err)
	assert.True(t, dir.IsLocked())

	hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err = dir.Lock(hurried)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	unlock()
	unlock, err = dir.Lock(t.Context())
	require.NoError(t, err)
	unlock()
}

func TestMountingTwiceMountsOnce(t *testing.T) {
	dir := state.Dir(labtest.StateDir(t))
	for range 2 {
		_, err := dir.Mount()
		require.NoError(t, err)
		require.True(t, dir.IsMounted())
	}
	require.NoError(t, unix.Unmount(dir.Pins(), 0))
	assert.False(t, dir.IsMounted())
}
