package loader

import (
	"context"
	"os/exec"
	"time"

	"github.com/nettb/nettb/internal/usage"
)

// callSaver has nettb do what a program without the database cannot: add the saved counts to those
// that it has just begun, and go on saving. Where nettb is not installed, a running service or agent
// finds the work by itself, and until then Status says what is unknown.
func (l *Loader) callSaver(ctx context.Context) {
	const patience = 10 * time.Second
	if usage.CanSave() || !l.IsSaveDue() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// A container runtime may give its plugins no PATH.
	for _, name := range []string{"nettb", "/usr/local/bin/nettb", "/usr/bin/nettb"} {
		if path, err := exec.LookPath(name); err == nil {
			_ = exec.CommandContext(ctx, path, "save-usage", "--look-after", "--state-dir", l.StateDir(), "--data-dir", l.store.Usage().Dir()).Run()
			return
		}
	}
}

// IsSaveDue reports whether there is work for SaveUsage that should not wait, such as that of a program without the database.
func (l *Loader) IsSaveDue() bool { return l.store.Usage().IsSaveDue() }

// DataDir returns the data folder in use.
func (l *Loader) DataDir() string { return l.store.Usage().Dir() }
