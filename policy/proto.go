package policy

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A Proto is an IP protocol number.
type Proto uint8

var (
	protoNames = map[Proto]string{
		1: "icmp", 2: "igmp", 4: "ipip", 6: "tcp", 17: "udp", 33: "dccp", 47: "gre", 50: "esp",
		58: "icmpv6", 89: "ospf", 112: "vrrp", 115: "l2tp", 132: "sctp", 136: "udplite",
	}
	protoAliases = map[string]Proto{"icmp6": 58, "ipv6-icmp": 58, "udp-lite": 136}

	protosWithPorts = []Proto{6, 17, 33, 132, 136}
)

// ParseProto reads a protocol's name, such as tcp, or its number.
func ParseProto(text string) (Proto, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if number, err := strconv.ParseUint(lower, 10, 8); err == nil {
		return Proto(number), nil
	}
	if proto, ok := protoAliases[lower]; ok {
		return proto, nil
	}
	for proto, name := range protoNames {
		if name == lower {
			return proto, nil
		}
	}
	return 0, refuse(text, "is not a protocol: write tcp, udp, icmp, icmpv6, sctp, gre, esp or a number up to 255")
}

// HasPorts reports whether a rule's ports can match the protocol: TCP, UDP,
// UDP-Lite, SCTP or DCCP.
func (p Proto) HasPorts() bool { return slices.Contains(protosWithPorts, p) }

func (p Proto) String() string {
	if name, ok := protoNames[p]; ok {
		return name
	}
	return strconv.Itoa(int(p))
}

// MarshalText implements encoding.TextMarshaler.
func (p Proto) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads what ParseProto reads.
func (p *Proto) UnmarshalText(text []byte) error { return assign(p, string(text), ParseProto) }

// A PortRange is the ports from First to Last, both included.
type PortRange struct{ First, Last uint16 }

// ParsePortRange reads a port, or a range as 8000-8100 or 8000:8100. A port may
// be a service's name, such as https.
func ParsePortRange(text string) (PortRange, error) {
	if port, err := parsePort(text); err == nil { // first, as a name may hold a hyphen
		return PortRange{First: port, Last: port}, nil
	}
	from, to, hasColon := strings.Cut(text, ":")
	if !hasColon {
		from, to, _ = strings.Cut(text, "-")
	}
	first, errFirst := parsePort(from)
	last, errLast := parsePort(to)
	if errFirst != nil || errLast != nil {
		return PortRange{}, refuse(text, "is not a port: write a number up to 65535, a name from /etc/services, or a range such as 8000-8100")
	}
	if first > last {
		return PortRange{}, refuse(text, "runs backwards: write %d-%d", last, first)
	}
	return PortRange{First: first, Last: last}, nil
}

func parsePort(text string) (uint16, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "dns" {
		text = "domain" // its name in /etc/services
	}
	if !strings.ContainsFunc(text, unicode.IsLetter) {
		number, err := strconv.ParseUint(text, 10, 16)
		return uint16(number), err
	}
	number, err := net.LookupPort("ip", text) // TCP's, or else UDP's
	return uint16(number), err
}

func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// MarshalText implements encoding.TextMarshaler.
func (r PortRange) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what ParsePortRange reads.
func (r *PortRange) UnmarshalText(text []byte) error { return assign(r, string(text), ParsePortRange) }
