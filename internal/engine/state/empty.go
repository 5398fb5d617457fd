package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Empty unmounts the bpffs, and deletes all that is in the folder. Clear the limits first: their
// qdiscs would outlast it.
func (d Dir) Empty() error {
	for d.IsMounted() {
		if err := unix.Unmount(d.Pins(), unix.MNT_DETACH); err != nil {
			return fmt.Errorf("unmount %s: %w", d.Pins(), err)
		}
	}
	names, err := list(string(d), "")
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(string(d), name)))
	}
	return err
}
