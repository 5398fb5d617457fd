package policy

import (
	"net"
	"net/netip"
	"strings"
)

// ParsePrefix reads an IPv4 or IPv6 prefix, with a length or a netmask; a bare
// address is a host prefix. Bits past the prefix length are cleared, and an
// IPv4-mapped prefix becomes the IPv4 prefix that its packets carry.
func ParsePrefix(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	before, after, hasSlash := strings.Cut(text, "/")
	if addr, addrErr := netip.ParseAddr(before); addrErr == nil && addr.Zone() == "" {
		if !hasSlash {
			prefix, err = addr.Prefix(addr.BitLen())
		} else if mask, _ := netip.ParseAddr(after); mask.BitLen() == addr.BitLen() && mask.Zone() == "" {
			length, bits := net.IPMask(mask.AsSlice()).Size()
			// As a router's wildcard mask, all zeros means this one address, and as a netmask every address.
			if bits == 0 || length == 0 && !addr.IsUnspecified() {
				return netip.Prefix{}, refuse(text, "has a wildcard mask, or one with gaps: write a length, as in 10.0.0.0/8, or a netmask such as 255.0.0.0")
			}
			prefix, err = addr.Prefix(length)
		}
	}
	if err != nil {
		return netip.Prefix{}, refuse(text, "is not an address or a prefix: write one such as 192.0.2.7, 10.0.0.0/8 or fd00::/8")
	}
	prefix = prefix.Masked()
	if prefix.Addr().Is4In6() {
		return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-(ipv6Bits-ipv4Bits)), nil
	}
	return prefix, nil
}
