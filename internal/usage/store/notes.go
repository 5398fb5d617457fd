package store

import (
	"time"
)

// Note is a value under a key, for whatever needs no table of its own. A shelf is one kind of note.
type Note struct {
	Shelf, Key string
	Value      []byte
}

// Notes keeps its shape in every version, as it says which version a file has.
var Notes = Table[Note]{
	name: "notes", columns: "shelf TEXT, key TEXT, value BLOB", key: "shelf, key", hasBlobs: true,
	fields: func(r *Note) []any { return []any{&r.Shelf, &r.Key, &r.Value} },
}

// The store's notes on itself.
const ownShelf, versionKey, lostKey = "store", "version", "lost"

// Note returns a note's value, or nil if there is none.
func (s *Store) Note(shelf, key string) ([]byte, error) {
	note, _, err := Notes.Find(s, "shelf = ? AND key = ?", shelf, key)
	return note.Value, err
}

// Time returns what SetTime has noted, or else the zero time.
func (s *Store) Time(shelf, key string) (at time.Time, err error) {
	text, err := s.Note(shelf, key)
	if text != nil {
		err = at.UnmarshalText(text)
	}
	return at.Local(), err
}

// SetTime notes a time.
func (s *Store) SetTime(shelf, key string, at time.Time) error {
	return Notes.Put(s, Note{shelf, key, at.UTC().AppendFormat(nil, time.RFC3339Nano)})
}

// MarkLost notes that what was saved up to a time may be missing.
func (s *Store) MarkLost(until time.Time) error {
	if !until.After(s.Lost) {
		return nil
	}
	s.Lost = until.Round(0)
	return s.SetTime(ownShelf, lostKey, s.Lost)
}
