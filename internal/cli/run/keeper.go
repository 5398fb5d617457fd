package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/internal/engine/target"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// A keeper keeps a command limited as it uses other interfaces and moves to other cgroups. Each home
// has a rule on each interface, and its gate opens for an interface once that rule is there.
type keeper struct {
	Options
	// limits are the temporary ones that go by the name in holder.
	limits    *loader.Loader
	holder    string
	endLimits func() error

	dir    state.Dir
	bell   *bell
	family *family
	old    oldSockets
	tally  *tally // nil if what the command receives is limited
	// others is the company as it last was.
	others []string

	homes []*home
	// spare is a gate that is loaded ahead, as a process that has moved is unlimited until it has one.
	spare *gate
	// interfaces are those at which the gates open. One that is not in this namespace has no name.
	interfaces map[int]string
	// isStale is set while the limits lag behind the homes and the interfaces.
	isStale bool
	// isHeir is set if the keeper has taken over from another, and hasHeir once another has from it.
	isHeir, hasHeir bool
	said            map[string]bool
}

// say tells the user of something, once.
func (k *keeper) say(text string) {
	if !k.said[text] {
		k.said[text] = true
		k.Note(text)
	}
}

// start sets the first limits. An interface that the user has not named may refuse, if another does not.
func (k *keeper) start(ctx context.Context) error {
	links, err := netdev.Dump(netlink.LinkList)
	if err != nil {
		return fmt.Errorf("list the interfaces: %w", err)
	}
	routed, err := netdev.DefaultInterfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if attrs := link.Attrs(); k.isChosen() || slices.ContainsFunc(routed, func(r netlink.LinkAttrs) bool { return r.Index == attrs.Index }) {
			k.interfaces[attrs.Index] = attrs.Name
		}
	}
	changes, err := k.limits.Apply(ctx, k.requests(k.enter), loader.ApplyOptions{KeepGoing: !k.isChosen()})
	if err != nil {
		return err
	}
	if len(changes) > 0 && !slices.ContainsFunc(changes, func(c loader.Change) bool { return c.Err == nil }) {
		return changes[0].Err
	}
	return k.settle(changes)
}

// isChosen reports whether the user has named the interfaces.
func (k *keeper) isChosen() bool { return len(k.Interfaces) > 0 }

// keep returns when the context ends, and for an heir when its processes have.
func (k *keeper) keep(ctx context.Context, links <-chan netlink.LinkUpdate) {
	for rung := k.bell.listen(ctx); ; {
		_ = k.loadSpare() // adopt tries again, and reports it
		var err error
		select {
		case <-ctx.Done():
			return
		case <-rung:
			if k.isHeir {
				if k.family.roots = k.survivors(); len(k.family.roots) == 0 {
					return
				}
			}
			err = k.follow(ctx)
		case update := <-links:
			err = k.followLink(ctx, update)
		}
		if k.isStale {
			err = errors.Join(err, k.apply(ctx))
		}
		if err != nil && ctx.Err() == nil {
			k.say(err.Error())
		}
	}
}

// follow looks at all that the bell may have rung for.
func (k *keeper) follow(ctx context.Context) error {
	k.noteDownload()
	// The process of a run that was killed may live on, and its rules are in the limits that this one keeps.
	others := k.company()
	k.isStale = k.isStale || slices.ContainsFunc(k.others, func(name string) bool { return !slices.Contains(others, name) })
	k.others = others
	return errors.Join(k.followFamily(ctx), k.followSockets(), k.followGates())
}

// followGates takes up the interfaces at which packets wait.
func (k *keeper) followGates() (err error) {
	for _, h := range k.homes {
		indexes, unread := h.gate.waiting()
		err = errors.Join(err, unread)
		for _, index := range indexes {
			switch link, unfound := netlink.LinkByIndex(index); {
			case unfound == nil:
				err = errors.Join(err, k.takeUp(index, link.Attrs().Name))
			case errors.As(unfound, new(netlink.LinkNotFoundError)):
				err = errors.Join(err, k.takeUp(index, ""))
			default:
				err = errors.Join(err, fmt.Errorf("look up interface %d, at which the command waits: %w", index, unfound))
			}
		}
	}
	return err
}

// takeUp opens the gates at once if the interface is to have no limit.
func (k *keeper) takeUp(index int, name string) (err error) {
	k.interfaces[index] = name
	if k.isToBeLimited(name) {
		k.isStale = true
		return nil
	}
	return k.open(index)
}

func (k *keeper) isToBeLimited(name string) bool {
	isNamed := func(chosen policy.Target) bool { return target.Covers(chosen, policy.Target{Interface: name}) }
	return name != "" && (!k.isChosen() || slices.ContainsFunc(k.Interfaces, isNamed))
}

