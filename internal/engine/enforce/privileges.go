package enforce

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// privilegeError is an os.ErrPermission that names what is missing.
type privilegeError string

func (e privilegeError) Error() string {
	return fmt.Sprintf("this needs %s; run as root, for example with sudo", string(e))
}

func (privilegeError) Unwrap() error { return os.ErrPermission }

func hasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	return sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// NeedAdmin fails without the capability that every change needs.
func NeedAdmin() error {
	if !hasCapability(unix.CAP_NET_ADMIN) {
		return privilegeError("CAP_NET_ADMIN")
	}
	return nil
}

// NeedLoading insists on CAP_PERFMON, without which the verifier forbids what the program does.
func NeedLoading() error {
	if hasCapability(unix.CAP_SYS_ADMIN) || hasCapability(unix.CAP_BPF) && hasCapability(unix.CAP_PERFMON) {
		return nil
	}
	return privilegeError("CAP_BPF and CAP_PERFMON")
}

// isPrivileged reports whether a refusal by the kernel cannot be for want of a capability.
func isPrivileged() bool {
	for _, capability := range []int{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_DAC_OVERRIDE} {
		if !hasCapability(capability) {
			return false
		}
	}
	return true
}
