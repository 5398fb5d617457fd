// Package display turns values into text for people: quantities, tables and colour.
package display

import (
	"strconv"
	"strings"
	"unicode"
)

// Clean makes text from outside safe for one line of a terminal. Whatever does not print, such as
// a newline, an escape or a bidirectional override, is spelled out as in Go.
func Clean(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return clean.String()
}

// Plural counts a noun whose plural ends in s: "1 rule", "1,000 rules".
func Plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return Number(uint64(count)) + " " + noun
}
