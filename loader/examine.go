package loader

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/policy"
)

const repairAdvice = "; set or apply it again"

// findings are what the kernel holds of a revision.
type findings struct {
	fault   string // the first thing that is wrong
	caveats []string
	// isGone is set if none of the limit's interfaces can be found.
	isGone bool
	// qdiscDrops and queuedBytes are summed over the limit's qdiscs.
	qdiscDrops int64
	delays     map[uint32]time.Duration
}

func (f *findings) note(fault string) { f.fault = cmp.Or(f.fault, fault) }

// examine asks the kernel whether all of a revision is in place. It fails only if it may not look.
func (s *session) examine(rec record, rev *revision) (found findings, err error) {
	if rev.Main == nil {
		return found, nil
	}
	config, err := rev.config()
	if err == nil {
		err = errors.Join(
			s.examinePart(rec, "its program", rev.Main, rev.Points, &found),
			s.examinePart(rec, "its guard", rev.Guard, rev.guardPoints(), &found),
			s.examineQueues(rev, config, &found),
			s.examineSandbox(rec, rev, &found),
		)
	}
	if errors.Is(err, os.ErrPermission) {
		return found, fmt.Errorf("examine %s: %w", rec.Target, privilegeError("CAP_NET_ADMIN, and CAP_SYS_ADMIN for another namespace"))
	} else if err != nil {
		found.note(err.Error())
	}
	return found, nil
}

func (s *session) examinePart(rec record, what string, part *instance, points []hook.Point, found *findings) error {
	if part == nil {
		return nil
	}
	var missing []error
	for _, point := range points {
		device, err := s.finder.Device(point.Address)
		if isMissing(err) {
			missing = append(missing, err)
			continue
		} else if err != nil {
			return err
		}
		switch position, err := s.hookAt(rec.id, point).Position(device, part.Program); {
		case err != nil:
			return err
		case position < 0:
			found.note(fmt.Sprintf("%s is not attached to %s%s", what, device.Attrs().Name, repairAdvice))
		case position > 0:
			found.caveats = append(found.caveats, fmt.Sprintf(
				"another program runs first on %s, and packets that it accepts or redirects are not limited", device.Attrs().Name))
		}
	}
	// A container that has left one of its networks is still limited on the others.
	if len(missing) == len(points) {
		found.isGone = true
		found.note(goneReason(rec.Target, missing[0]))
	}
	switch id, err := s.policyID(rec.id, part); {
	case errors.Is(err, os.ErrPermission):
		return err
	case err != nil:
		found.note("the pins of its maps are gone" + repairAdvice)
	case id != part.Policy:
		found.note("the policy in the kernel is not the recorded one" + repairAdvice)
	}
	return nil
}

func goneReason(target policy.Target, cause error) string {
	switch {
	case target.Kind == policy.Container:
		return "the container has stopped or restarted; set the limit again, or keep it with `nettb serve --docker`"
	case errors.Is(cause, netdev.ErrNoDevice):
		return "its interface was deleted, or moved to another namespace" + repairAdvice + ", or clear it"
	default:
		return cause.Error() + "; clear it"
	}
}

func (s *session) examineQueues(rev *revision, config datapath.Config, found *findings) error {
	waiting := queue.For(config)
	if waiting == nil {
		return nil
	}
	for _, point := range rev.Points {
		device, err := s.finder.Device(point.Address)
		if err != nil {
			continue
		}
		report, err := waiting.Inspect(device)
		if err != nil {
			return err
		}
		if report.Fault != "" {
			found.note(report.Fault + ", so excess is dropped instead of delayed, though the rate still holds" + repairAdvice)
			continue
		}
		found.qdiscDrops += int64(report.Drops)
		found.delays = report.Delays
	}
	return nil
}

// examineSandbox looks for an interface that a container has gained.
func (s *session) examineSandbox(rec record, rev *revision, found *findings) error {
	if rec.Target.Kind != policy.Container || len(rev.Inside) == 0 {
		return nil
	}
	ns, err := s.finder.Find(rev.Inside[0].Namespace)
	if err != nil {
		return nil //nolint:nilerr // examinePart reports a container that is gone
	}
	devices, err := s.finder.Uplinks(ns)
	for _, device := range devices {
		if !slices.ContainsFunc(rev.Inside, func(known netdev.Address) bool { return known.Index == device.Attrs().Index }) {
			found.note(fmt.Sprintf("its new interface %s is not limited%s", device.Attrs().Name, repairAdvice))
		}
	}
	return err
}
