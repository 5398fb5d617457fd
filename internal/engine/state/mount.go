package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// IsMounted reports whether the folder has its bpffs.
func (d Dir) IsMounted() bool {
	var stat unix.Statfs_t
	return unix.Statfs(d.Pins(), &stat) == nil && uint32(stat.Type) == unix.BPF_FS_MAGIC
}

// Mount mounts the bpffs, unless one is there or CheckMount refuses. It needs the lock.
func (d Dir) Mount() (warning string, err error) { return d.mount(d.CheckMount) }

// MountForNow is Mount for limits that end with this process, which any mount outlasts.
func (d Dir) MountForNow() error {
	_, err := d.mount(func() (string, error) { return "", nil })
	return err
}

// UnmountIfPrivate takes back a MountForNow that Mount would have refused or warned of, so that it
// still does. It needs the lock, and no limit may be left.
func (d Dir) UnmountIfPrivate() error {
	if warning, refusal := d.CheckMount(); !d.IsMounted() || warning == "" && refusal == nil {
		return nil
	}
	return unix.Unmount(d.Pins(), unix.MNT_DETACH)
}

func (d Dir) mount(check func() (string, error)) (warning string, err error) {
	if d.IsMounted() {
		return "", nil
	}
	if err := os.MkdirAll(d.Pins(), 0o700); err != nil {
		return "", explain(err)
	}
	if warning, err = check(); err != nil {
		return "", err
	}
	if err := unix.Mount("bpf", d.Pins(), "bpf", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=700"); err != nil {
		return "", fmt.Errorf("mount a bpffs: %w; run as root, or first run: %s", err, d.MountCommand())
	}
	// Older kernels give a new bpffs to root, whoever mounts it.
	if _, err := os.ReadDir(d.Pins()); err != nil {
		err = fmt.Errorf("%w; run as root, or have root run this and give you the folder: %s", err, d.MountCommand())
		return "", errors.Join(err, unix.Unmount(d.Pins(), 0))
	}
	return warning, nil
}

// MountCommand is how to mount the bpffs by hand.
func (d Dir) MountCommand() string { return "mount -m -t bpf -o mode=700 bpf " + d.Pins() }

// CheckMount refuses if a new mount, and every limit with it, would end with this process, and
// warns if it would end with a mount namespace that others still hold. It changes nothing.
func (d Dir) CheckMount() (warning string, err error) {
	switch {
	case d.propagates() || isInherited():
		return "", nil
	case othersShareNamespace():
		return "this is a private mount namespace, and limits last only as long as it does", nil
	default:
		return "", errors.New("the limit would vanish when this command exits, with its private mount " +
			"namespace (as under `ip netns exec`); name the target as netns:NAME/INTERFACE from outside, " +
			"or first run outside: " + d.MountCommand())
	}
}

// Nearest returns the real path of the bpffs's folder, or of the nearest above it that exists.
func (d Dir) Nearest() string {
	for path, _ := filepath.Abs(d.Pins()); ; path = filepath.Dir(path) {
		if found, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
			return found
		}
	}
}

// propagates reports whether a new mount also appears where this mount namespace came from.
// Under a mount that only receives from there, it does not.
func (d Dir) propagates() bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(d.Nearest()))
	parent := &mountinfo.Info{}
	for _, mount := range mounts {
		if len(mount.Mountpoint) >= len(parent.Mountpoint) {
			parent = mount
		}
	}
	return strings.Contains(parent.Optional, "shared:") && !strings.Contains(parent.Optional, "master:")
}

func mountNamespace(pid string) string {
	name, _ := os.Readlink(filepath.Join("/proc", pid, "ns/mnt"))
	return name
}

// isInherited reports whether all of this process's ancestors that it may look at are in its
// mount namespace, which then is as lasting as any.
func isInherited() bool {
	own, pid := mountNamespace("self"), strconv.Itoa(os.Getppid())
	if pid == "0" {
		return false
	}
	for {
		if theirs := mountNamespace(pid); theirs != own {
			return theirs == ""
		}
		status, _ := os.ReadFile(filepath.Join("/proc", pid, "status"))
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		if pid, _, _ = strings.Cut(rest, "\n"); pid == "" {
			return true
		}
	}
}

func othersShareNamespace() bool {
	entries, _ := os.ReadDir("/proc")
	own := mountNamespace("self")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() && mountNamespace(entry.Name()) == own {
			return true
		}
	}
	return false
}
