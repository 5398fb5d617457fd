package run

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
)

// asCaller makes the command run as the user who called sudo, if anyone did.
func asCaller(cmd *exec.Cmd) error {
	if os.Geteuid() != 0 || os.Getenv("SUDO_UID") == "" || os.Getenv("SUDO_UID") == "0" {
		return nil
	}
	uid, uidErr := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 32)
	gid, gidErr := strconv.ParseUint(os.Getenv("SUDO_GID"), 10, 32)
	if errors.Join(uidErr, gidErr) != nil {
		return fmt.Errorf("SUDO_UID %q and SUDO_GID %q name no user; unset them to run the command as root", os.Getenv("SUDO_UID"), os.Getenv("SUDO_GID"))
	}
	credential := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	cmd.SysProcAttr.Credential = credential
	// A user from a directory service is not in /etc/passwd, and keeps only what sudo has passed on.
	name, home := os.Getenv("SUDO_USER"), cmp.Or(os.Getenv("SUDO_HOME"), "/")
	if caller, err := user.LookupId(os.Getenv("SUDO_UID")); err == nil {
		name, home = caller.Username, caller.HomeDir
		groups, _ := caller.GroupIds()
		for _, group := range groups {
			if id, err := strconv.ParseUint(group, 10, 32); err == nil {
				credential.Groups = append(credential.Groups, uint32(id))
			}
		}
	}
	cmd.Env = append(cmd.Environ(), "HOME="+home, "USER="+name, "LOGNAME="+name)
	return nil
}
