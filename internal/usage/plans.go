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
	var row store.Plans
	err := k.UseStore(func(s *store.Store) (err error) {
		row, _, err = store.SubscriberFiles.Find(s, "file = ?", t.Name())
		return err
	})
	if err != nil || row.Lines == nil {
		return "", err
	}
	packed, err := gzip.NewReader(bytes.NewReader(row.Lines))
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	_, err = io.Copy(&lines, packed)
	return lines.String(), err
}

// SavePlans writes all or nothing.
func (k Keeper) SavePlans(t table.Table, changes map[string]table.Standing, lines []byte) error {
	var packed bytes.Buffer
	if lines != nil {
		packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
		_, err := packer.Write(lines)
		if err := errors.Join(err, packer.Close()); err != nil {
			return err
		}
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
		if lines == nil {
			return nil
		}
		return store.SubscriberFiles.Put(s, store.Plans{File: t.Name(), Lines: packed.Bytes()})
	}
	if err := k.UseStore(func(s *store.Store) error { return s.Write(func() error { return write(s) }) }); err != nil {
		return fmt.Errorf("save in %s: %w", k.Dir(), err)
	}
	return nil
}
