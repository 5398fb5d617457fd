package cli

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/nettb/nettb/internal/display"
)

func (a *app) printJSON(value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := a.stdout.Write(display.CleanJSON(encoded.Bytes()))
	return err
}

// printf prints one cleaned line of data.
func (a *app) printf(format string, args ...any) {
	fmt.Fprintln(a.stdout, display.Clean(fmt.Sprintf(format, args...)))
}

// notef prints one cleaned line of a message.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, display.Clean(fmt.Sprintf(format, args...)))
}

// warnf is notef for something that needs attention.
func (a *app) warnf(format string, args ...any) {
	label := display.ColorFor(a.stderr).Paint(display.Yellow, "warning:")
	fmt.Fprintln(a.stderr, "nettb:", label, display.Clean(fmt.Sprintf(format, args...)))
}
