// Package hook attaches a program to an interface so that it stays: with tcx, or with a clsact
// filter where the kernel has no tcx. Other programs on the hook keep working.
package hook

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/policy"
)

// Method is a way to attach.
type Method string

// The ways to attach.
const (
	TCX    Method = "tcx"
	Clsact Method = "clsact"
)

// Point is a place where a limit's program is attached.
type Point struct {
	netdev.Address
	// Side is that of the interface, which for a container's host end is not the limit's direction.
	Side   policy.Direction `json:"side"`
	Method Method           `json:"method"`
	// OwnsClsact is set if nettb made the clsact qdisc, and so removes it with the last filter.
	OwnsClsact bool `json:"owns_clsact,omitempty"`
}

// Name is unique among one limit's points, and is the name of the point's folder on the bpffs.
func (p Point) Name() string { return fmt.Sprintf("at-%s-%s", p.Key(), p.Side) }

// Choose works out how to attach at one side of a device. It changes nothing.
func Choose(device netdev.Device, side policy.Direction) (Point, error) {
	point := Point{Address: device.Address(), Side: side, Method: TCX}
	err := device.Namespace.Do(func() error {
		_, err := tcxPrograms(point)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, ebpf.ErrNotSupported) {
			point.Method = Clsact
			point.OwnsClsact, err = surveyClsact(device, side)
		}
		return err
	})
	return point, err
}

// Hook is one limit's use of a point.
type Hook struct {
	Point
	// Pins is the limit's folder on the bpffs.
	Pins string
}

func (h Hook) folder() string { return filepath.Join(h.Pins, h.Name()) }

// Remembered lists the points that have a folder under pins. It knows only their address and side,
// which is enough to clean up after a limit whose record is lost.
func Remembered(pins string) []Point {
	entries, _ := os.ReadDir(pins)
	var points []Point
	for _, entry := range entries {
		var point Point
		var side []byte
		_, err := fmt.Sscanf(entry.Name(), "at-%d-%d-%s", &point.Namespace.Cookie, &point.Index, &side)
		if err == nil && point.Side.UnmarshalText(side) == nil {
			points = append(points, point)
		}
	}
	return points
}

// Remember notes the point, before anything is changed there.
func (h Hook) Remember() error { return os.MkdirAll(h.folder(), 0o700) }

// Attach makes program the limit's program at the point, replacing an earlier one in one step.
func (h Hook) Attach(device netdev.Device, program *ebpf.Program) error {
	err := device.Namespace.Do(func() error {
		if h.Method == TCX {
			return h.attachTCX(program)
		}
		return h.attachClsact(device, program)
	})
	if err != nil {
		return fmt.Errorf("attach to %s: %w", device.Attrs().Name, err)
	}
	return nil
}

// Position returns how many programs and filters run ahead of the program at the point, or -1 if
// the kernel does not run it there.
func (h Hook) Position(device netdev.Device, program ebpf.ProgramID) (position int, err error) {
	position = -1
	err = device.Namespace.Do(func() error {
		if h.Method == TCX {
			position, err = h.tcxPosition(program)
		} else {
			position, err = h.clsactPosition(device, program)
		}
		return err
	})
	return position, err
}

// IsReleased reports whether the kernel has let go of the attachment. It needs no access to the
// namespace, and so tells one that is gone from one that is only out of reach.
func (h Hook) IsReleased(program ebpf.ProgramID) bool {
	if h.Method == TCX {
		return h.isLinkDefunct()
	}
	loaded, err := ebpf.NewProgramFromID(program)
	if err == nil {
		_ = loaded.Close()
	}
	return errors.Is(err, os.ErrNotExist)
}

// Detach takes the limit's program off the point. The device is nil if it cannot be reached.
func (h Hook) Detach(device *netdev.Device) error {
	if err := h.detachTCX(); err != nil || device == nil || h.Method == TCX {
		return err
	}
	return device.Namespace.Do(func() error { return h.detachClsact(*device) })
}

// Forget removes the point's folder, once nothing of the limit is left there.
func (h Hook) Forget() error { return os.RemoveAll(h.folder()) }
