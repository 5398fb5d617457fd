package part

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
)

// Hooks and pins are handled here for all parts alike: once a record is lost, nothing says which
// part one belonged to.

func (l *Limit) attachment(at hook.Hook) hook.Attachment {
	return hook.Attachment{Hook: at, Pins: l.Pins}
}

// RememberHooks notes a revision's hooks on the bpffs, before anything is changed at them.
func (l *Limit) RememberHooks(rev *record.Revision) error {
	for _, at := range rev.Attached() {
		if err := l.attachment(at).Remember(); err != nil {
			return err
		}
	}
	return nil
}

// touched lists every hook where the limit may have left something. The record and the bpffs each
// know them, so either may be lost.
func (l *Limit) touched() (hooks []hook.Hook) {
	for _, at := range slices.Concat(l.Next.Attached(), l.Current.Attached(), hook.Remembered(l.Pins)) {
		if !at.IsIn(hooks) {
			hooks = append(hooks, at)
		}
	}
	return hooks
}

func (l *Limit) attach(hooks []hook.Hook, program *ebpf.Program) error {
	for _, at := range hooks {
		device, err := l.Locator.Device(at.Address)
		if err == nil {
			err = l.attachment(at).Attach(device, program)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// DetachAllBut takes the limit's programs off the hooks that keep, which may be nil, does not use.
func (l *Limit) DetachAllBut(keep *record.Revision) error {
	kept := keep.Attached()
	for _, at := range l.touched() {
		if at.IsIn(kept) {
			continue
		}
		if err := l.onDevice(at.Address, l.attachment(at).Detach); err != nil {
			return err
		}
	}
	return nil
}

// onDevice cleans up on an interface, which is nil if it cannot be found. An interface may go at any
// moment and takes all with it, so a failure counts only if it is still there.
func (l *Limit) onDevice(at netdev.Address, cleanUp func(*netdev.Device) error) error {
	device, err := l.Locator.Device(at)
	if netdev.IsMissing(err) {
		_ = cleanUp(nil)
		return nil
	} else if err != nil {
		return err
	}
	if err = cleanUp(&device); err != nil {
		if _, recheck := l.Locator.Device(at); netdev.IsMissing(recheck) {
			return nil
		}
	}
	return err
}

// UnpinAllBut removes the pins that keep does not use; with a nil keep, the limit's whole folder.
func (l *Limit) UnpinAllBut(keep *record.Revision) error {
	if keep == nil {
		return os.RemoveAll(l.Pins)
	}
	return l.unpinAllBut(keep, keep.Attached())
}

// DropStrayPins removes the maps that were built for a change that was never recorded.
func (l *Limit) DropStrayPins() error { return l.unpinAllBut(l.Current, l.touched()) }

func (l *Limit) unpinAllBut(keep *record.Revision, hooks []hook.Hook) error {
	isKept := map[string]bool{}
	for _, at := range hooks {
		isKept[at.Name()] = true
	}
	for _, part := range keep.Parts {
		if part.Program != nil {
			isKept[part.Program.Folder] = true
		}
	}
	entries, err := os.ReadDir(l.Pins)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !isKept[entry.Name()] {
			err = errors.Join(err, os.RemoveAll(filepath.Join(l.Pins, entry.Name())))
		}
	}
	return err
}

// examineHooks checks that a part's program, which a fault calls what, runs on its hooks. It
// returns why for each interface that cannot be found.
func (l *Limit) examineHooks(what string, part *record.Part, found *Findings) (missing []error, err error) {
	for _, at := range part.Hooks {
		device, err := l.Locator.Device(at.Address)
		if netdev.IsMissing(err) {
			missing = append(missing, err)
			continue
		} else if err != nil {
			return nil, err
		}
		switch position, err := l.attachment(at).Position(device, part.Program.ID); {
		case err != nil:
			return nil, err
		case position < 0:
			found.Fail(fmt.Sprintf("%s is not attached to %s%s", what, device.Attrs().Name, RepairAdvice))
		case position > 0 && !at.IsLate && position > l.ownAhead(device, at, position):
			found.Notes = append(found.Notes, fmt.Sprintf(
				"another program runs first on %s, and packets that it accepts or redirects are not limited", device.Attrs().Name))
		}
	}
	return missing, nil
}

// ownAhead counts the programs of temporary limits and of detours before a position. They hide no packet that passes.
func (l *Limit) ownAhead(device netdev.Device, at hook.Hook, position int) (count int) {
	store := l.Locator.Store
	ids, _ := store.EveryID()
	for _, id := range ids {
		rev := store.Load(id).Latest()
		parts := []*record.Part{rev.Part(detourPart)}
		if id.Holder() != "" {
			parts = append(parts, rev.Part(record.ProgramPart))
		}
		for _, part := range parts {
			for _, theirs := range cmp.Or(part, &record.Part{}).Hooks {
				if theirs.Key() != at.Key() || theirs.Side != at.Side {
					continue
				}
				if found, _ := (hook.Attachment{Hook: theirs, Pins: store.PinsOf(id)}).Position(device, part.Program.ID); 0 <= found && found < position {
					count++
				}
			}
		}
	}
	return count
}
