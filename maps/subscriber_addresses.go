package maps

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
)

const (
	familyBits   = 32
	entryRowBits = uint32(bpf.NettbSubscriberScaleOWNER_ROW_BITS)
)

func encodePrefix(prefix netip.Prefix) bpf.NettbSubscriberPrefix {
	key := bpf.NettbSubscriberPrefix{Length: familyBits + uint32(prefix.Bits()), Family: uint32(bpf.NettbFamilyFAMILY_IPV6)}
	if prefix.Addr().Is4() {
		key.Family = uint32(bpf.NettbFamilyFAMILY_IPV4)
	}
	address := prefix.Addr().AsSlice()
	for i := range len(address) / 4 {
		key.Address[i] = binary.NativeEndian.Uint32(address[4*i:])
	}
	return key
}

func decodePrefix(key *bpf.NettbSubscriberPrefix) netip.Prefix {
	words := [2]uint64{uint64(key.Address[1])<<32 | uint64(key.Address[0]), uint64(key.Address[3])<<32 | uint64(key.Address[2])}
	return netip.PrefixFrom(decodeAddress(bpf.NettbFamily(key.Family), words), int(key.Length-familyBits))
}

// RowOf returns the row that has the longest prefix around this one, or 0, and whether that is the
// very prefix.
func (t *SubscriberTable) RowOf(prefix netip.Prefix) (row Row, isExact bool, err error) {
	var entry uint32
	if err := t.maps[bpf.NettbMapSubscriberOwners].Lookup(new(encodePrefix(prefix)), &entry); errors.Is(err, ebpf.ErrKeyNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, fmt.Errorf("look up a subscriber's address: %w", err)
	}
	return Row(entry % (1 << entryRowBits)), int(entry>>entryRowBits) == prefix.Bits(), nil
}

// RowsOf returns the row of each of the addresses that has one.
func (t *SubscriberTable) RowsOf(addresses []netip.Addr) (map[netip.Addr]Row, error) {
	rows := map[netip.Addr]Row{}
	for _, address := range addresses {
		if rows[address] != 0 || !address.IsValid() {
			continue
		}
		if row, _, err := t.RowOf(netip.PrefixFrom(address, address.BitLen())); err != nil {
			return nil, err
		} else if row != 0 {
			rows[address] = row
		}
	}
	return rows, nil
}

// Prefixes lists all that belong to a subscriber. It is slow.
func (t *SubscriberTable) Prefixes() (prefixes []netip.Prefix, err error) {
	err = eachBatch(t.maps[bpf.NettbMapSubscriberOwners], func(keys []bpf.NettbSubscriberPrefix, _ []uint32) error {
		for i := range keys {
			prefixes = append(prefixes, decodePrefix(&keys[i]))
		}
		return nil
	})
	return prefixes, err
}

func (t *SubscriberTable) setAddresses(subscribers []Placed) error {
	var keys []bpf.NettbSubscriberPrefix
	var entries []uint32
	for _, s := range subscribers {
		for _, prefix := range s.Addresses {
			keys, entries = append(keys, encodePrefix(prefix)), append(entries, uint32(prefix.Bits())<<entryRowBits|uint32(s.Row))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	if _, err := t.maps[bpf.NettbMapSubscriberOwners].BatchUpdate(keys, entries, nil); err != nil {
		return fmt.Errorf("write the subscribers' addresses: %w", err)
	}
	return nil
}

// freeAddresses frees those of the prefixes that none of the subscribers has.
func (t *SubscriberTable) freeAddresses(prefixes []netip.Prefix, subscribers []Placed) error {
	if len(prefixes) == 0 {
		return nil
	}
	isKept := map[netip.Prefix]bool{}
	for _, s := range subscribers {
		for _, prefix := range s.Addresses {
			isKept[prefix] = true
		}
	}
	for _, prefix := range prefixes {
		if isKept[prefix] {
			continue
		}
		if err := t.maps[bpf.NettbMapSubscriberOwners].Delete(new(encodePrefix(prefix))); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("remove a subscriber's address: %w", err)
		}
	}
	return nil
}
