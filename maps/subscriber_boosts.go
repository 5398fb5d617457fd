package maps

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

const boostsLayout = 1

// openBoosts adds the map of boosts to the table's. Only a writer needs it, and makes it if need be, as
// a table may be older than boosts are.
func (t *SubscriberTable) openBoosts() (*ebpf.Map, error) {
	const name = bpf.NettbMapSubscriberBoosts
	if t.boosts != nil {
		return t.boosts, nil
	}
	pin, err := filepath.Join(t.dir, pinName(name, boostsLayout)), os.ErrNotExist
	if t.dir != "" {
		t.boosts, err = ebpf.LoadPinnedMap(pin, nil)
	}
	if !errors.Is(err, os.ErrNotExist) {
		return t.boosts, err
	}
	compiled, err := embedded()
	if err != nil {
		return nil, err
	}
	made, err := ebpf.NewMap(compiled.spec.Maps[name])
	if err == nil && t.dir != "" {
		if err = made.Pin(pin); err != nil {
			_ = made.Close()
		}
	}
	if errors.Is(err, os.ErrExist) { // a limit beside this one was quicker
		return t.openBoosts()
	} else if err == nil {
		t.boosts = made
	}
	return t.boosts, err
}

// setBoost gives a row its boost, or takes that away. One that stays the same keeps what it has left.
func (t *SubscriberTable) setBoost(s *Placed) error {
	boosts, err := t.openBoosts()
	if err != nil {
		return fmt.Errorf("open the subscribers' boosts: %w", err)
	}
	key := bpf.NettbBoostKey{Length: 32, Row: binary.NativeEndian.Uint32(binary.BigEndian.AppendUint32(nil, uint32(s.Row)))}
	var old bpf.NettbBoost
	isThere := boosts.Lookup(&key, &old) == nil
	switch wanted := (bpf.NettbBoost{Bytes: s.BoostBytes, PeakUnit: unitOf(s.Peak)}); {
	case s.Peak.IsZero() && isThere:
		err = boosts.Delete(&key)
	case old.Bytes != wanted.Bytes || old.PeakUnit != wanted.PeakUnit:
		err = boosts.Put(&key, &wanted)
	}
	if err != nil {
		return fmt.Errorf("write a subscriber's boost: %w", err)
	}
	return nil
}
