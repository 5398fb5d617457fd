package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Mark matches a packet whose firewall mark, ANDed with Mask, equals Value.
// A Mask of 0 is not set.
type Mark struct{ Value, Mask uint32 }

func parseMark(text string) (Mark, error) {
	valueText, maskText, masked := strings.Cut(text, "/")
	if !masked {
		maskText = "0xffffffff"
	}
	value, okValue := markNumber(valueText)
	mask, okMask := markNumber(maskText)
	switch {
	case !okValue || !okMask:
		return Mark{}, refuse(text, "is not a mark: write a 32-bit number as 16 (no leading zero) or 0x10, or with a mask as 0x10/0xf0")
	case mask == 0:
		return Mark{}, refuse(text, "has a mask of 0, which tests nothing: write the bits to compare, as in 0x10/0xf0")
	case value&^mask != 0:
		return Mark{}, refuse(text, "can never match, as the value has bits outside the mask: write %s or %s",
			Mark{value & mask, mask}, Mark{value, mask | value})
	}
	return Mark{Value: value, Mask: mask}, nil
}

// markNumber refuses a leading zero, which iptables and tc read as octal.
func markNumber(text string) (uint32, bool) {
	digits, isHex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "0x")
	base := 10
	if isHex {
		base = 16
	} else if len(digits) > 1 && digits[0] == '0' {
		return 0, false
	}
	number, err := strconv.ParseUint(digits, base, 32)
	return uint32(number), err == nil
}

// IsZero reports whether the mark is not set.
func (m Mark) IsZero() bool { return m.Mask == 0 }

func (m Mark) String() string {
	switch m.Mask {
	case 0:
		return none
	case math.MaxUint32:
		return fmt.Sprintf("%#x", m.Value)
	}
	return fmt.Sprintf("%#x/%#x", m.Value, m.Mask)
}

// MarshalText implements encoding.TextMarshaler.
func (m Mark) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads 7, 0x10 or 0x10/0xf0, or "none".
func (m *Mark) UnmarshalText(text []byte) error { return assignOptional(m, string(text), parseMark) }
