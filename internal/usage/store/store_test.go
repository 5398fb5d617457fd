package store_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/usage/store"
	_ "github.com/nettb/nettb/loader/sqlite"
)

func put(dir store.Dir, cursors ...store.Cursor) error {
	return dir.Use(func(s *store.Store) error {
		return s.Write(func() (err error) {
			for _, cursor := range cursors {
				err = errors.Join(err, store.Cursors.Put(s, cursor))
			}
			return err
		})
	})
}

func read(t *testing.T, dir store.Dir) (all []store.Cursor, isLost bool) {
	require.NoError(t, dir.Use(func(s *store.Store) (err error) {
		isLost = !s.Lost.IsZero()
		if err = store.Cursors.Verify(s); err == nil {
			all, err = store.Cursors.Select(s, "true ORDER BY counter")
		}
		return err
	}))
	return all, isLost
}

func someCursors(count int) (all []store.Cursor) {
	for i := range int64(count) {
		all = append(all, store.Cursor{Counter: fmt.Sprintf("counter %04d", i), Bytes: 1e12 + i})
	}
	return all
}

func TestAWriteThatFailsChangesNothing(t *testing.T) {
	dir := store.Dir(filepath.Join(t.TempDir(), "odd ?#% name"))
	require.NoError(t, put(dir, someCursors(1)...))
	require.ErrorIs(t, dir.Use(func(s *store.Store) error {
		return s.Write(func() error { return errors.Join(store.Cursors.Delete(s, "true"), os.ErrNotExist) })
	}), os.ErrNotExist)
	all, isLost := read(t, dir)
	assert.Equal(t, someCursors(1), all)
	assert.False(t, isLost)
}

func TestManyWritersMakeOneStore(t *testing.T) {
	dir, cursors := store.Dir(t.TempDir()), someCursors(8)
	var writers sync.WaitGroup
	for _, cursor := range cursors {
		writers.Go(func() { assert.NoError(t, put(dir, cursor)) })
	}
	writers.Wait()
	all, _ := read(t, dir)
	assert.Equal(t, cursors, all)
}

func TestDamageIsHarmlessOrNoticed(t *testing.T) {
	dir, cursors := store.Dir(t.TempDir()), someCursors(400)
	require.NoError(t, put(dir, cursors...))
	whole, err := os.ReadFile(dir.File())
	require.NoError(t, err)
	rescued := 0
	check := func(data []byte) {
		dir := store.Dir(t.TempDir())
		require.NoError(t, os.WriteFile(dir.File(), data, 0o600))
		all, isLost := read(t, dir)
		require.NoError(t, put(dir, store.Cursor{Counter: "new"}))
		if !isLost {
			require.Equal(t, cursors, all)
			return
		}
		for _, cursor := range all {
			require.Equal(t, cursors[cursor.Bytes-1e12], cursor)
		}
		rescued = max(rescued, len(all))
		aside, err := filepath.Glob(dir.File() + ".damaged-*")
		require.NoError(t, err)
		require.Len(t, aside, 1)
	}
	for _, length := range []int{0, 1, 4096, len(whole) - 4096} {
		check(whole[:length])
	}
	for at := range whole {
		if isInHeader := at >= 16 && at < 24 || at == 47; whole[at] != 0 && (isInHeader || at%499 == 0) {
			changed := append([]byte(nil), whole...)
			changed[at] ^= 0x10
			check(changed)
		}
	}
	assert.GreaterOrEqual(t, rescued, len(cursors)-1, "one changed byte need cost only one row")
}

func TestAStoreOfALaterVersionIsLeftAlone(t *testing.T) {
	dir := store.Dir(t.TempDir())
	require.NoError(t, dir.Use(func(s *store.Store) error {
		return store.Notes.Put(s, store.Note{Shelf: "store", Key: "version", Value: []byte("99")})
	}))
	before, err := os.ReadFile(dir.File())
	require.NoError(t, err)
	assert.ErrorContains(t, put(dir), "version 99")
	after, err := os.ReadFile(dir.File())
	require.NoError(t, err)
	assert.Equal(t, before, after)
}
