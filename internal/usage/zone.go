package usage

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// MachineZone is the name with which SetZone goes back to the machine's time zone.
const MachineZone = "machine"

// zoneFile is apart from the store, as a program without the database needs it too.
func (k Keeper) zoneFile() string { return filepath.Join(k.Dir(), "time-zone") }

// Zone returns the time zone in which days begin: the one that was set, or else the machine's. It
// ignores $TZ, as one user's setting must not move midnight for all.
func (k Keeper) Zone() *time.Location {
	zone, _ := k.findZone()
	return zone
}

func (k Keeper) findZone() (_ *time.Location, isKnown bool) {
	if name, err := os.ReadFile(k.zoneFile()); err == nil {
		if zone, err := time.LoadLocation(strings.TrimSpace(string(name))); err == nil {
			return zone, true
		}
		return time.UTC, false
	}
	// An image has no zone of its own, and sees the machine's through its first process.
	for _, root := range []string{"/", "/proc/1/root"} {
		if zone, err := zoneBelow(root); err == nil {
			return zone, true
		}
	}
	return time.UTC, false
}

func zoneBelow(root string) (*time.Location, error) {
	folder, err := os.Open(root)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	fd, err := unix.Openat2(int(folder.Fd()), "etc/localtime", &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err == unix.ENOSYS || err == unix.EPERM { //nolint:errorlint // a bare errno
		// A sandbox may forbid that call. Links then lead out of the root, which is right for our own.
		fd, err = unix.Openat(int(folder.Fd()), "etc/localtime", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "localtime")
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(MachineZone, data)
}

// CheckZone refuses what SetZone would.
func CheckZone(name string) error {
	if _, err := time.LoadLocation(name); name != MachineZone && (err != nil || name == "" || name == "Local") {
		return fmt.Errorf("%q is not a time zone: write one such as UTC or Asia/Tokyo, or %s", name, MachineZone)
	}
	return nil
}

// SetZone makes days begin in a time zone. A window that is under way keeps its end.
func (k Keeper) SetZone(name string) error {
	err := CheckZone(name)
	if err == nil {
		err = os.MkdirAll(k.Dir(), 0o700)
	}
	switch {
	case err != nil:
	case name == MachineZone:
		err = os.RemoveAll(k.zoneFile())
	default:
		err = renameio.WriteFile(k.zoneFile(), []byte(name+"\n"), 0o600)
	}
	if err != nil || !k.IsInUse() {
		return err
	}
	table, err := k.Open()
	if err != nil {
		return err
	}
	return table.Close()
}
