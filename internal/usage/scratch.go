package usage

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// scratch is a folder in the state folder, for what a saver must know and need not outlast a reboot.
// Writing there wears no disk, and works while the data folder is full or away.
type scratch string

// Each file is named by its kind and a key.
const (
	// lookedKind says when the counters of the limits, or of a table, were last saved or found unchanged.
	lookedKind = "looked-"
	// lastKind has the last readings of counters that are gone.
	lastKind = "last-"
	// nameKind has a quota's name that is too long for the kernel.
	nameKind = "name-"
	// enteredKind names a subscriber for which a reading was entered.
	enteredKind = "entered-"
	// partialKind marks a table of subscribers that began while the store could not be read.
	partialKind = "partial-"
	// linksFile has each limit's table as of the last save.
	linksFile = "links"
	// dueFile asks for a save soon.
	dueFile = "due"

	limitsKey = "limits"
)

func (s scratch) path(name string) string { return filepath.Join(string(s), name) }

func (s scratch) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func writeScratch[T any](s scratch, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(s.path(name), data, 0o600, renameio.WithTempDir(string(s)))
}

// readScratch returns the files whose names have a prefix, by path. It leaves out what cannot be read.
func readScratch[T any](s scratch, prefix string) map[string]T {
	all := map[string]T{}
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		var value T
		if data, err := os.ReadFile(s.path(entry.Name())); err == nil && json.Unmarshal(data, &value) == nil {
			all[s.path(entry.Name())] = value
		}
	}
	return all
}

func removeScratch[T any](files map[string]T) (err error) {
	for path := range files {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// looked returns a time since boot, or 0.
func (s scratch) looked(key string) time.Duration {
	return readScratch[time.Duration](s, lookedKind+key)[s.path(lookedKind+key)]
}
