// Package queue provides the place where a limit's packets wait: an HTB tree with fq in its
// leaves, or fq alone, or HTB alone where the kernel has no fq. It replaces only the kernel's default qdisc, and removes only its own.
package queue

import (
	"time"

	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/kernel/qdisc"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// Packets that were queued at one rate can hold traffic up at a very different one. If that stall
// may last longer than longestStall, the qdisc is made anew.
const (
	longestStall = 250 * time.Millisecond
	largeChange  = 4
)

// kind is fq or HTB. Its methods run inside the device's namespace, and are given the root qdisc.
type kind interface {
	// prepare makes the qdisc fit both the old policy and the new.
	prepare(device netdev.Device, root qdisc.Qdisc) (lost uint32, err error)
	// finish makes it fit the new policy alone.
	finish(device netdev.Device, root qdisc.Qdisc) (lost uint32, err error)
	// fault says what is wrong with the qdisc, or nothing.
	fault(device netdev.Device, root qdisc.Qdisc) (string, error)
	// delays returns Report.Delays.
	delays(device netdev.Device, root qdisc.Qdisc) (map[uint32]time.Duration, error)
}

// Queue is what one config needs on each of its devices. A method that returns "lost" counts the
// packets that went with a qdisc or a class that it had to remove.
type Queue struct {
	kind       kind
	config     maps.Config
	wouldStall bool
}

// For returns the queue that config needs, or nil if none of its packets wait.
func For(config maps.Config) *Queue {
	switch {
	case config.Resolved.Observe:
		return nil
	case config.Resolved.UsesHTB():
		return &Queue{kind: layOutHTB(config), config: config}
	case config.Resolved.Qdisc == policy.FQ:
		return &Queue{kind: sizeFQ(config), config: config}
	default:
		return nil
	}
}

// Follow tells the queue which config it takes over from. Call it while that one is in force.
func (q *Queue) Follow(old maps.Config, readFlows func() []maps.Flow) {
	q.wouldStall = fqWouldStall(old, q.config, readFlows)
}

// Prepare installs or resizes the qdisc before the config comes into force.
func (q *Queue) Prepare(device netdev.Device) (lost uint32, err error) {
	err = withRoot(device, func(root qdisc.Qdisc) error {
		if lost, err = q.kind.prepare(device, root); err != nil {
			return err
		}
		return teachOverhead(device, root, q.config)
	})
	return lost, err
}

// Finish raises rates and removes what only the old config needed, once the new one is in force.
// The drops of a root qdisc that it replaces count as lost too.
func (q *Queue) Finish(device netdev.Device) (lost uint32, err error) {
	err = withRoot(device, func(root qdisc.Qdisc) error {
		if !q.wouldStall || !isOwn(root) {
			lost, err = q.kind.finish(device, root)
			return err
		}
		if err := removeRoot(device); err != nil {
			return err
		}
		lost = root.Packets + root.Drops
		if _, err := q.kind.prepare(device, qdisc.Qdisc{}); err != nil {
			return err
		}
		return teachOverhead(device, qdisc.Qdisc{}, q.config)
	})
	return lost, err
}

// AssumeAnotherBuild makes Inspect accept the classes that another build may have laid out.
func (q *Queue) AssumeAnotherBuild() {
	if tree, isHTB := q.kind.(*htb); isHTB {
		tree.isInherited = true
	}
}

// Report is the state of a queue on one device.
type Report struct {
	// Fault says what is wrong, if anything. The other fields are then zero.
	Fault string
	Drops uint32
	// Delays holds, by slot, each queue delay that the qdisc knows better than the bucket's clock.
	// For a share it holds the time that its backlog would take at the target's rate.
	Delays map[uint32]time.Duration
}

// Inspect compares the device's qdisc with the one that the config needs.
func (q *Queue) Inspect(device netdev.Device) (report Report, err error) {
	err = withRoot(device, func(root qdisc.Qdisc) error {
		if report.Fault, err = q.kind.fault(device, root); err != nil || report.Fault != "" {
			return err
		}
		report.Drops = root.Drops
		report.Delays, err = q.kind.delays(device, root)
		return err
	})
	return report, err
}
