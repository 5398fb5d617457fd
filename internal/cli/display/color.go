package display

import (
	"io"
	"os"
)

// A Style is a terminal's code for a colour or a weight.
type Style string

// The styles. Plain leaves text as it is.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Color says whether output is styled.
type Color bool

// ColorFor is on for a terminal, unless $NO_COLOR is set or the terminal is dumb.
func ColorFor(w io.Writer) Color {
	return Color(IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

// Paint cleans text, and styles it if colour is on.
func (c Color) Paint(style Style, text string) string {
	if text = Clean(text); !c || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
