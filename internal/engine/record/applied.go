package record

import (
	"errors"
	"fmt"
	"os"
)

const appliedVersion = 1

// applied is a config file as it was when it was last applied. The service goes by this, and not
// by what is saved under that path.
type applied struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	Text    []byte `json:"text"`
}

// AppliedText returns the text with which a config file was last applied, or nil if it never was.
func (s Store) AppliedText(path string) ([]byte, error) {
	found, err := s.files.Read(digest(path))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err == nil && found.Version != appliedVersion {
		err = fmt.Errorf("its note has version %d", found.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("find out how %s was last applied: %w; apply it again", path, err)
	}
	return found.Text, nil
}

// SaveAppliedText notes the text with which a config file is applied. It needs the lock.
func (s Store) SaveAppliedText(path string, text []byte) error {
	return s.files.Write(digest(path), applied{appliedVersion, path, text})
}
