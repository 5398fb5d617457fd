package display

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// word takes a `quoted command` whole, as the reader may copy it.
var word = regexp.MustCompile("(?:`[^`]*`|[^ ])+ *")

// Wrap breaks one line of text to a width, and indents each later line as the first, and by hang
// more. A width of 0 leaves it whole. Unlike ansi.Wrap it never breaks at a hyphen, which flags have.
func Wrap(text string, width, hang int) []string {
	if width <= 0 || ansi.StringWidth(text) <= width {
		return []string{text}
	}
	margin := text[:len(text)-len(strings.TrimLeft(text, " "))]
	indent := margin + strings.Repeat(" ", hang)
	var lines []string
	line := margin
	for _, piece := range pieces(text, width-len(indent)) {
		if strings.TrimSpace(line) != "" && ansi.StringWidth(strings.TrimRight(line+piece, " ")) > width {
			lines, line = append(lines, strings.TrimRight(line, " ")), indent
		}
		line += piece
	}
	return append(lines, line)
}

// pieces cuts text into words, and a word that is too wide after its spaces and commas.
func pieces(text string, width int) (all []string) {
	for _, whole := range word.FindAllString(text, -1) {
		if ansi.StringWidth(strings.TrimSpace(whole)) <= width {
			all = append(all, whole)
			continue
		}
		for part := range strings.SplitAfterSeq(whole, " ") {
			all = append(all, strings.SplitAfter(part, ",")...)
		}
	}
	return all
}
