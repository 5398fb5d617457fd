package record

import (
	"fmt"
	"net/url"
	"path/filepath"

	"github.com/nettb/nettb/internal/engine/state"
)

// Line is where a rate that follows the line stands.
type Line struct {
	// Rate is the bits a second that are in force.
	Rate uint64 `json:"rate"`
	// Scale is that of [policy.MovingRate].
	Scale uint64 `json:"scale"`
	// Folder keeps what has been learnt for after a reboot.
	Folder string `json:"folder"`
}

const learntVersion = 1

// learnt is the stored form of what is known of one direction of a line.
type learnt struct {
	Version       int    `json:"version"`
	BitsPerSecond uint64 `json:"bits_per_second"`
}

// LinesFolder is the one in a data folder.
func LinesFolder(dataDir string) (string, error) {
	return filepath.Abs(filepath.Join(dataDir, "lines"))
}

func (h Header) learntName() string {
	return url.PathEscape(h.Target.String()) + "-" + h.Direction.String()
}

// Learnt returns the rate that a limit was last found to suit, or 0. It is only a first guess, so a
// file that cannot be used counts as none.
func (l Line) Learnt(of Header) uint64 {
	found, err := state.Shelf[learnt](l.Folder).Read(of.learntName())
	if err != nil || found.Version != learntVersion {
		return 0
	}
	return found.BitsPerSecond
}

// Learn stores a rate for Learnt.
func (l Line) Learn(of Header, bitsPerSecond uint64) error {
	if err := state.Shelf[learnt](l.Folder).Write(of.learntName(), learnt{learntVersion, bitsPerSecond}); err != nil {
		return fmt.Errorf("save the line's rate: %w", err)
	}
	return nil
}
