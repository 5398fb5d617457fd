package policy

import (
	"net"
	"strings"
)

// A MAC is an Ethernet address.
type MAC [6]byte

func parseMAC(text string) (MAC, error) {
	address, err := net.ParseMAC(strings.TrimSpace(text))
	if err != nil || len(address) != len(MAC{}) {
		return MAC{}, refuse(text, "is not a MAC address: write one such as 02:00:5e:10:00:01")
	}
	return MAC(address), nil
}

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// MarshalText implements encoding.TextMarshaler.
func (m MAC) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads an address with colons, dashes or dots.
func (m *MAC) UnmarshalText(text []byte) error { return assign(m, string(text), parseMAC) }
