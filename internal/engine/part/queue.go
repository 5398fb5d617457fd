package part

import (
	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/engine/record"
	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

const onlyPolices = ", so excess is dropped instead of delayed, though the rate still holds"

// rootQdisc is the limit's queue: the root qdisc of each of its interfaces, or of their detours.
type rootQdisc struct {
	idle
	queue *queue.Queue // nil if no packet waits
}

// queueDevices opens the interfaces on which a revision's packets would wait, but for any that is gone.
func queueDevices(l *Limit, rev *record.Revision) []netdev.Device {
	return append(egressDevices(l, rev), l.detourDevices(rev)...)
}

func egressDevices(l *Limit, rev *record.Revision) (devices []netdev.Device) {
	for _, side := range l.Locator.SidesOf(rev.Hooks) {
		if side.Direction == policy.Egress {
			devices = append(devices, side.Device)
		}
	}
	return devices
}

// Plan decides the revision's queueing, on which its modes and defaults depend.
func (*rootQdisc) Plan(c *Change) (err error) {
	if c.Next.IsGroup {
		c.Next.Queueing.Qdisc = policy.FQ // as ResolveOutside has it; each member queues for itself
		return nil
	}
	var roots []queue.Root
	devices := egressDevices(c.Limit, c.Next)
	if c.Rival != (policy.Target{}) {
		c.Next.Queueing = queue.Queueing{Obstacle: queue.Claimed, Holder: c.Rival}
	} else if c.Next.Queueing, roots, err = queue.Survey(devices...); err == nil && isAtIngress(c.Next) {
		c.Next.Queueing, err = arrivalQueueing(c, c.Next.Queueing)
	}
	if err == nil && c.Next.Queueing.AllowsTree {
		var mayLose bool
		mayLose, err = mayLoseClasses(c.Limit, c.Next)
		c.Next.Queueing.AllowsTree = !mayLose
	}
	if err != nil {
		return err
	}
	resolved, err := Resolve(c.Next)
	if err != nil || resolved.Qdisc == policy.NoQdisc || resolved.Observe || c.Next.IsPending() {
		return err
	}
	part := &record.Part{}
	for i, root := range roots {
		if root != queue.RootForeign {
			part.Claims = append(part.Claims, record.QdiscClaim(devices[i].Address()))
		}
		c.FoundInUse = c.FoundInUse || root == queue.RootOwn
	}
	c.Next.Parts[record.QueuePart] = part
	return nil
}

// mayLoseClasses reports whether the limit sorts packets into classes beside another tool's program. That
// may clear the note of a packet's class, as Cilium's do. It leaves departure times alone.
func mayLoseClasses(l *Limit, rev *record.Revision) (bool, error) {
	if len(rev.Limit.Rules) == 0 && rev.Limit.ShareBy.IsZero() {
		return false, nil
	}
	for _, side := range l.Locator.SidesOf(rev.Hooks) {
		if has, err := hook.HasStrangers(side.Device, side.Direction); has || err != nil {
			return has, err
		}
	}
	return false, nil
}

func (*rootQdisc) Notes(l *Limit, rev *record.Revision) []string {
	if resolved, _ := Resolve(rev); !resolved.UsesHTB() || rev.Part(record.QueuePart) == nil {
		return nil
	}
	if mayLose, _ := mayLoseClasses(l, rev); !mayLose { // Examine reports a hook that cannot be read
		return nil
	}
	note := "another tool has a program on its hook; if that clears skb->cb, as Cilium's do, all packets wait in one queue, exempt ones too"
	if rev.Queueing.AllowsTree {
		note += RepairAdvice
	}
	return []string{note}
}

// queueOf returns the queue that a revision needs, or nil.
func queueOf(rev *record.Revision) (*queue.Queue, error) {
	if rev.Part(record.QueuePart) == nil {
		return nil, nil
	}
	config, err := Config(rev)
	if err != nil {
		return nil, err
	}
	return queue.For(config), nil
}

func (w *rootQdisc) Prepare(c *Change) (err error) {
	if w.queue, err = queueOf(c.Next); err != nil {
		return err
	}
	// A qdisc's drops are the limit's from when it starts to use the qdisc until it stops.
	if c.Previous.Part(record.QueuePart) != nil {
		for _, device := range queueDevices(c.Limit, c.Previous) {
			c.Next.LostPackets += queue.Drops(device)
		}
	}
	if w.queue == nil {
		return nil
	}
	for _, device := range queueDevices(c.Limit, c.Next) {
		lost, err := w.queue.Prepare(device)
		if err != nil {
			return err
		}
		c.Next.LostPackets += int64(lost) - queue.Drops(device)
	}
	if c.Previous != nil {
		w.follow(c.Pins, c.Previous)
	}
	return nil
}

func (w *rootQdisc) follow(pins string, previous *record.Revision) {
	old, _ := Config(previous) // it came into force, so it has a plan
	w.queue.Follow(old, func() []maps.Flow {
		set, err := OpenMaps(pins, previous)
		if err != nil {
			return nil
		}
		defer set.Close()
		flows, _ := set.Flows(old)
		return flows
	})
}

func (w *rootQdisc) Tidy(c *Change) error {
	if w.queue == nil {
		return nil
	}
	for _, device := range queueDevices(c.Limit, c.Next) {
		lost, err := w.queue.Finish(device)
		if err != nil {
			return err
		}
		c.Next.LostPackets += int64(lost)
	}
	return nil
}

// Release removes nettb's qdisc from every interface that the limit has left by, unless it is
// still needed or another limit's.
func (*rootQdisc) Release(l *Limit, keep *record.Revision) error {
	for _, at := range l.touched() {
		if at.Side != policy.Egress || at.Role != "" || keep.Part(record.QueuePart) != nil && at.IsIn(keep.Hooks) {
			continue
		}
		err := l.onDevice(at.Address, func(device *netdev.Device) error {
			if device == nil {
				return nil
			}
			lost, err := queue.Remove(*device, func() bool { return !l.IsTaken(record.QdiscClaim(at.Address)) })
			if keep != nil {
				keep.LostPackets += int64(lost)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (*rootQdisc) Examine(l *Limit, rev *record.Revision, found *Findings) error {
	needed, err := queueOf(rev)
	if needed == nil {
		return err
	}
	if limiter := rev.Part(record.ProgramPart); limiter != nil && limiter.Program.Build != bpf.Build() {
		needed.AssumeAnotherBuild()
	}
	for _, device := range queueDevices(l, rev) {
		report, err := needed.Inspect(device)
		if err != nil {
			return err
		}
		if report.Fault != "" {
			found.Fail(report.Fault + onlyPolices + RepairAdvice)
		}
		found.qdiscDrops += int64(report.Drops)
		found.Delays = report.Delays
	}
	return nil
}

// Dropped has no bytes, as a qdisc counts none.
func (*rootQdisc) Dropped(_ string, rev *record.Revision, found *Findings) maps.Count {
	return maps.Count{Packets: uint64(max(rev.LostPackets+found.qdiscDrops, 0))}
}
