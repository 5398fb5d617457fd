package display

import (
	"bytes"
	"io"
	"os"

	"github.com/charmbracelet/x/term"
)

// A Page collects text as it would be written to another writer: with its width and its colour.
type Page struct {
	bytes.Buffer
	For io.Writer
}

// Fits reports whether the terminal can show all of the page, and a prompt below it.
func (p *Page) Fits() bool {
	_, height := sizeOf(p)
	return bytes.Count(p.Bytes(), []byte("\n")) < height
}

func fileOf(w io.Writer) (*os.File, bool) {
	if page, isPage := w.(*Page); isPage {
		w = page.For
	}
	file, isFile := w.(*os.File)
	return file, isFile
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, isFile := fileOf(w)
	return isFile && term.IsTerminal(file.Fd())
}

// Width returns the columns of a terminal, or 0 for anything else.
func Width(w io.Writer) int {
	width, _ := sizeOf(w)
	return width
}

func sizeOf(w io.Writer) (width, height int) {
	if file, isFile := fileOf(w); isFile {
		width, height, _ = term.GetSize(file.Fd())
	}
	return width, height
}
