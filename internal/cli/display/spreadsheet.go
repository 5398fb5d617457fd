package display

import "strings"

// Spreadsheet is Clean for a cell of a CSV file. Text that a spreadsheet would run as a formula gets
// an apostrophe in front.
func Spreadsheet(text string) string {
	if text = Clean(text); strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
