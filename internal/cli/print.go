package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/nettb/nettb/internal/cli/display"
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

// printErrorJSON prints one line of standard error, so that standard output has nothing but data.
func (a *app) printErrorJSON(err error) {
	encoded, _ := json.Marshal(map[string]string{"error": err.Error()}) // strings always encode
	fmt.Fprintf(a.stderr, "%s\n", display.CleanJSON(encoded))
}

// printf prints one cleaned line of data.
func (a *app) printf(format string, args ...any) {
	writeWrapped(a.stdout, display.Clean(fmt.Sprintf(format, args...)), 2)
}

// notef prints one cleaned line of a message.
func (a *app) notef(format string, args ...any) {
	writeWrapped(a.stderr, display.Clean(fmt.Sprintf(format, args...)), 2)
}

// warnf is notef for something that needs attention.
func (a *app) warnf(format string, args ...any) {
	label := display.ColorFor(a.stderr).Paint(display.Yellow, "warning:")
	writeWrapped(a.stderr, "nettb: "+label+" "+display.Clean(fmt.Sprintf(format, args...)), 2)
}

// writeWrapped prints one line, which a terminal gets broken between words.
func writeWrapped(w io.Writer, line string, hang int) {
	fmt.Fprintln(w, strings.Join(display.Wrap(line, display.Width(w), hang), "\n"))
}
