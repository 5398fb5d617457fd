package run

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// ofRootsSession are variables that would lead the caller to what is root's.
var ofRootsSession = []string{"MAIL", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"}

// undoSudo returns the environment that sudo was called with, on top of this process's own and the defaults.
// What was set on sudo's command line, or since, goes on top of all. Of two values for a name the later counts.
//
// Sudo filters the environment for the sake of programs that run as root, as nettb does. So this is only
// ever handed to a process that has become the caller again.
func undoSudo(own []string, defaults ...string) []string {
	sudo, child, isFound := findSudo()
	if !isFound {
		return append(own, defaults...)
	}
	callers, err := sudo.Environ()
	if err != nil {
		return append(own, defaults...)
	}
	words, _ := sudo.CmdLine()
	fromSudo, _ := child.Environ()
	var kept, deliberate []string
	for _, variable := range own {
		name, _, _ := strings.Cut(variable, "=")
		switch {
		case slices.Contains(words, variable) || !slices.Contains(fromSudo, variable):
			deliberate = append(deliberate, variable)
		case !slices.Contains(ofRootsSession, name):
			kept = append(kept, variable)
		}
	}
	return slices.Concat(kept, defaults, callers, deliberate)
}

// findSudo returns the nearest sudo above this process, and its child on the way there.
func findSudo() (sudo, child procfs.Proc, isFound bool) {
	child, err := procfs.Self()
	for err == nil {
		stat, _ := child.Stat()
		if sudo, err = procfs.NewProc(stat.PPID); err == nil && isSudo(sudo) {
			return sudo, child, true
		}
		child = sudo
	}
	return sudo, child, false
}

// isSudo goes by the program, which has to be set-user-ID, as a process can give itself any name.
func isSudo(proc procfs.Proc) bool {
	program, _ := proc.Executable()
	file, err := os.Stat(fmt.Sprintf("/proc/%d/exe", proc.PID))
	return err == nil && file.Mode()&fs.ModeSetuid != 0 && strings.HasPrefix(filepath.Base(program), "sudo")
}
