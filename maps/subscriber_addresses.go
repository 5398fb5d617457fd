package maps

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const (
	familyBits   = 32
	macFamily    = uint32(bpf.NettbSubscriberScaleOWNER_IS_MAC)
	entryRowBits = uint32(bpf.NettbSubscriberScaleOWNER_ROW_BITS)
)

// SubscriberAddress is a prefix, or else a MAC address.
type SubscriberAddress struct {
	Prefix netip.Prefix
	MAC    policy.MAC
}

// IsMAC reports which of the two it is.
func (a SubscriberAddress) IsMAC() bool { return !a.Prefix.IsValid() }

// String writes a single address without its length.
func (a SubscriberAddress) String() string {
	switch {
	case a.IsMAC():
		return a.MAC.String()
	case a.Prefix.IsSingleIP():
		return a.Prefix.Addr().String()
	}
	return a.Prefix.String()
}

// bits is the length in the trie, where a MAC address is a number of 64 bits.
func (a SubscriberAddress) bits() uint32 {
	if a.IsMAC() {
		return 64
	}
	return uint32(a.Prefix.Bits())
}

func (a SubscriberAddress) encode() bpf.NettbSubscriberPrefix {
	if a.IsMAC() {
		number := [4]uint32{binary.BigEndian.Uint32(a.MAC[2:]), uint32(binary.BigEndian.Uint16(a.MAC[:]))}
		return bpf.NettbSubscriberPrefix{Length: familyBits + a.bits(), Family: macFamily, Address: number}
	}
	prefix := a.Prefix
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

func decodeSubscriberAddress(key *bpf.NettbSubscriberPrefix) SubscriberAddress {
	words := [2]uint64{uint64(key.Address[1])<<32 | uint64(key.Address[0]), uint64(key.Address[3])<<32 | uint64(key.Address[2])}
	if key.Family == macFamily {
		return SubscriberAddress{MAC: policy.MAC(binary.BigEndian.AppendUint64(nil, words[0])[2:])}
	}
	return SubscriberAddress{Prefix: netip.PrefixFrom(decodeAddress(bpf.NettbFamily(key.Family), words), int(key.Length-familyBits))}
}

// RowOf returns the row that has the longest prefix around this one, or 0, and whether that is the
// very prefix.
func (t *SubscriberTable) RowOf(address SubscriberAddress) (row Row, isExact bool, err error) {
	var entry uint32
	if err := t.maps[bpf.NettbMapSubscriberOwners].Lookup(new(address.encode()), &entry); errors.Is(err, ebpf.ErrKeyNotExist) {
		return 0, false, nil
	} else if err != nil {
		return 0, false, fmt.Errorf("look up a subscriber's address: %w", err)
	}
	return Row(entry % (1 << entryRowBits)), entry>>entryRowBits == address.bits(), nil
}

// Addresses lists all that belong to a subscriber. It is slow.
func (t *SubscriberTable) Addresses() (addresses []SubscriberAddress, err error) {
	err = eachBatch(t.maps[bpf.NettbMapSubscriberOwners], func(keys []bpf.NettbSubscriberPrefix, _ []uint32) error {
		for i := range keys {
			addresses = append(addresses, decodeSubscriberAddress(&keys[i]))
		}
		return nil
	})
	return addresses, err
}

func (t *SubscriberTable) setAddresses(subscribers []Placed) error {
	var keys []bpf.NettbSubscriberPrefix
	var entries []uint32
	for _, s := range subscribers {
		for _, address := range s.Addresses {
			keys, entries = append(keys, address.encode()), append(entries, address.bits()<<entryRowBits|uint32(s.Row))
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

// freeAddresses frees those of the addresses that none of the subscribers has.
func (t *SubscriberTable) freeAddresses(addresses []SubscriberAddress, subscribers []Placed) error {
	if len(addresses) == 0 {
		return nil
	}
	isKept := map[SubscriberAddress]bool{}
	for _, s := range subscribers {
		for _, address := range s.Addresses {
			isKept[address] = true
		}
	}
	for _, address := range addresses {
		if isKept[address] {
			continue
		}
		if err := t.maps[bpf.NettbMapSubscriberOwners].Delete(new(address.encode())); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("remove a subscriber's address: %w", err)
		}
	}
	return nil
}
