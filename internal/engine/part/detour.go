package part

import (
	"slices"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/internal/queue/detour"
	"github.com/nettb/nettb/policy"
)

// Arriving packets wait on a detour. The limiter stays on the interface's own hook, so the rate holds
// whatever becomes of the detour. It comes in two parts, as the queue rests on the veth pair, and
// packets may be redirected there only once the queue stands.
type (
	vethPair struct{ idle }
	redirect struct {
		idle
		loaded *detour.Programs // nil if the running ones stay
	}
)

const (
	// The program of detourPart is the entry.
	detourPart record.PartName = "detour"
	// ifbPart is the detour of an earlier release. Any change replaces it.
	ifbPart record.PartName = "ifb"
)

func hasDetour(rev *record.Revision) bool {
	return rev.Part(detourPart) != nil || rev.Part(ifbPart) != nil
}

func (l *Limit) detourName(at netdev.Address) string { return detour.Name(string(l.ID), at.Index) }

func arrivalHooks(hooks []hook.Hook) []hook.Hook {
	return slices.DeleteFunc(slices.Clone(hooks), func(at hook.Hook) bool { return at.Side != policy.Ingress })
}

// redirects opens those of a revision, but for any whose interface is gone.
func (l *Limit) redirects(rev *record.Revision) (all []hook.Redirect) {
	if !hasDetour(rev) {
		return nil
	}
	for _, at := range arrivalHooks(rev.Hooks) {
		if device, err := l.Locator.Device(at.Address); err == nil {
			all = append(all, hook.Redirect{Device: device, Name: l.detourName(at.Address), OwnsClsact: at.OwnsClsact})
		}
	}
	return all
}

// detourDevices opens those in which a revision's arriving packets wait, but for any that is gone.
func (l *Limit) detourDevices(rev *record.Revision) (devices []netdev.Device) {
	for _, from := range l.redirects(rev) {
		device, err := detour.Find(from.Device.Namespace, from.Name)
		if rev.Part(ifbPart) != nil {
			device, err = detour.FindIFB(from.Device.Namespace, from.Name, from.Device.Attrs().Name)
		}
		if err == nil {
			devices = append(devices, device)
		}
	}
	return devices
}

// arrivalDevices are the interfaces at whose ingress the change puts the limit.
func (c *Change) arrivalDevices() (devices []netdev.Device) {
	for _, side := range c.At.Sides {
		if side.Direction == policy.Ingress {
			devices = append(devices, side.Device)
		}
	}
	return devices
}

// arrivalQueueing narrows the queueing of the hooks by which packets leave to what the others allow.
func arrivalQueueing(c *Change, leaving queue.Queueing) (queue.Queueing, error) {
	// A limit from before downloads could wait polices until its settings change.
	if was := c.Previous; was != nil && was.Queueing.Obstacle == queue.Arrival && was.Limit.Equal(c.Next.Limit) {
		return was.Queueing, nil
	}
	// Asking for a veth loads its module, which a limit that could not use one need not do.
	if atBest, _ := c.Next.Limit.Resolve(policy.Queueing{Qdisc: policy.FQ}); atBest.Qdisc == policy.NoQdisc || leaving.Qdisc == policy.NoQdisc {
		return leaving, nil
	}
	queueing, err := detour.Survey(c.arrivalDevices()...)
	queueing.AllowsTree = queueing.AllowsTree && len(c.Next.Hooks) == 1
	if queueing.Qdisc == policy.HTB && len(c.Next.Hooks) > 1 {
		queueing = queue.Queueing{Obstacle: queue.SeveralInterfaces}
	}
	return queueing, err
}

// Plan does nothing. The redirect plans for both parts, as it knows whether any packet waits.
func (vethPair) Plan(*Change) error { return nil }

func (vethPair) Prepare(c *Change) error {
	for _, from := range c.redirects(c.Next) {
		if err := detour.Make(from.Device, from.Name); err != nil {
			return err
		}
	}
	return nil
}

// Examine does nothing. Examining the redirect covers the device, without which it cannot work.
func (vethPair) Examine(*Limit, *record.Revision, *Findings) error { return nil }

// unusedArrivals lists the hooks where the limit may have a detour that keep does not use.
func (l *Limit) unusedArrivals(keep *record.Revision) []hook.Hook {
	return slices.DeleteFunc(l.arrivals(), func(at hook.Hook) bool { return hasDetour(keep) && at.IsIn(keep.Hooks) })
}

// arrivals lists the hooks where the limit may have a detour.
func (l *Limit) arrivals() []hook.Hook {
	return slices.DeleteFunc(arrivalHooks(l.touched()), func(at hook.Hook) bool { return l.Direction != policy.Ingress || at.Role != "" })
}

