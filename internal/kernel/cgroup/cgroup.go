// Package cgroup finds cgroups in the version 2 hierarchy, wherever that is mounted.
package cgroup

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Open opens a cgroup's folder, and returns its id, which a recreated cgroup does not share.
// A cgroup that does not exist has no folder and id 0.
func Open(path string) (*os.File, uint64, error) {
	root, err := Root()
	if err != nil {
		return nil, 0, err
	}
	folder, err := os.OpenFile(filepath.Join(root, resolve(root, path)), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil, 0, checkInSight(root, path)
	} else if err != nil {
		return nil, 0, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(folder.Fd()), &stat); err != nil {
		return nil, 0, errors.Join(err, folder.Close())
	}
	return folder, stat.Ino, nil
}

// ID returns a cgroup's id, or 0 if it does not exist.
func ID(path string) (uint64, error) {
	folder, id, err := Open(path)
	if folder != nil {
		err = folder.Close()
	}
	return id, err
}
