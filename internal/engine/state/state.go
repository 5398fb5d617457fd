// Package state keeps nettb's folder: records that are replaced in one step, a bpffs for pins,
// and the writers' lock. Readers take no lock.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	recordSuffix = ".json"
	draftSuffix  = ".draft"
)

// Dir is a state folder, which need not exist yet.
type Dir string

// DefaultDir is the state folder unless another is named.
const DefaultDir = "/run/nettb"

// Pins returns a path on the folder's bpffs.
func (d Dir) Pins(names ...string) string {
	return filepath.Join(append([]string{string(d), "bpf"}, names...)...)
}

// Pinned lists what is at the top of the bpffs.
func (d Dir) Pinned() ([]string, error) { return list(d.Pins(), "") }

// Shelf is a subfolder that holds records of one type, each under an id.
type Shelf[T any] string

// ShelfIn returns the named shelf of a state folder.
func ShelfIn[T any](dir Dir, name string) Shelf[T] { return Shelf[T](filepath.Join(string(dir), name)) }

func (s Shelf[T]) path(id string) string { return filepath.Join(string(s), id+recordSuffix) }

// IDs lists the records, sorted.
func (s Shelf[T]) IDs() ([]string, error) { return list(string(s), recordSuffix) }

// Read returns a record. One that does not decode is returned as far as it did, with the error.
func (s Shelf[T]) Read(id string) (record T, err error) {
	data, err := os.ReadFile(s.path(id))
	if err != nil {
		return record, err
	}
	return record, json.Unmarshal(data, &record)
}

// Write replaces a record in one step. It needs the lock.
func (s Shelf[T]) Write(id string, record T) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	draft := filepath.Join(string(s), id+draftSuffix)
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return os.Rename(draft, s.path(id))
}

// Delete removes a record, if it is there. It needs the lock.
func (s Shelf[T]) Delete(id string) error { return os.RemoveAll(s.path(id)) }

// Tidy removes what an interrupted Write left. It needs the lock.
func (s Shelf[T]) Tidy() error {
	ids, err := list(string(s), draftSuffix)
	for _, id := range ids {
		err = errors.Join(err, os.RemoveAll(filepath.Join(string(s), id+draftSuffix)))
	}
	return err
}

func list(dir, suffix string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, explain(err)
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), suffix); ok {
			names = append(names, name)
		}
	}
	return names, nil
}

func explain(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; run as root, for example with sudo", err)
	}
	return err
}
