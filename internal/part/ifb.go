package part

import (
	"slices"

	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/ifb"
	"github.com/nettb/nettb/internal/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/internal/record"
	"github.com/nettb/nettb/policy"
)

// Arriving packets wait on an ifb. The limiter stays on the interface's own hook, so the rate holds
// whatever becomes of that device. It comes in two parts, as the queue rests on the device, and
// packets may be redirected there only once the queue stands.
type (
	ifbDevice struct{ idle }
	redirect  struct{ idle }
)

func (l *Limit) ifbName(at netdev.Address) string { return ifb.Name(string(l.ID), at.Index) }

func arrivalHooks(hooks []hook.Hook) []hook.Hook {
	return slices.DeleteFunc(slices.Clone(hooks), func(at hook.Hook) bool { return at.Side != policy.Ingress })
}

// redirects opens those of a revision, but for any whose interface is gone.
func (l *Limit) redirects(rev *record.Revision) (all []hook.Redirect) {
	if rev.Part(record.IFBPart) == nil {
		return nil
	}
	for _, at := range arrivalHooks(rev.Hooks) {
		if device, err := l.Locator.Device(at.Address); err == nil {
			all = append(all, hook.Redirect{Device: device, Name: l.ifbName(at.Address), OwnsClsact: at.OwnsClsact})
		}
	}
	return all
}

// ifbs opens those of a revision that exist.
func (l *Limit) ifbs(rev *record.Revision) (devices []netdev.Device) {
	for _, from := range l.redirects(rev) {
		if device, err := ifb.Find(from.Device.Namespace, from.Name); err == nil {
			devices = append(devices, device)
		}
	}
	return devices
}

// arrivalSite narrows a site, that of the hooks by which packets leave, to what the others allow.
func arrivalSite(c *Change, leaving queue.Site) (queue.Site, error) {
	// A limit from before there were ifbs polices until its settings change.
	if was := c.Previous; was != nil && was.Site.Obstacle == queue.Arrival && was.Limit.Equal(c.Next.Limit) {
		return was.Site, nil
	}
	// Asking for an ifb loads its module, which a limit that could not use one need not do.
	if atBest, _ := c.Next.Limit.Plan(policy.Site{Waiter: policy.FQ}); atBest.Waiter == policy.NoWaiter || leaving.Waiter == policy.NoWaiter {
		return leaving, nil
	}
	var sources []netdev.Device
	for _, side := range c.Locator.SidesOf(arrivalHooks(c.Next.Hooks)) {
		sources = append(sources, side.Device)
	}
	site, err := ifb.Survey(sources...)
	if site.Waiter == policy.HTB && len(c.Next.Hooks) > 1 {
		site = queue.Site{Obstacle: queue.SeveralInterfaces}
	}
	return site, err
}

// Plan does nothing. The redirect plans for both parts, as it knows whether any packet waits.
func (ifbDevice) Plan(*Change) error { return nil }

func (ifbDevice) Prepare(c *Change) error {
	for _, from := range c.redirects(c.Next) {
		if _, err := ifb.Make(from.Device, from.Name); err != nil {
			return err
		}
	}
	return nil
}

// Examine does nothing. Examining the redirect covers the device, without which it cannot work.
func (ifbDevice) Examine(*Limit, *record.Revision, *Findings) error { return nil }

// unusedArrivals lists the hooks where the limit may have an ifb that keep does not use.
func (l *Limit) unusedArrivals(keep *record.Revision) []hook.Hook {
	return slices.DeleteFunc(arrivalHooks(l.touched()), func(at hook.Hook) bool {
		return keep.Part(record.IFBPart) != nil && at.IsIn(keep.Hooks) || l.Direction != policy.Ingress
	})
}

// Release looks in the namespace, as an ifb outlasts its interface.
func (ifbDevice) Release(l *Limit, keep *record.Revision) error {
	for _, at := range l.unusedArrivals(keep) {
		ns, err := l.Locator.Find(at.Namespace)
		if netdev.IsMissing(err) {
			continue
		} else if err != nil {
			return err
		}
		lost, err := ifb.Remove(ns, l.ifbName(at.Address))
		if err != nil {
			return err
		}
		if keep != nil {
			keep.LostPackets += int64(lost)
		}
	}
	return nil
}

func (redirect) Plan(c *Change) error {
	if c.Next.Part(record.QueuePart) == nil || !isAtIngress(c.Next) {
		return nil
	}
	part := &record.Part{}
	c.Next.Parts[record.IFBPart], c.FoundInUse = part, true
	for i, at := range c.Next.Hooks {
		if at.Side != policy.Ingress {
			continue
		}
		part.Claims = append(part.Claims, record.RedirectClaim(at.Address))
		// With tcx, only the redirect needs a clsact qdisc.
		if at.Method == hook.TCX {
			owns, err := hook.WouldOwnClsact(c.At.Sides[i].Device)
			if err != nil {
				return err
			}
			c.Next.Hooks[i].OwnsClsact = owns || ownsClsactForRedirect(c.Previous, at)
		}
	}
	return nil
}

func ownsClsactForRedirect(rev *record.Revision, at hook.Hook) bool {
	return rev.Part(record.IFBPart) != nil &&
		slices.ContainsFunc(rev.Hooks, func(own hook.Hook) bool { return own.OwnsClsact && own.Name() == at.Name() })
}

// Prepare suits the old revision too: packets that it has not told to wait go straight through.
func (redirect) Prepare(c *Change) error {
	if c.MayKeep && c.Previous.Part(record.IFBPart) != nil && hook.Same(c.Previous.Hooks, c.Next.Hooks) {
		return nil
	}
	for _, from := range c.redirects(c.Next) {
		if err := ifb.Connect(from); err != nil {
			return err
		}
	}
	return nil
}

func (redirect) Release(l *Limit, keep *record.Revision) error {
	for _, at := range l.unusedArrivals(keep) {
		err := l.onDevice(at.Address, func(device *netdev.Device) error {
			if device == nil {
				return nil
			}
			owns := ownsClsactForRedirect(l.Current, at) || ownsClsactForRedirect(l.Next, at)
			return ifb.Disconnect(hook.Redirect{Device: *device, Name: l.ifbName(at.Address), OwnsClsact: owns})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (redirect) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	for _, from := range l.redirects(rev) {
		found.IFB = from.Name
		report, err := ifb.Inspect(from)
		if err != nil {
			return err
		}
		if report.Fault != "" {
			found.Fail(report.Fault + onlyPolices + RepairAdvice)
		}
		if report.Firewall.Obstacle != "" {
			found.Fail(report.Firewall.Explained().Obstacle + RepairAdvice + ", with mode auto or police")
		}
		name := from.Device.Attrs().Name
		if report.StrangersBefore {
			found.Notes = append(found.Notes, "another program shares the hook of "+name+
				"; packets that it accepts or redirects do not wait, though the rate still holds")
		}
		if report.StrangersAfter {
			found.Notes = append(found.Notes, "a filter on "+name+" comes after the redirect to the ifb, and sees no packets; give it a lower priority number")
		}
	}
	return nil
}
