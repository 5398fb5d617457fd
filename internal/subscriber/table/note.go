package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nettb/nettb/internal/subscriber"
)

const noteVersion = 1

// Note is what the name index says of the table as a whole.
type Note struct {
	Version int `json:"version"`
	// KnowsFile is set if the name index tells a change by hand from the file's row. One that an
	// earlier release has made does not, until the file is next read.
	KnowsFile bool `json:"knows_file"`
	Traits
	// Fault is why the file was refused when the service last read it.
	Fault string `json:"fault,omitzero"`
	// Unread is why the changes by hand from before the reboot are not back yet.
	Unread string `json:"unread,omitzero"`
	// IsUnsaved is set while the data folder may lack some of the plans, and PlansError then says why.
	IsUnsaved  bool   `json:"unsaved,omitzero"`
	PlansError string `json:"plans_error,omitzero"`
}

// Traits say what any subscriber has had since the file was last read.
type Traits struct {
	HasQuotas bool `json:"quotas,omitzero"`
	HasMACs   bool `json:"macs,omitzero"`
	// HasBoosts stands for a suspension too, which came in the same release.
	HasBoosts bool `json:"boosts,omitzero"`
}

// Add enters a subscriber's.
func (t *Traits) Add(s *subscriber.Subscriber) {
	t.HasQuotas = t.HasQuotas || !s.Quota.IsZero()
	t.HasMACs = t.HasMACs || len(s.MACs) > 0
	t.HasBoosts = t.HasBoosts || s.IsSuspended || !s.Peak.IsZero()
}

func (x *nameIndex) notePath() string { return filepath.Join(x.dir, "note") }

// readNote takes a damaged note for none, which the next reading of the file mends.
func (x *nameIndex) readNote() (note Note, _ error) {
	data, err := os.ReadFile(x.notePath())
	switch {
	case err != nil && !errors.Is(err, os.ErrNotExist):
		return Note{}, err
	case json.Unmarshal(data, &note) != nil:
		return Note{}, nil
	case note.Version > noteVersion:
		return Note{}, fmt.Errorf("the subscribers' note has version %d, which a later nettb has written", note.Version)
	}
	return note, nil
}

func (x *nameIndex) writeNote(note Note) error {
	note.Version = noteVersion
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	return x.replace(x.notePath(), data)
}
