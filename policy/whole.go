package policy

import (
	"strconv"
	"strings"
)

// parseWhole reads a whole number, also as a spreadsheet or a script writes it: 15.0.
func parseWhole(text string) (uint64, error) {
	text = strings.TrimSpace(text)
	if whole, fraction, _ := strings.Cut(text, "."); strings.Trim(fraction, "0") == "" {
		text = whole
	}
	return strconv.ParseUint(text, 10, 64)
}
