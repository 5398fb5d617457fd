package policy

import (
	"strconv"
	"strings"
)

// A DSCP is the upper six bits of IPv4's type of service, or of IPv6's traffic class.
type DSCP uint8

// The names are those of IANA's registry.
var dscpNames = [64]string{
	0: "cs0", 8: "cs1", 16: "cs2", 24: "cs3", 32: "cs4", 40: "cs5", 48: "cs6", 56: "cs7",
	10: "af11", 12: "af12", 14: "af13", 18: "af21", 20: "af22", 22: "af23",
	26: "af31", 28: "af32", 30: "af33", 34: "af41", 36: "af42", 38: "af43",
	1: "le", 44: "voice-admit", 46: "ef",
}

var dscpAliases = map[string]DSCP{"be": 0, "df": 0, "va": 44}

func parseDSCP(text string) (DSCP, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	for dscp, name := range dscpNames {
		if name != "" && name == lower {
			return DSCP(dscp), nil
		}
	}
	if dscp, ok := dscpAliases[lower]; ok {
		return dscp, nil
	}
	switch number, ok := markNumber(lower); {
	case ok && number < uint32(len(dscpNames)):
		return DSCP(number), nil
	case ok && number < 4*uint32(len(dscpNames)):
		return 0, refuse(text, "is above 63: if it is a whole TOS byte, write %s", DSCP(number/4))
	}
	return 0, refuse(text, "is not a DSCP: write a name such as ef, af41, cs1 or le, or a number up to 63")
}

func (d DSCP) String() string {
	if int(d) < len(dscpNames) && dscpNames[d] != "" {
		return dscpNames[d]
	}
	return strconv.Itoa(int(d))
}

// MarshalText implements encoding.TextMarshaler.
func (d DSCP) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a name such as ef, or a number.
func (d *DSCP) UnmarshalText(text []byte) error { return assign(d, string(text), parseDSCP) }
