// Package store is the one database in the data folder: all that outlasts a reboot, but for the
// limits themselves. It is an SQLite file with a rollback journal, which can still be read on a disk
// that is full or read-only.
//
// This package names no driver, so that a program which must stay small can do without one.
// Package loader/sqlite links it.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	fileName = "usage.db"
	driver   = "sqlite"
	// A writer holds the file for some milliseconds, but a person's own query may take longer.
	patience = 5 * time.Second
)

// The result codes of SQLite that are told apart.
const (
	codeError    = 1
	codeBusy     = 5
	codeReadOnly = 8
	codeCorrupt  = 11
	codeFull     = 13
	codeNotADB   = 26
)

var (
	// ErrNotLinked means that this program was built without the database.
	ErrNotLinked = errors.New("this program has no database: import github.com/nettb/nettb/loader/sqlite")
	// ErrDamaged means that the file holds something other than what was written.
	ErrDamaged = errors.New("is damaged")
)

// IsLinked reports whether this program can open a store.
func IsLinked() bool { return slices.Contains(sql.Drivers(), driver) }

// Dir is a data folder, which need not exist yet.
type Dir string

// File is the path of the database.
func (d Dir) File() string { return filepath.Join(string(d), fileName) }

// Store is an open database, for one goroutine.
type Store struct {
	db   *sql.DB
	conn *sql.Conn
	// Lost, if set, is when the file was last found damaged. Anything from before may be missing.
	Lost time.Time
}

// Use opens the store for work, and makes it if need be. A file that turns out to be damaged is set
// aside, and work runs once more on all that could be rescued from it.
func (d Dir) Use(work func(*Store) error) error {
	if !IsLinked() {
		return ErrNotLinked
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	found, err := d.try(work)
	if found == nil && errors.Is(err, os.ErrNotExist) || isDamage(err) {
		if err = d.rebuild(found); err == nil {
			_, err = d.try(work)
		}
	}
	return err
}

// Exists reports whether there may be a store. Use would make one.
func (d Dir) Exists() bool {
	_, err := os.Stat(d.File())
	return !errors.Is(err, os.ErrNotExist)
}

// try also returns which file it has worked on.
func (d Dir) try(work func(*Store) error) (found os.FileInfo, err error) {
	unlock, err := d.lock(syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if found, err = os.Stat(d.File()); err != nil {
		return nil, err
	}
	s, err := open(d.File())
	if codeOf(err) == codeError {
		return found, fmt.Errorf("its header %w: %w", ErrDamaged, err)
	} else if err != nil {
		return found, err
	}
	defer s.close()
	if err := s.checkSchema(); err != nil {
		return found, err
	}
	if s.Lost, err = s.Time(ownShelf, lostKey); err != nil {
		return found, err
	}
	// SQLite will not write to a file whose header names an unknown format.
	if err = work(s); codeOf(err) == codeReadOnly && unix.Access(d.File(), unix.W_OK) == nil && unix.Access(string(d), unix.W_OK) == nil {
		err = fmt.Errorf("its header %w: %w", ErrDamaged, err)
	}
	return found, err
}

// lock is shared by all who have the file open, and held alone to replace it.
func (d Dir) lock(how int) (unlock func(), err error) {
	folder, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(folder.Fd()), how); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return func() { _ = folder.Close() }, nil
}

func open(path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	pragmas := []string{fmt.Sprintf("busy_timeout(%d)", patience.Milliseconds()), "journal_mode(truncate)", "synchronous(full)", "temp_store(memory)"}
	address := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas}.Encode()}
	db, err := sql.Open(driver, address.String())
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{db: db, conn: conn}, nil
}

func (s *Store) close() { _, _ = s.conn.Close(), s.db.Close() }

func (s *Store) exec(statement string, args ...any) error {
	_, err := s.conn.ExecContext(context.Background(), statement, args...)
	return err
}

// Write makes all of work's changes or none, and returns once they would outlast a power cut.
// If work changes nothing, the disk is not written to.
func (s *Store) Write(work func() error) error {
	if err := s.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	err := work()
	if err == nil {
		err = s.exec("COMMIT")
	}
	if err != nil {
		_ = s.exec("ROLLBACK") // after some failures SQLite has done so already
	}
	return err
}

func codeOf(err error) int {
	const primaryBits = 0xff
	if coded, isCoded := errors.AsType[interface {
		error
		Code() int
	}](err); isCoded {
		return coded.Code() & primaryBits
	}
	return 0
}

func isDamage(err error) bool {
	return errors.Is(err, ErrDamaged) || codeOf(err) == codeCorrupt || codeOf(err) == codeNotADB
}

// Errno sums a failure up in a number that the kernel can keep for `status`. It is 0 for none.
func Errno(failure error) syscall.Errno {
	if errno, isErrno := errors.AsType[syscall.Errno](failure); isErrno || failure == nil {
		return errno
	}
	switch codeOf(failure) {
	case codeFull:
		return syscall.ENOSPC
	case codeReadOnly:
		return syscall.EROFS
	case codeBusy:
		return syscall.EBUSY
	default:
		return syscall.EIO
	}
}
