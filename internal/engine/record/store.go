package record

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/policy"
)

var errDamaged = errors.New("its record is damaged")

// Store is the records of one state folder.
type Store struct {
	state.Dir
	// DataDir is the folder for what outlasts a reboot, if one was named.
	DataDir string

	// Holder is the one whose temporary limits IDs and All list, beside the lasting ones.
	Holder Holder
	limits state.Shelf[stored]
	pods   state.Shelf[Pod]
	files  state.Shelf[applied]
}

// NewStore returns the store in a folder. It touches nothing yet.
func NewStore(dir state.Dir) Store {
	return Store{
		Dir: dir, limits: state.ShelfIn[stored](dir, "limits"), pods: state.ShelfIn[Pod](dir, "pods"), files: state.ShelfIn[applied](dir, "files"),
	}
}

// PinsOf returns a limit's folder on the bpffs.
func (s Store) PinsOf(id ID) string { return s.Pins(string(id)) }

// stored is a record that decodes from every layout.
type stored struct{ Record }

func (s *stored) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &s.Record)
	if s.Layout == 1 {
		s.Record, err = fromLayout1(data)
	}
	return err
}

// Load reads a record. One that does not exist comes back empty, and one that cannot be used
// comes back with its Damage set, so that it hides no other.
func (s Store) Load(id ID) Record {
	found, err := s.limits.Read(string(id))
	rec, unread := found.Record, new(os.PathError)
	rec.ID = id
	switch {
	case errors.Is(err, os.ErrNotExist) && len(hook.Remembered(s.PinsOf(id))) == 0:
		return rec
	case errors.Is(err, os.ErrNotExist):
		rec.Damage = errors.New("its record is missing")
	case errors.As(err, &unread):
		rec.Damage = fmt.Errorf("its record cannot be read: %w", unread.Err)
	case rec.Layout > Layout:
		rec.Damage = fmt.Errorf("it has layout %d, and this nettb knows only layouts up to %d", rec.Layout, Layout)
	case err != nil || rec.Layout <= 0 || !rec.isWhole():
		rec.Damage = errDamaged
	default:
		return rec
	}
	name := cmp.Or(rec.Target, policy.Target{Interface: string(id)})
	return Record{Header: Header{rec.Layout, name, id.direction()}, ID: id, Damage: rec.Damage}
}

// IDs is EveryID without the temporary limits of other holders.
func (s Store) IDs() ([]ID, error) {
	ids, err := s.EveryID()
	return slices.DeleteFunc(ids, func(id ID) bool { return id.Holder() != "" && id.Holder() != s.Holder }), err
}

// EveryID lists the limits that have a record or pins. Anything else on the bpffs is not nettb's.
func (s Store) EveryID() (ids []ID, err error) {
	recorded, err := s.limits.IDs()
	if err != nil {
		return nil, err
	}
	pinned, err := s.Pinned()
	for _, name := range append(recorded, slices.DeleteFunc(pinned, func(name string) bool { return !idPattern.MatchString(name) })...) {
		ids = append(ids, ID(name))
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// All reads the records that IDs lists. It fails only if it cannot list them.
func (s Store) All() ([]Record, error) { return s.loadEach(s.IDs()) }

// Everything is All with the temporary limits of every holder.
func (s Store) Everything() ([]Record, error) { return s.loadEach(s.EveryID()) }

func (s Store) loadEach(ids []ID, err error) (records []Record, _ error) {
	for _, id := range ids {
		if rec := s.Load(id); rec.Exists() {
			records = append(records, rec)
		}
	}
	return records, err
}

// Save replaces a record in one step, in today's layout. It needs the lock.
func (s Store) Save(rec Record) error {
	rec.Layout = Layout
	return s.limits.Write(string(rec.ID), stored{rec})
}

// Delete removes a record, if it is there. It needs the lock.
func (s Store) Delete(id ID) error { return s.limits.Delete(string(id)) }

// Tidy removes what a writer that was killed has half written. It needs the lock.
func (s Store) Tidy() error { return errors.Join(s.limits.Tidy(), s.pods.Tidy(), s.files.Tidy()) }

// LastChange returns when a record or a trial of subscribers was last written or removed.
func (s Store) LastChange() time.Time {
	info, err := os.Stat(string(s.limits))
	if err != nil {
		return time.Now() // a reader then finds out what is there, if anything
	}
	if trials, err := os.Stat(string(s.trials())); err == nil && trials.ModTime().After(info.ModTime()) {
		return trials.ModTime()
	}
	return info.ModTime()
}
