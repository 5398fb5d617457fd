package policy

import (
	"slices"
	"strconv"
	"strings"
)

// A Direction is one of a target's two independent sides.
type Direction uint8

// The directions, as the target sees them.
const (
	Egress  Direction = iota // what leaves
	Ingress                  // what arrives
)

// A Mode says what happens to traffic beyond the rate.
type Mode uint8

// The modes.
const (
	Auto   Mode = iota // Shape for each bucket that can be shaped here, otherwise Police
	Police             // a token bucket that drops the excess
	Shape              // a token bucket with a queue
	Leaky              // a queue with no burst and even spacing
)

var (
	directionNames = []string{Egress: "egress", Ingress: "ingress"}
	modeNames      = []string{Auto: "auto", Police: "police", Shape: "shape", Leaky: "leaky"}
)

func nameOf[T ~uint8](value T, names []string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return strconv.Itoa(int(value))
}

func parseName[T ~uint8](text, kind string, names []string) (T, error) {
	index := slices.Index(names, strings.ToLower(strings.TrimSpace(text)))
	if index < 0 {
		last := len(names) - 1
		return 0, refuse(text, "is not a %s: write %s or %s", kind, strings.Join(names[:last], ", "), names[last])
	}
	return T(index), nil
}

func parseDirection(text string) (Direction, error) {
	return parseName[Direction](text, "direction", directionNames)
}

func parseMode(text string) (Mode, error) { return parseName[Mode](text, "mode", modeNames) }

func (d Direction) String() string { return nameOf(d, directionNames) }

// MarshalText implements encoding.TextMarshaler.
func (d Direction) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads "egress" or "ingress".
func (d *Direction) UnmarshalText(text []byte) error { return assign(d, string(text), parseDirection) }

func (m Mode) String() string { return nameOf(m, modeNames) }

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name; "none" is Auto.
func (m *Mode) UnmarshalText(text []byte) error { return assignOptional(m, string(text), parseMode) }
