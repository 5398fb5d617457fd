package hook

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/nettb/nettb/policy"
)

func (a Attachment) linkPin() string { return filepath.Join(a.folder(), "link") }

func (h Hook) attachType() ebpf.AttachType {
	if h.Side == policy.Ingress {
		return ebpf.AttachTCXIngress
	}
	return ebpf.AttachTCXEgress
}

func tcxPrograms(hook Hook) ([]link.AttachedProgram, error) {
	result, err := link.QueryPrograms(link.QueryOptions{Target: hook.Index, Attach: hook.attachType()})
	if err != nil {
		return nil, err
	}
	return result.Programs, nil
}

func (a Attachment) tcxPosition(program ebpf.ProgramID) (int, error) {
	attached, err := tcxPrograms(a.Hook)
	at := slices.IndexFunc(attached, func(p link.AttachedProgram) bool { return p.ID == program })
	if at < 0 {
		return at, err
	}
	return len(slices.DeleteFunc(attached[:at], isOwnProgram)), err
}

// isOwnProgram is false if the caller may not look.
func isOwnProgram(attached link.AttachedProgram) bool {
	program, err := ebpf.NewProgramFromID(attached.ID)
	if err != nil {
		return false
	}
	defer program.Close()
	info, err := program.Info()
	return err == nil && strings.HasPrefix(info.Name, filterName)
}

func (a Attachment) attachTCX(program *ebpf.Program) error {
	if updated, err := a.updateLink(program); updated || err != nil {
		return err
	}
	if err := a.detachTCX(); err != nil {
		return err
	}
	// At the head, no other program can end the packet's way through the hook first.
	anchor := link.Head()
	if a.IsLate {
		anchor = link.Tail()
	}
	attached, err := link.AttachTCX(link.TCXOptions{
		Interface: a.Index, Program: program, Attach: a.attachType(), Anchor: anchor,
	})
	if err != nil {
		return err
	}
	defer attached.Close()
	return attached.Pin(a.linkPin())
}

// updateLink swaps the program of the pinned link, unless that link has left with its device.
func (a Attachment) updateLink(program *ebpf.Program) (bool, error) {
	pinned, err := link.LoadPinnedLink(a.linkPin(), nil)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("open the pin of its link: %w", err)
	}
	defer pinned.Close()
	info, err := pinned.Info()
	if err != nil {
		return false, err
	}
	if position, err := a.tcxPosition(info.Program); position < 0 {
		return false, err
	}
	return true, pinned.Update(program)
}

// detachTCX detaches outright: unpinning alone would leave the link to any reader that has it open.
func (a Attachment) detachTCX() error {
	if pinned, err := link.LoadPinnedLink(a.linkPin(), nil); err == nil {
		if err := errors.Join(pinned.Detach(), pinned.Close()); err != nil {
			return err
		}
	}
	return os.RemoveAll(a.linkPin())
}

func (a Attachment) isLinkDefunct() bool {
	pinned, err := link.LoadPinnedLink(a.linkPin(), nil)
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	defer pinned.Close()
	info, err := pinned.Info()
	return err == nil && info.TCX().Ifindex == 0
}
