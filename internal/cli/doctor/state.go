package doctor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
)

func checkFolder(dir state.Dir) Check {
	path, detail := string(dir), string(dir)+" is writable"
	if _, err := os.Stat(path); err != nil {
		path, detail = dir.Nearest(), string(dir)+" can be made"
	}
	// The last dot makes anything but a folder fail.
	if err := unix.Faccessat(unix.AT_FDCWD, path+"/.", unix.W_OK, unix.AT_EACCESS); err != nil {
		return Check{"state", Failed, fmt.Sprintf("cannot write in %s: %s; run as root, or name another folder with --state-dir", path, err)}
	}
	if isFull(path) {
		return Check{"state", Failed, "the file system of " + path + " is full, so no limit can be set or changed; free some space there"}
	}
	return Check{"state", OK, detail}
}

// isFull reports whether a file system lacks the blocks or the inodes for one more record. One that
// sets no bound on either reports a total of 0.
func isFull(path string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	free := stat.Bavail
	if os.Geteuid() == 0 {
		free = stat.Bfree // with the blocks that are reserved for root
	}
	return stat.Blocks > 0 && free == 0 || stat.Files > 0 && stat.Ffree == 0
}

func checkBPFFS(dir state.Dir) Check {
	if dir.IsMounted() {
		return Check{"bpffs", OK, "mounted at " + dir.Pins()}
	}
	// This takes the same privileges and the same kernel support as a mount, and mounts nothing.
	context, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return Check{"bpffs", Failed, fmt.Sprintf("cannot mount one: %s; run as root, or first run: %s", err, dir.MountCommand())}
	}
	defer unix.Close(context)
	switch warning, err := dir.CheckMount(); {
	case err != nil:
		return Check{"bpffs", Failed, err.Error()}
	case warning != "":
		return Check{"bpffs", Warning, warning + "; first run outside: " + dir.MountCommand()}
	}
	return Check{"bpffs", OK, "the first limit mounts one at " + dir.Pins()}
}
