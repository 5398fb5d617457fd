package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

const journalSuffix = "-journal"

// checkSchema leaves alone a file of a later version, and views and indexes that people have added.
func (s *Store) checkSchema() error {
	if err := s.checkTable(Notes); err != nil {
		return err
	}
	text, err := s.Note(ownShelf, versionKey)
	if err != nil {
		return err
	}
	if found, _ := strconv.Atoi(string(text)); found > version {
		return fmt.Errorf("it has version %d, and this nettb knows only versions up to %d", found, version)
	} else if found != version {
		return fmt.Errorf("its version %w", ErrDamaged)
	}
	for _, t := range tables {
		if err := s.checkTable(t); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) checkTable(t table) error {
	var found int
	name, statement := t.definition()
	err := s.conn.QueryRowContext(context.Background(), "SELECT count(*) FROM sqlite_schema WHERE name = ? AND sql = ?", name, statement).Scan(&found)
	if err == nil && found != 1 {
		return fmt.Errorf("table %s %w", name, ErrDamaged)
	}
	return err
}

// rebuild puts a new file in the place of a damaged one, or of none. It is made aside and renamed,
// so a file that lacks its tables is always a damaged one.
func (d Dir) rebuild(damaged os.FileInfo) error {
	unlock, err := d.lock(syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	found, err := os.Stat(d.File())
	if err == nil && (damaged == nil || !os.SameFile(found, damaged)) {
		return nil // another process has just done it
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	draft := d.File() + ".draft"
	defer remove(draft, draft+journalSuffix) //nolint:errcheck // the next attempt starts with the same
	if err := remove(draft, draft+journalSuffix); err != nil {
		return err
	}
	if err := d.fill(draft, found != nil); err != nil {
		return err
	}
	if found != nil {
		// The copy is named by the file's time, so trying again makes no second one.
		aside := d.File() + ".damaged-" + found.ModTime().UTC().Format("20060102T150405.000Z")
		if err := os.Link(d.File(), aside); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	if err := remove(d.File() + journalSuffix); err != nil {
		return err
	}
	if err := os.Rename(draft, d.File()); err != nil {
		return err
	}
	folder, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (d Dir) fill(draft string, rescues bool) error {
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	s, err := open(draft)
	if err != nil {
		return err
	}
	defer s.close()
	return s.Write(func() error {
		for _, t := range tables {
			if _, statement := t.definition(); err == nil {
				err = s.exec(statement)
			}
		}
		if err == nil && rescues {
			err = errors.Join(s.rescue(d.File()), s.MarkLost(time.Now()))
		}
		if err != nil {
			return err
		}
		return Notes.Put(s, Note{ownShelf, versionKey, []byte(strconv.Itoa(version))})
	})
}

func (s *Store) rescue(path string) error {
	damaged, err := open(path)
	if err != nil {
		return nil //nolint:nilerr // then there is nothing to rescue
	}
	defer damaged.close()
	for _, t := range tables {
		if err := t.rescue(damaged, s); err != nil {
			return err
		}
	}
	return nil
}

func remove(paths ...string) (err error) {
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
