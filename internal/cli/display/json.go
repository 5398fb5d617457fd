package display

import (
	"fmt"
	"unicode"
	"unicode/utf16"
)

// CleanJSON makes encoded JSON safe for a terminal and keeps its meaning. encoding/json escapes
// only the ASCII controls, and leaves such as the one-character CSI as they are.
func CleanJSON(encoded []byte) []byte {
	clean := make([]byte, 0, len(encoded))
	for _, r := range string(encoded) {
		if r <= '~' || unicode.IsPrint(r) {
			clean = append(clean, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			clean = fmt.Appendf(clean, `\u%04x`, unit)
		}
	}
	return clean
}