func (k *keeper) open(index int) (err error) {
	for _, h := range k.homes {
		err = errors.Join(err, h.gate.open(index))
	}
	return err
}

// followLink closes the gates at an index that no longer means the same interface. A chosen interface
// is limited as it appears: the gates would not see it below a bridge or a tunnel.
func (k *keeper) followLink(ctx context.Context, update netlink.LinkUpdate) (err error) {
	if update.Link == nil {
		k.isStale = true // some updates were lost
		return nil
	}
	index, name, isGone := int(update.Index), update.Attrs().Name, update.Header.Type == unix.RTM_DELLINK
	if update.Family != unix.AF_UNSPEC || !isGone && k.interfaces[index] == name {
		return nil
	}
	if !isGone && !k.isChosen() && k.interfaces[index] != "" {
		k.interfaces[index] = name // a limit outlasts its interface's name
		return nil
	}
	wasLimited := k.isToBeLimited(k.interfaces[index])
	delete(k.interfaces, index)
	for _, h := range k.homes {
		err = errors.Join(err, h.gate.forget(index))
	}
	if k.isChosen() && !isGone {
		err = errors.Join(err, k.takeUp(index, name))
	} else if isGone && wasLimited {
		err = errors.Join(err, k.limits.Sweep(ctx))
	}
	return err
}

// apply leaves the gates closed if it cannot even try, and is then called again at the next ring.
func (k *keeper) apply(ctx context.Context) error {
	changes, err := k.limits.Apply(ctx, k.requests(k.enter), loader.ApplyOptions{KeepGoing: true, SkipSweep: true})
	if err != nil {
		return fmt.Errorf("the command's new traffic is held back, as its limit cannot be changed: %w", err)
	}
	return k.settle(changes)
}

// settle opens the gates, and says where the limit is not as asked.
func (k *keeper) settle(changes []loader.Change) (err error) {
	k.isStale = false
	for index := range k.interfaces {
		err = errors.Join(err, k.open(index))
	}
	for _, change := range changes {
		if change.Err != nil && !errors.Is(change.Err, loader.ErrAbsent) {
			k.say(fmt.Sprintf("the command is not limited at %s %s: %s", change.Target, change.Direction, change.Err))
		}
		for _, rule := range change.Resolved.Rules {
			if rule.Name == k.ruleName() && rule.Shared.Reason != "" {
				k.say(fmt.Sprintf("%s %s drops the command's excess instead of delaying it: %s", change.Target, change.Direction, rule.Shared.Reason))
			}
		}
	}
	return err
}

func (k *keeper) requests(edit func(*policy.Limit, policy.Direction)) (requests []loader.Request) {
	targets := k.Interfaces
	if !k.isChosen() {
		for _, name := range slices.Compact(slices.Sorted(maps.Values(k.interfaces))) {
			if name != "" {
				targets = append(targets, policy.Target{Interface: name})
			}
		}
	}
	for _, target := range targets {
		for _, direction := range slices.Sorted(maps.Keys(k.Rates)) {
			requests = append(requests, loader.Request{Target: target, Direction: direction, Edit: func(limit *policy.Limit) error {
				edit(limit, direction)
				return nil
			}})
		}
	}
	return requests
}

func (k *keeper) ruleName() string { return k.homes[0].group.name() }

// enter gives a limit one rule for each home, and those of the old sockets. All spend the bucket of the first.
func (k *keeper) enter(limit *policy.Limit, direction policy.Direction) {
	rules := []policy.Rule{{Name: k.ruleName(), Match: policy.Match{Cgroup: k.homes[0].path}}}
	rules[0].Shared.Rate = k.Rates[direction]
	for _, h := range k.homes[1:] {
		rules = append(rules, policy.Rule{Name: fmt.Sprint(k.ruleName(), ".", h.id), Match: policy.Match{Cgroup: h.path}, Joins: k.ruleName()})
	}
	for i, sockets := range k.old.matches {
		rules = append(rules, policy.Rule{Name: fmt.Sprint(k.ruleName(), ".open", i), Match: sockets.at(direction), Joins: k.ruleName()})
	}
	k.leave(limit, direction)
	// In the order of their names, rules that stay the same leave the limit unchanged.
	limit.Rules = append(limit.Rules, rules...)
	slices.SortFunc(limit.Rules, func(a, b policy.Rule) int { return strings.Compare(a.Name, b.Name) })
}

// leave removes the command's rules, and those of killed runs.
func (k *keeper) leave(limit *policy.Limit, _ policy.Direction) {
	limit.Rules = slices.DeleteFunc(limit.Rules, func(rule policy.Rule) bool {
		run := cmp.Or(rule.Joins, rule.Name)
		return run == k.ruleName() || !k.dir.IsHeld(run)
	})
}
