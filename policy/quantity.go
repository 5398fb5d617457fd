package policy

import (
	"math"
	"math/big"
	"regexp"
	"strings"
)

// A quantity is a decimal number and the unit written after it.
type quantity struct {
	text   string // all of it, as typed
	number string
	unit   string
}

var (
	quantityPattern = regexp.MustCompile(`^((?:\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2})?)\p{Zs}*([\pL/]*)$`)
	commaPattern    = regexp.MustCompile(`^(\d{1,15}),(\d{1,15})\p{Zs}*([A-Za-z/]{0,10})$`)
)

// parseQuantity splits text; expected ends the message for text of another form.
func parseQuantity(text, expected string) (quantity, error) {
	text = strings.TrimSpace(text)
	if m := quantityPattern.FindStringSubmatch(text); m != nil {
		return quantity{text: text, number: m[1], unit: m[2]}, nil
	}
	m := commaPattern.FindStringSubmatch(text)
	if m == nil {
		return quantity{}, refuse(text, "is not %s", expected)
	}
	whole, rest, unit := m[1], m[2], m[3]
	if len(rest) == 3 {
		return quantity{}, refuse(text, "is ambiguous: write %s or %s", whole+rest+unit, whole+"."+rest+unit)
	}
	return quantity{}, refuse(text, "has a comma: write %s", whole+"."+rest+unit)
}

// scaled returns number x mul / div, rounded to the nearest integer and at most
// MaxUint64, and whether it needed no rounding.
func (q quantity) scaled(mul, div uint64) (amount uint64, whole bool) {
	exact, _ := new(big.Rat).SetString(q.number) // quantityPattern admits only what Rat reads
	exact.Mul(exact, new(big.Rat).SetFrac(new(big.Int).SetUint64(mul), new(big.Int).SetUint64(div)))
	whole = exact.IsInt()
	exact.Add(exact, big.NewRat(1, 2))
	rounded := new(big.Int).Quo(exact.Num(), exact.Denom())
	if !rounded.IsUint64() {
		return math.MaxUint64, whole
	}
	return rounded.Uint64(), whole
}

// A multiple is the k, M, G or T in front of a unit, with or without an "i".
// The zero value is no multiple.
type multiple struct {
	power  int // 1 for k, 2 for M, and so on
	upper  bool
	binary bool
}

func cutMultiple(unit string) (multiple, string) {
	if unit == "" {
		return multiple{}, ""
	}
	index := strings.IndexByte("kmgtKMGT", unit[0])
	if index < 0 {
		return multiple{}, unit
	}
	m := multiple{power: index%4 + 1, upper: index >= 4}
	if len(unit) > 1 && (unit[1] == 'i' || unit[1] == 'I') {
		m.binary = true
		return m, unit[2:]
	}
	return m, unit[1:]
}

func (m multiple) factor() uint64 {
	if m.binary {
		return 1 << (10 * m.power)
	}
	return uint64(math.Pow10(3 * m.power))
}

// bits spells the multiple's unit of bits with no ambiguity.
func (m multiple) bits() string {
	if m.binary {
		return strings.TrimSuffix(m.bytes(), "B") + "bit"
	}
	return [...]string{"bit", "kbit", "mbit", "gbit", "tbit"}[m.power]
}

// bytes spells the multiple's unit of bytes with no ambiguity.
func (m multiple) bytes() string {
	if m.binary {
		return [...]string{"B", "KiB", "MiB", "GiB", "TiB"}[m.power]
	}
	return [...]string{"B", "kB", "MB", "GB", "TB"}[m.power]
}
