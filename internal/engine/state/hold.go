package state

import (
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// holdsName is one empty file. A process shows that it lives by locking the byte for a name, so a
// killed one leaves nothing to remove.
const holdsName = "holds"

func holdOf(name string, kind int16) *unix.Flock_t {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return &unix.Flock_t{Type: kind, Start: int64(hash.Sum64() >> 2), Len: 1}
}

// ErrHeld means that another process holds a name.
var ErrHeld = errors.New("is held by another process")

// Hold makes IsHeld true for a name, until release or the end of the process. Several may hold one name.
func (d Dir) Hold(name string) (release func(), err error) {
	file, err := d.hold(name, unix.F_RDLCK)
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Close() }, nil
}

// HoldAlone is Hold for a name that only one may have. The hold lasts while any process has the file open.
func (d Dir) HoldAlone(name string) (*os.File, error) { return d.hold(name, unix.F_WRLCK) }

func (d Dir) hold(name string, kind int16) (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, explain(err)
	}
	file, err := os.OpenFile(filepath.Join(string(d), holdsName), os.O_CREATE|os.O_RDWR|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, explain(err)
	}
	if err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, holdOf(name, kind)); errors.Is(err, unix.EAGAIN) {
		err = ErrHeld
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
	}
	return file, nil
}

// IsHeld reports whether any process holds a name. In doubt it does, so that no limit is taken for abandoned.
func (d Dir) IsHeld(name string) bool {
	file, err := os.Open(filepath.Join(string(d), holdsName))
	if err != nil {
		return !errors.Is(err, os.ErrNotExist)
	}
	defer file.Close()
	rival := holdOf(name, unix.F_WRLCK)
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, rival) != nil || rival.Type != unix.F_UNLCK
}
