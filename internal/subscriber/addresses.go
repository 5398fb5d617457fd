package subscriber

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Address is one of a subscriber's prefixes or MAC addresses.
type Address = maps.SubscriberAddress

// AllAddresses returns the prefixes, and then the MAC addresses.
func (s *Subscriber) AllAddresses() []Address {
	all := make([]Address, 0, len(s.Addresses)+len(s.MACs))
	for _, prefix := range s.Addresses {
		all = append(all, Address{Prefix: prefix})
	}
	for _, mac := range s.MACs {
		all = append(all, Address{MAC: mac})
	}
	return all
}

// HasAddress reports whether the subscriber has any, of either kind.
func (s *Subscriber) HasAddress() bool { return len(s.Addresses)+len(s.MACs) > 0 }

// ParseAddress reads an IP address, a prefix or a MAC address.
func ParseAddress(text string) (Address, error) {
	prefix, err := policy.ParsePrefix(text)
	if err == nil {
		return Address{Prefix: prefix}, nil
	}
	var mac policy.MAC
	if mac.UnmarshalText([]byte(text)) != nil {
		if strings.Contains(text, "/") {
			return Address{}, err
		}
		return Address{}, fmt.Errorf("%s is not an address: write one such as 192.0.2.7, fd00:12::/56, 10.0.0.5-10.0.0.9 or 02:00:5e:10:00:01", policy.Quote(text))
	}
	return Address{MAC: mac}, checkMAC(mac)
}

func checkMAC(mac policy.MAC) error {
	if isGroup := mac[0]&1 != 0; isGroup || mac == (policy.MAC{}) {
		return fmt.Errorf("%s is not the MAC address of one device: `ip neighbour` lists those", mac)
	}
	return nil
}

// addAddresses reads a list with commas, semicolons or spaces. It also returns what is wrong with a
// prefix that may have been meant as one address, which it takes for the whole prefix.
func (s *Subscriber) addAddresses(list string) (ambiguity, err error) {
	list = strings.ReplaceAll(list, " - ", "-")
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }) {
		if first, last, hasDash := strings.Cut(word, "-"); hasDash && strings.ContainsAny(first, ".:") {
			if s.Addresses, err = appendRange(s.Addresses, first, last); err != nil {
				return nil, err
			}
			continue
		}
		address, err := ParseAddress(word)
		switch host, _, hasLength := strings.Cut(word, "/"); {
		case err != nil:
			return nil, err
		case address.IsMAC():
			s.MACs = append(s.MACs, address.MAC)
			continue
		case hasLength && netip.MustParseAddr(host).Unmap() != address.Prefix.Addr():
			ambiguity = fmt.Errorf("%s may be one address or a whole network: write %s for the address, or %s for the network", word, host, address)
		}
		s.Addresses = append(s.Addresses, address.Prefix)
	}
	s.tidyAddresses()
	return ambiguity, nil
}

// appendRange covers a range with the fewest prefixes.
func appendRange(prefixes []netip.Prefix, firstText, lastText string) ([]netip.Prefix, error) {
	first, firstErr := netip.ParseAddr(firstText)
	last, lastErr := netip.ParseAddr(lastText)
	first, last = first.Unmap(), last.Unmap()
	if firstErr != nil || lastErr != nil || first.BitLen() != last.BitLen() || last.Less(first) || first.Zone()+last.Zone() != "" {
		return nil, fmt.Errorf("%s is not a range: write two whole addresses, the lower one first, as in 10.0.0.5-10.0.0.9", policy.Quote(firstText+"-"+lastText))
	}
	var cover func(netip.Prefix)
	cover = func(prefix netip.Prefix) {
		switch low, high := prefix.Addr(), lastOf(prefix); {
		case high.Less(first) || last.Less(low):
		case !low.Less(first) && !last.Less(high):
			prefixes = append(prefixes, prefix)
		default:
			cover(netip.PrefixFrom(low, prefix.Bits()+1))
			cover(netip.PrefixFrom(high, prefix.Bits()+1).Masked())
		}
	}
	cover(netip.PrefixFrom(first, 0).Masked())
	return prefixes, nil
}

func lastOf(prefix netip.Prefix) netip.Addr {
	address := prefix.Addr().AsSlice()
	for i := range address {
		address[i] |= 0xff >> min(max(prefix.Bits()-8*i, 0), 8)
	}
	last, _ := netip.AddrFromSlice(address)
	return last
}

// tidyAddresses sorts them, and leaves out repeats.
func (s *Subscriber) tidyAddresses() {
	slices.SortFunc(s.Addresses, netip.Prefix.Compare)
	slices.SortFunc(s.MACs, func(a, b policy.MAC) int { return bytes.Compare(a[:], b[:]) })
	s.Addresses, s.MACs = slices.Compact(s.Addresses), slices.Compact(s.MACs)
}

// DropAddresses takes away those for which isTaken holds.
func (s *Subscriber) DropAddresses(isTaken func(Address) bool) {
	s.Addresses = slices.DeleteFunc(s.Addresses, func(prefix netip.Prefix) bool { return isTaken(Address{Prefix: prefix}) })
	s.MACs = slices.DeleteFunc(s.MACs, func(mac policy.MAC) bool { return isTaken(Address{MAC: mac}) })
}
