package serve

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// scopeCommand returns the words that run a command in a scope of systemd, or nil without one.
//
// At a shutdown systemd unmounts the pins and the data folder before it signals the processes that
// belong to no unit. A scope that needs those mounts is stopped first.
func scopeCommand(pins, dataDir string) []string {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return nil
	}
	words := []string{
		"systemd-run", "--scope", "--quiet", "--collect", "--no-ask-password", "--description=nettb serve in the background",
		fmt.Sprintf("--property=RequiresMountsFor=%q %q", pins, dataDir),
	}
	// It then outlasts the other services and the network, whose last packets count too.
	if isLocal(pins) && isLocal(dataDir) {
		words = append(words, "--slice=-.slice", "--property=Before=basic.target network-pre.target")
	}
	return append(words, "--")
}

// isLocal reports whether systemd is sure to keep a path's mounts until the network is down.
func isLocal(path string) bool {
	mounts, err := mountinfo.GetMounts(mountinfo.ParentsFilter(path))
	show := exec.Command("systemctl", "show", "--property=After", "--")
	for _, mount := range mounts {
		show.Args = append(show.Args, mount.Mountpoint)
	}
	after, failure := show.Output()
	return err == nil && failure == nil && !strings.Contains(string(after), "network")
}