// Release looks in the namespace, as a detour's devices outlast its interface.
func (vethPair) Release(l *Limit, keep *record.Revision) error {
	var device string
	if l.Current.Part(ifbPart) != nil || l.Next.Part(ifbPart) != nil {
		device = l.Target.Interface
	}
	for _, at := range l.arrivals() {
		ns, err := l.Locator.Find(at.Namespace)
		if netdev.IsMissing(err) {
			continue
		} else if err != nil {
			return err
		}
		lost, err := detour.RemoveIFB(ns, l.detourName(at.Address), device)
		if err == nil && (!hasDetour(keep) || !at.IsIn(keep.Hooks)) {
			var more uint32
			more, err = detour.Remove(ns, l.detourName(at.Address))
			lost += more
		}
		if err != nil {
			return err
		}
		if keep != nil {
			keep.LostPackets += int64(lost)
		}
	}
	return nil
}

func (*redirect) Plan(c *Change) error {
	if c.Next.Part(record.QueuePart) == nil || !isAtIngress(c.Next) {
		return nil
	}
	part := &record.Part{}
	c.Next.Parts[detourPart], c.FoundInUse = part, true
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
		entry := c.Next.Hooks[i]
		entry.Role = string(detourPart)
		part.Hooks = append(part.Hooks, entry)
	}
	return nil
}

func ownsClsactForRedirect(rev *record.Revision, at hook.Hook) bool {
	return hasDetour(rev) &&
		slices.ContainsFunc(rev.Hooks, func(own hook.Hook) bool { return own.OwnsClsact && own.Name() == at.Name() })
}

func (r *redirect) Build(c *Change) (err error) {
	next, old := c.Next.Part(detourPart), c.Previous.Part(detourPart)
	switch {
	case next == nil:
	case old != nil && c.MayKeep && hook.Same(old.Hooks, next.Hooks) && old.Program.Build == bpf.Build():
		next.Program = old.Program
	default:
		if r.loaded, err = detour.Load(c.arrivalDevices(), !c.Next.NoEthernet); err == nil {
			next.Program, err = describe(r.loaded.NettbEntry)
		}
	}
	return err
}

// Tidy connects the detour, which must wait for the switch: its entry goes ahead of the limiter.
// Until then packets are held to the rate, and wait where they did before, if anywhere.
func (r *redirect) Tidy(c *Change) error {
	if r.loaded == nil {
		return nil
	}
	for _, at := range c.Next.Part(detourPart).Hooks {
		err := c.onDevice(at.Address, func(device *netdev.Device) error {
			if device == nil {
				return nil
			}
			return r.loaded.Connect(hook.Redirect{Device: *device, Name: c.detourName(at.Address), OwnsClsact: at.OwnsClsact}, c.attachment(at))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *redirect) Close() {
	if r.loaded != nil {
		_ = r.loaded.Close()
	}
}

func (*redirect) Release(l *Limit, keep *record.Revision) error {
	for _, at := range l.unusedArrivals(keep) {
		err := l.onDevice(at.Address, func(device *netdev.Device) error {
			if device == nil {
				return nil
			}
			owns := ownsClsactForRedirect(l.Current, at) || ownsClsactForRedirect(l.Next, at)
			return detour.Disconnect(hook.Redirect{Device: *device, Name: l.detourName(at.Address), OwnsClsact: owns})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (*redirect) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	inspect := detour.Inspect
	if rev.Part(ifbPart) != nil {
		inspect = detour.InspectIFB
	}
	for _, from := range l.redirects(rev) {
		report, err := inspect(from)
		if err != nil {
			return err
		}
		found.IFB = report.Device
		if part := rev.Part(detourPart); part != nil && report.Fault == "" {
			entry := hook.Hook{Address: from.Device.Address(), Side: policy.Ingress, Method: part.Hooks[0].Method, Role: string(detourPart)}
			if position, err := l.attachment(entry).Position(from.Device, part.Program.ID); err != nil {
				return err
			} else if position < 0 {
				report.Fault = "the program that sends packets to " + report.Device + " is gone"
			}
		}
		if report.Harm != "" {
			found.Fail(report.Harm + RepairAdvice)
		}
		if report.Fault != "" {
			found.Fail(report.Fault + onlyPolices + RepairAdvice)
		}
		name := from.Device.Attrs().Name
		if report.StrangersBefore {
			found.Notes = append(found.Notes, "another program shares the hook of "+name+
				"; packets that it accepts or redirects do not wait, though the rate still holds")
		}
		if report.StrangersAfter {
			found.Notes = append(found.Notes, "a filter on "+name+" comes after nettb's redirect, and sees no packets; give it a lower priority number")
		}
	}
	return nil
}

// Notes name other tools' shapers, as the slowest of all sets the pace.
func (*redirect) Notes(l *Limit, rev *record.Revision) (notes []string) {
	for _, side := range l.Locator.SidesOf(arrivalHooks(rev.Hooks)) {
		shapers, err := detour.ForeignShapers(side.Device)
		if notes = append(notes, shapers...); err != nil {
			notes = append(notes, "cannot tell whether another tool limits it too: "+err.Error())
		}
	}
	return notes
}
