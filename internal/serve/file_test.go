package serve

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/config"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/labtest"
	"github.com/nettb/nettb/loader"
)

// interlude is a source of no workloads, by which a test acts in the middle of a full pass.
type interlude struct {
	Source
	act func()
}

func (i interlude) Workloads(context.Context) ([]Workload, error) {
	i.act()
	return nil, nil
}

// dropEntryDuringAPass serves an entry for late0, and saves the file without it in the middle of a
// pass, where it also calls act. It returns the limits after one more pass.
func dropEntryDuringAPass(t *testing.T, host *lab.Namespace, act func(*service) error) (held []loader.Status) {
	path := filepath.Join(t.TempDir(), "nettb.yaml")
	require.NoError(t, os.WriteFile(path, []byte("{version: 1, limits: [{target: late0, rate: 2mbit, mode: police}]}"), 0o644))
	require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	file, err := config.Load(path, nil)
	require.NoError(t, err)
	log := slog.New(slog.DiscardHandler)
	s := &service{journal: journal{log: log}, Options: Options{
		Loader: loader.New(loader.Options{StateDir: labtest.StateDir(t), DataDir: labtest.DataDir(t)}), Log: log, File: file,
	}}
	s.Source = interlude{act: func() {
		assert.NoError(t, os.WriteFile(path, []byte("{version: 1, limits: []}"), 0o644))
		assert.NoError(t, act(s))
	}}
	require.NoError(t, host.Do(func() (err error) {
		assert.NoError(t, s.fullPass(t.Context(), keepEdits))
		s.Source = nil
		assert.NoError(t, s.fullPass(t.Context(), keepEdits))
		held, err = s.Loader.Status(t.Context())
		return err
	}))
	return held
}

func TestAnInterfaceThatGoesDuringAPassIsNotTakenForPruned(t *testing.T) {
	t.Parallel()
	host := labtest.Namespace(t)
	late, _, err := lab.Connect(host, "late0", labtest.Namespace(t), "eth0", 2, lab.Options{Silent: true})
	require.NoError(t, err)
	held := dropEntryDuringAPass(t, host, func(*service) error { return late.Netlink.LinkDel(late.Link()) })
	require.Len(t, held, 1)
	assert.Equal(t, loader.Pending, held[0].State)
}

func TestAPendingLimitThatIsPrunedDuringAPassStaysAway(t *testing.T) {
	t.Parallel()
	assert.Empty(t, dropEntryDuringAPass(t, labtest.Namespace(t), func(s *service) error {
		pruned, err := s.Loader.Apply(t.Context(), nil, loader.ApplyOptions{Prune: sourceOf(s.File)})
		assert.Len(t, pruned, 1)
		return err
	}))
}
