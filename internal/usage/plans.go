package usage

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nettb/nettb/internal/subscriber/table"
	"github.com/nettb/nettb/internal/usage/store"
)

// These make a Keeper a table.PlanKeeper.

// SavedChanges returns a table's changes by hand.
func (k Keeper) SavedChanges(t table.Table) (changes map[string]table.Standing, warning string, err error) {
	if !store.Dir(k.Dir()).Exists() {
		return nil, "", nil
	}
	err = k.UseStore(func(s *store.Store) error {
		if !s.Lost.IsZero() {
			warning = fmt.Sprintf("changes by hand to subscribers from before %s may be lost, as %s was damaged",
				s.Lost.Format(time.DateTime), store.Dir(k.Dir()).File())
		}
		rows, err := store.SubscriberChanges.Select(s, "file = ?", t.Name())
		changes = make(map[string]table.Standing, len(rows))
		for _, row := range rows {
			changes[row.Name] = table.Standing{Line: row.Line, Filed: row.Filed}
		}
		return err
	})
	return changes, warning, err
}

// SavedLines returns the last good plans of a table's file.
func (k Keeper) SavedLines(t table.Table) (string, error) {
	if !store.Dir(k.Dir()).Exists() {
		return "", nil
	}
	var lines strings.Builder
	err := k.UseStore(func(s *store.Store) error {
		lines.Reset()
		shards, err := store.SubscriberFiles.Select(s, "file = ?", t.Name())
		for _, shard := range shards {
			packed, failure := gzip.NewReader(bytes.NewReader(shard.Data))
			if failure == nil {
				_, failure = io.Copy(&lines, packed)
			}
			err = errors.Join(err, failure)
		}
		return err
	})
	return lines.String(), err
}

// SavePlans writes all or nothing.
func (k Keeper) SavePlans(t table.Table, changes map[string]table.Standing, lines map[int][]byte) error {
	packed := map[int][]byte{}
	packer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	for shard, text := range lines {
		var data bytes.Buffer
		if len(text) > 0 {
			packer.Reset(&data)
			_, _ = packer.Write(text) // a buffer takes all
			_ = packer.Close()
		}
		packed[shard] = data.Bytes()
	}
	write := func(s *store.Store) (err error) {
		for name, standing := range changes {
			if standing.IsByHand() {
				err = store.SubscriberChanges.Put(s, store.Plan{File: t.Name(), Name: name, Line: standing.Line, Filed: standing.Filed})
			} else {
				err = store.SubscriberChanges.Delete(s, "file = ? AND name = ?", t.Name(), name)
			}
			if err != nil {
				return err
			}
		}
		for shard, data := range packed {
			if len(data) > 0 {
				err = store.SubscriberFiles.Put(s, store.Shard{File: t.Name(), Number: int64(shard), Data: data})
			} else {
				err = store.SubscriberFiles.Delete(s, "file = ? AND shard = ?", t.Name(), shard)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := k.UseStore(func(s *store.Store) error { return s.Write(func() error { return write(s) }) }); err != nil {
		return fmt.Errorf("save in %s: %w", k.Dir(), err)
	}
	return nil
}
