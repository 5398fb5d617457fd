package run

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// caller is the user who called sudo, as whom the command runs. The zero caller leaves it as nettb is.
type caller struct {
	credential  *syscall.Credential
	environment []string
}

func findCaller() (caller, error) {
	if os.Geteuid() != 0 || strings.Trim(os.Getenv("SUDO_UID"), "0") == "" {
		return caller{}, nil
	}
	uid, uidErr := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 32)
	gid, gidErr := strconv.ParseUint(os.Getenv("SUDO_GID"), 10, 32)
	if errors.Join(uidErr, gidErr) != nil {
		return caller{}, fmt.Errorf("SUDO_UID %q and SUDO_GID %q name no user; unset them to run the command as root", os.Getenv("SUDO_UID"), os.Getenv("SUDO_GID"))
	}
	credential := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	// A user from a directory service is not in /etc/passwd, and keeps only what sudo has passed on.
	name, home := os.Getenv("SUDO_USER"), cmp.Or(os.Getenv("SUDO_HOME"), "/")
	if account, err := user.LookupId(os.Getenv("SUDO_UID")); err == nil {
		name, home = account.Username, account.HomeDir
		groups, _ := account.GroupIds()
		for _, group := range groups {
			if id, err := strconv.ParseUint(group, 10, 32); err == nil {
				credential.Groups = append(credential.Groups, uint32(id))
			}
		}
	}
	return caller{credential, undoSudo(os.Environ(), "HOME="+home, "USER="+name, "LOGNAME="+name)}, nil
}

// places lists where a program of that name may be, in the order of the caller's PATH.
func (c caller) places(name string) (paths []string) {
	if c.credential == nil || strings.Contains(name, "/") {
		return []string{name}
	}
	folders := os.Getenv("PATH")
	for _, variable := range c.environment {
		if value, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			folders = value
		}
	}
	for _, folder := range filepath.SplitList(folders) {
		paths = append(paths, cmp.Or(folder, ".")+"/"+name)
	}
	return paths
}
