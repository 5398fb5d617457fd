// Package hook attaches a program to an interface so that it stays: with tcx, or with a clsact
// filter where the kernel has no tcx. Other programs on the hook keep working.
package hook

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/policy"
)

// Method is a way to attach.
type Method string

// The ways to attach.
const (
	TCX    Method = "tcx"
	Clsact Method = "clsact"
)

// Hook is one side of an interface, and the way to attach a program there.
type Hook struct {
	netdev.Address
	// Side is that of the interface, which for a container's host end is not the limit's direction.
	Side   policy.Direction `json:"side"`
	Method Method           `json:"method"`
	// OwnsClsact is set if nettb made the clsact qdisc, and so removes it with the last filter.
	OwnsClsact bool `json:"owns_clsact,omitempty"`
	// Role is a word that sets apart a further program of the same limit on the same side.
	Role string `json:"role,omitempty"`
	// IsLate puts the program behind the others, where it sees only what they pass, but ahead of a Redirect.
	IsLate bool `json:"late,omitempty"`
}

// Name is unique among one limit's hooks, and is the name of the hook's folder on the bpffs.
func (h Hook) Name() string {
	return strings.TrimSuffix(fmt.Sprintf("at-%s-%s-%s", h.Key(), h.Side, h.Role), "-")
}

// IsIn reports whether the list has a hook of the same name.
func (h Hook) IsIn(hooks []Hook) bool {
	return slices.ContainsFunc(hooks, func(other Hook) bool { return other.Name() == h.Name() })
}

// Same reports whether two lists name the same hooks in the same order.
func Same(a, b []Hook) bool {
	return slices.EqualFunc(a, b, func(a, b Hook) bool { return a.Name() == b.Name() })
}

// Choose works out how to attach at one side of a device. It changes nothing.
func Choose(device netdev.Device, side policy.Direction) (Hook, error) {
	hook := Hook{Address: device.Address(), Side: side, Method: TCX}
	err := device.Namespace.Do(func() error {
		_, err := tcxPrograms(hook)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, ebpf.ErrNotSupported) {
			hook.Method = Clsact
			hook.OwnsClsact, err = surveyClsact(device, side)
		}
		return err
	})
	return hook, err
}

// Attachment is one limit's program on a hook.
type Attachment struct {
	Hook
	// Pins is the limit's folder on the bpffs.
	Pins string
}

func (a Attachment) folder() string { return filepath.Join(a.Pins, a.Name()) }

// Remembered lists the hooks that have a folder under pins. It knows only what their names say,
// which is enough to clean up after a limit whose record is lost.
func Remembered(pins string) []Hook {
	entries, _ := os.ReadDir(pins)
	var hooks []Hook
	for _, entry := range entries {
		var hook Hook
		var rest, side string
		_, err := fmt.Sscanf(entry.Name(), "at-%d-%d-%s", &hook.Namespace.Cookie, &hook.Index, &rest)
		side, hook.Role, _ = strings.Cut(rest, "-")
		if err == nil && hook.Side.UnmarshalText([]byte(side)) == nil {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

// Remember notes the hook, before anything is changed there.
func (a Attachment) Remember() error { return os.MkdirAll(a.folder(), 0o700) }

// Attach makes program the limit's program at the hook, replacing an earlier one in one step.
func (a Attachment) Attach(device netdev.Device, program *ebpf.Program) error {
	err := device.Namespace.Do(func() error {
		if a.Method == TCX {
			return a.attachTCX(program)
		}
		return a.attachClsact(device, program)
	})
	if err != nil {
		return fmt.Errorf("attach to %s: %w", device.Attrs().Name, err)
	}
	return nil
}

// Position returns how many programs and filters that are not nettb's run ahead of the program, or
// -1 if the kernel does not run it on the hook.
func (a Attachment) Position(device netdev.Device, program ebpf.ProgramID) (position int, err error) {
	position = -1
	err = device.Namespace.Do(func() error {
		if a.Method == TCX {
			position, err = a.tcxPosition(program)
		} else {
			position, err = a.clsactPosition(device, program)
		}
		return err
	})
	return position, err
}

// IsReleased reports whether the kernel has let go of the attachment. It needs no access to the
// namespace, and so tells one that is gone from one that is only out of reach.
func (a Attachment) IsReleased(program ebpf.ProgramID) bool {
	if a.Method == TCX {
		return a.isLinkDefunct()
	}
	loaded, err := ebpf.NewProgramFromID(program)
	if err == nil {
		_ = loaded.Close()
	}
	return errors.Is(err, os.ErrNotExist)
}

// Detach takes the limit's program off the hook. The device is nil if it cannot be reached.
func (a Attachment) Detach(device *netdev.Device) error {
	if err := a.detachTCX(); err != nil || device == nil || a.Method == TCX {
		return err
	}
	return device.Namespace.Do(func() error { return a.detachClsact(*device) })
}

// HasStrangers reports whether another tool has a BPF program at one side of a device.
func HasStrangers(device netdev.Device, side policy.Direction) (has bool, err error) {
	err = device.Namespace.Do(func() error {
		filters, err := listFilters(device, side)
		// A kernel without tcx fails here, and has no such programs.
		attached, _ := tcxPrograms(Hook{Address: device.Address(), Side: side})
		has = slices.ContainsFunc(attached, isStrangersProgram) || slices.ContainsFunc(filters, func(filter netlink.Filter) bool {
			_, isBPF := filter.(*netlink.BpfFilter)
			return isBPF && !isOwnFilter(filter)
		})
		return err
	})
	return has, err
}
