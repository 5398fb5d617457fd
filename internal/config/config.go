// Package config reads and writes nettb's config file, in YAML or JSON.
package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nettb/nettb/policy"
)

const (
	// maxSize bounds a file, and what its aliases expand to.
	maxSize     = 4 << 20
	maxSizeText = "4 MiB"

	version   = "1"
	stdinName = "-"
)

// An Entry is the whole limit for one direction of a target.
type Entry struct {
	Target    policy.Target
	Direction policy.Direction
	// Optional says that the target may be absent when the file is applied.
	Optional bool
	Limit    policy.Limit
	// Line is where the entry starts in its file.
	Line int
}

// A File is a config file that has passed every check that needs no kernel.
type File struct {
	Name    string // as given, for messages
	Path    string // absolute, or "-" for standard input
	Text    []byte // as it was read
	Entries []Entry
}

// Load reads the named file, or stdin if the name is "-", and parses it.
func Load(name string, stdin io.Reader) (*File, error) {
	source := stdin
	if name != stdinName {
		file, err := os.Open(name)
		if err != nil {
			return nil, unreadable(name, err)
		}
		defer file.Close()
		source = file
	}
	data, err := io.ReadAll(io.LimitReader(source, maxSize+1))
	if err != nil {
		return nil, unreadable(name, err)
	}
	return Parse(name, data)
}

// Parse reads a config file and validates each limit. An error is one line:
// "NAME:LINE: what is wrong", with no LINE if the whole file is at fault. The path
// of a subscribers' file starts from the config file's folder.
func Parse(name string, data []byte) (*File, error) {
	entries, err := readFile(data)
	if err != nil {
		err = blamePasted(data, err)
	}
	if located, ok := errors.AsType[*lineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %w", printable(name), located.line, located.error)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", printable(name), err)
	}
	path := name
	if name != stdinName {
		if path, err = filepath.Abs(name); err != nil {
			return nil, unreadable(name, err)
		}
	}
	for i := range entries {
		for _, file := range entries[i].Limit.Files() {
			if !filepath.IsAbs(*file) {
				*file = filepath.Join(filepath.Dir(path), *file)
			}
			if *file, err = filepath.Abs(*file); err != nil {
				return nil, unreadable(name, err)
			}
		}
	}
	return &File{Name: name, Path: path, Text: data, Entries: entries}, nil
}
