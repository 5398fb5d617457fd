package replay

import (
	"fmt"
	"io"
	"time"

	"github.com/nettb/nettb/internal/cli/display"
)

// Progress is a reader that tells how far it has come, once that takes a while.
type Progress struct {
	io.Reader
	// Size is that of the whole file, or 0 if unknown.
	Size int64
	Out  io.Writer
	// InPlace rewrites one line of a terminal. Otherwise a line is added now and then.
	InPlace bool

	read    int64
	due     time.Time
	isShown bool
}

func (p *Progress) Read(buffer []byte) (int, error) {
	n, err := p.Reader.Read(buffer)
	p.read += int64(n)
	if now := time.Now(); p.due.IsZero() {
		p.due = now.Add(time.Second)
	} else if now.After(p.due) && err == nil {
		p.due = now.Add(p.show())
	}
	return n, err
}

func (p *Progress) show() (pause time.Duration) {
	text := "replaying: read " + display.Bytes(uint64(p.read))
	if p.Size >= p.read && p.Size > 0 {
		text += fmt.Sprintf(" of %s (%d%%)", display.Bytes(uint64(p.Size)), 100*p.read/p.Size)
	}
	if !p.InPlace {
		fmt.Fprintln(p.Out, text)
		return 10 * time.Second
	}
	p.isShown = true
	fmt.Fprint(p.Out, "\r\x1b[K", text)
	return time.Second / 4
}

// Clear takes the line off the terminal.
func (p *Progress) Clear() {
	if p.isShown {
		fmt.Fprint(p.Out, "\r\x1b[K")
	}
}
