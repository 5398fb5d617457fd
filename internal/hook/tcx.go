package hook

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/nettb/nettb/policy"
)

func (h Hook) linkPin() string { return filepath.Join(h.folder(), "link") }

func (p Point) attachType() ebpf.AttachType {
	if p.Side == policy.Ingress {
		return ebpf.AttachTCXIngress
	}
	return ebpf.AttachTCXEgress
}

func tcxPrograms(point Point) ([]link.AttachedProgram, error) {
	result, err := link.QueryPrograms(link.QueryOptions{Target: point.Index, Attach: point.attachType()})
	if err != nil {
		return nil, err
	}
	return result.Programs, nil
}

func (h Hook) tcxPosition(program ebpf.ProgramID) (int, error) {
	attached, err := tcxPrograms(h.Point)
	return slices.IndexFunc(attached, func(p link.AttachedProgram) bool { return p.ID == program }), err
}

func (h Hook) attachTCX(program *ebpf.Program) error {
	if updated, err := h.updateLink(program); updated || err != nil {
		return err
	}
	if err := h.detachTCX(); err != nil {
		return err
	}
	// At the head, no other program can end the packet's way through the hook first.
	attached, err := link.AttachTCX(link.TCXOptions{
		Interface: h.Index, Program: program, Attach: h.attachType(), Anchor: link.Head(),
	})
	if err != nil {
		return err
	}
	defer attached.Close()
	return attached.Pin(h.linkPin())
}

// updateLink swaps the program of the pinned link, unless that link has left with its device.
func (h Hook) updateLink(program *ebpf.Program) (bool, error) {
	pinned, err := link.LoadPinnedLink(h.linkPin(), nil)
	if err != nil {
		return false, nil //nolint:nilerr // whatever is pinned there is replaced
	}
	defer pinned.Close()
	info, err := pinned.Info()
	if err != nil {
		return false, err
	}
	if position, err := h.tcxPosition(info.Program); position < 0 {
		return false, err
	}
	return true, pinned.Update(program)
}

// detachTCX detaches outright: unpinning alone would leave the link to any reader that has it open.
func (h Hook) detachTCX() error {
	if pinned, err := link.LoadPinnedLink(h.linkPin(), nil); err == nil {
		if err := errors.Join(pinned.Detach(), pinned.Close()); err != nil {
			return err
		}
	}
	return os.RemoveAll(h.linkPin())
}

func (h Hook) isLinkDefunct() bool {
	pinned, err := link.LoadPinnedLink(h.linkPin(), nil)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	defer pinned.Close()
	info, err := pinned.Info()
	return err == nil && info.TCX().Ifindex == 0
}
