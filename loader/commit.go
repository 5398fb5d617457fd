package loader

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sync/errgroup"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/internal/datapath"
	"github.com/nettb/nettb/internal/hook"
	"github.com/nettb/nettb/internal/queue"
)

// take makes a step's change. If that fails, it puts back what was in force.
func (s *session) take(step *step) error {
	var err error
	switch rec := step.record; {
	case step.needsKernel():
		if err = s.commit(step); err != nil {
			return errors.Join(err, s.settle(rec.id))
		}
	case step.Action == Unchanged:
		kept := *step.previous
		kept.Source, kept.Edited, kept.Optional = step.next.Source, step.next.Edited, step.next.Optional
		rec.Current = &kept
		err = s.store(rec)
	default:
		rec.Current, rec.Next, rec.Clearing = step.next, nil, false
		err = s.store(rec)
	}
	if err != nil || step.replaces == "" {
		return err
	}
	return s.records.Delete(step.replaces)
}

// part is one of a limit's programs on its way into force.
type part struct {
	config  datapath.Config
	points  []hook.Point
	posts   []post
	current *instance // what runs now, if anything
	// isInPlace says that current runs at all the points.
	isInPlace bool
	next      *instance

	set     *datapath.Set
	program *ebpf.Program // nil if the running one takes the new policy
}

// commit builds aside, writes the record ahead, switches, and tidies up. Up to the switch the old
// limit holds, and from then on the new; settle finishes the work of a process that died between.
func (s *session) commit(step *step) error {
	closeCgroups, err := openCgroups(step.config)
	defer closeCgroups()
	if err != nil {
		return err
	}
	rec, parts := step.record, step.parts()
	defer func() {
		for _, part := range parts {
			part.close()
		}
	}()
	if err := together(parts, func(p *part) error { return s.build(rec.id, p) }); err != nil {
		return err
	}
	rec.Current, rec.Next, rec.Clearing = step.previous, step.next, false
	if err := s.store(rec); err != nil {
		return err
	}
	waiting := queue.For(step.config)
	if err := s.prepareDevices(step, waiting); err != nil {
		return err
	}
	if waiting != nil && step.previous != nil {
		old, _ := step.previous.config()
		waiting.Follow(old, func() []datapath.Flow {
			flows, _ := parts[0].set.Flows(old)
			return flows
		})
	}
	if err := together(parts, func(p *part) error { return s.switchTo(rec.id, p) }); err != nil {
		return err
	}
	if err := s.tidy(rec, waiting); err != nil {
		return err
	}
	rec.Current, rec.Next = step.next, nil
	return s.store(rec)
}

func (s *step) parts() []*part {
	was, now := s.previous, s.next
	if was == nil {
		was = &revision{}
	}
	canKeep := s.isSound && s.Action != Upgraded
	now.Main = &instance{Folder: fmt.Sprint("main-", now.Serial)}
	parts := []*part{{
		config: s.config, points: now.Points, posts: s.at.posts, current: was.Main, next: now.Main,
		isInPlace: canKeep && samePoints(was.Points, now.Points),
	}}
	if config, hasGuard := now.guardConfig(s.config); hasGuard {
		now.Guard = &instance{Folder: fmt.Sprint("guard-", now.Serial)}
		parts = append(parts, &part{
			config: config, points: now.GuardPoints, posts: s.at.guard, current: was.Guard, next: now.Guard,
			isInPlace: canKeep && samePoints(was.GuardPoints, now.GuardPoints),
		})
	}
	return parts
}

// together works on all parts at once, as most of the time goes in waiting for the kernel.
func together(parts []*part, work func(*part) error) error {
	var group errgroup.Group
	for _, part := range parts {
		group.Go(func() error { return work(part) })
	}
	return group.Wait()
}

// build loads and pins a new program, unless the running one can take the new policy.
func (s *session) build(id string, p *part) error {
	var previous *datapath.Set
	if p.current != nil {
		previous, _ = s.openMaps(id, p.current) // with its pins gone, a limit starts afresh
	}
	shape := p.config.Variant()
	if previous != nil && p.isInPlace && p.current.Shape == shape {
		p.set, *p.next = previous, *p.current
		return nil
	}
	if previous != nil {
		defer previous.Close()
	}
	var err error
	if p.set, p.program, err = datapath.Load(p.config, previous); err != nil {
		return err
	}
	info, err := p.program.Info()
	if err != nil {
		return err
	}
	p.next.Build, p.next.Shape = bpf.Build(), shape
	p.next.Program, _ = info.ID()
	if p.next.Policy, err = p.set.PolicyID(); err != nil {
		return err
	}
	return p.set.Pin(s.dir.Pins(id, p.next.Folder))
}

// prepareDevices notes the points on the bpffs, and readies the queues.
func (s *session) prepareDevices(step *step, waiting *queue.Queue) error {
	next := step.next
	for _, point := range slices.Concat(next.Points, next.guardPoints()) {
		if err := s.hookAt(step.record.id, point).Remember(); err != nil {
			return err
		}
	}
	for _, post := range step.at.posts {
		// Drops count from when the limit starts to use a qdisc until it stops.
		if step.previous.queuesAt(post.device.Address()) {
			next.LostPackets += queue.Drops(post.device)
		}
		if waiting != nil {
			lost, err := waiting.Prepare(post.device)
			if err != nil {
				return err
			}
			next.LostPackets += int64(lost) - queue.Drops(post.device)
		}
	}
	return nil
}

func (s *session) switchTo(id string, p *part) (err error) {
	if p.program == nil {
		if err := p.set.Publish(p.config); err != nil {
			return err
		}
		p.next.Policy, err = p.set.PolicyID()
		return err
	}
	for i, point := range p.points {
		if err := s.hookAt(id, point).Attach(p.posts[i].device, p.program); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) close() {
	if p.set != nil {
		_ = p.set.Close()
	}
	_ = p.program.Close()
}
