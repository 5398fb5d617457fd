package policy

import (
	"math"
	"strconv"
	"strings"
)

// parseWhole reads a whole number, also as a spreadsheet or a script writes it: 15.0 or 1.5E+01.
func parseWhole(text string) (uint64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || number < 0 || number > math.MaxUint32 || number != math.Trunc(number) || strings.ContainsAny(text, "xX_") {
		return 0, strconv.ErrSyntax
	}
	return uint64(number), nil
}
