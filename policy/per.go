package policy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A PerKey is the part of a packet that selects its flow bucket.
type PerKey uint8

// The keys of a flow bucket.
const (
	PerFlow PerKey = iota + 1 // protocol, addresses and ports
	PerSrc
	PerDst
	PerSrcMAC
	PerDstMAC
	// PerSubscriber is only ever planned: it is the ShareBy of a limit that has subscribers.
	PerSubscriber
)

// Per says what one flow bucket covers, or who gets an equal part. Bits4 and Bits6
// are the prefix lengths that group addresses under PerSrc and PerDst, and otherwise 0.
type Per struct {
	Key          PerKey
	Bits4, Bits6 uint8
}

const (
	ipv4Bits = 32
	ipv6Bits = 128
)

var (
	perNames   = []string{none, PerFlow: "flow", PerSrc: "src", PerDst: "dst", PerSrcMAC: "src-mac", PerDstMAC: "dst-mac", PerSubscriber: "subscriber"}
	perPattern = regexp.MustCompile(`^(src|dst)(?:/(\d{1,3})(?:, */?(\d{1,3}))?)?$`)
)

func parsePer(text string) (Per, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	for _, key := range []PerKey{PerFlow, PerSrcMAC, PerDstMAC} {
		if lower == perNames[key] {
			return Per{Key: key}, nil
		}
	}
	m := perPattern.FindStringSubmatch(lower)
	if m == nil {
		return Per{}, refuse(text, "is not a grouping: write flow, src, dst, src-mac, dst-mac, or prefix lengths for IPv4 and IPv6 as in src/24,64")
	}
	bits4, ok4 := prefixLength(m[2], ipv4Bits)
	bits6, ok6 := prefixLength(m[3], ipv6Bits)
	if !ok4 || !ok6 {
		return Per{}, refuse(text, "has a prefix that is too long: write IPv4's (up to 32), then IPv6's (up to 128), as in %s/32,64", m[1])
	}
	if m[1] == perNames[PerSrc] {
		return Per{PerSrc, bits4, bits6}, nil
	}
	return Per{PerDst, bits4, bits6}, nil
}

func prefixLength(digits string, whole uint8) (uint8, bool) {
	if digits == "" {
		return whole, true
	}
	length, err := strconv.ParseUint(digits, 10, 8)
	return uint8(length), err == nil && uint8(length) <= whole
}

// IsZero reports whether the grouping is not set.
func (p Per) IsZero() bool { return p.Key == 0 }

// IsMAC reports whether the grouping is by Ethernet address.
func (p Per) IsMAC() bool { return p.Key == PerSrcMAC || p.Key == PerDstMAC }

func (p Per) noun() string {
	if p.Key == PerFlow {
		return "flow"
	}
	return "address"
}

func (p Per) String() string {
	name := nameOf(p.Key, perNames)
	switch {
	case p.Key <= PerFlow, p.IsMAC(), p.Bits4 == ipv4Bits && p.Bits6 == ipv6Bits:
		return name
	case p.Bits6 == ipv6Bits:
		return fmt.Sprintf("%s/%d", name, p.Bits4)
	}
	return fmt.Sprintf("%s/%d,%d", name, p.Bits4, p.Bits6)
}

// MarshalText implements encoding.TextMarshaler.
func (p Per) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads flow, src, dst, src/24, src/24,64, src-mac and the like, or "none".
func (p *Per) UnmarshalText(text []byte) error { return assignOptional(p, string(text), parsePer) }
