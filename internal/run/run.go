// Package run limits the traffic of one command and its children.
//
// The command gets a cgroup of its own, and a rule for it in a temporary limit on each interface.
// Commands share that limit, as an interface has only one queue to wait in.
package run

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/nettb/nettb/internal/state"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// Options say how a command is limited.
type Options struct {
	Loader     *loader.Loader
	Interfaces []policy.Target
	// Rates hold on each interface. A direction that has none is left alone.
	Rates map[policy.Direction]policy.Rate
	// Limited is told how each limit is enforced, before the command starts.
	Limited func(loader.Change)
}

// Run runs a command under its limits, and removes them. Once the command has ended, cmd.ProcessState
// says how, and an error is about what was left behind.
func Run(ctx context.Context, cmd *exec.Cmd, options Options) (err error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if err := asCaller(cmd); err != nil {
		return err
	}
	signals := catchSignals()
	defer signal.Stop(signals)

	// Only one rule of a limit applies to a packet, so a run inside another needs a second limit.
	parent, _ := ownCgroup() // newGroup reports the error
	limits, end, err := options.Loader.Temporary(fmt.Sprint("run ", strings.Count(parent, namePrefix)))
	if err != nil {
		return err
	}
	group, err := newGroup(ctx, state.Dir(options.Loader.StateDir()))
	if err != nil {
		return errors.Join(err, end())
	}
	defer func() {
		if group.hasCompany() {
			// An interface may be gone by now. A rule that stays goes with the next change.
			_, _ = limits.Apply(context.Background(), options.requests(group.leave), loader.ApplyOptions{KeepGoing: true})
		}
		err = errors.Join(err, end(), group.close())
	}()

	changes, err := limits.Apply(ctx, options.requests(group.enter), loader.ApplyOptions{})
	if err != nil {
		return err
	}
	for _, change := range changes {
		options.Limited(change)
	}
	if len(signals) > 0 {
		return fmt.Errorf("%s before the command started", <-signals)
	}
	return supervise(cmd, group.folder, signals)
}

func (o Options) requests(edit func(*policy.Limit, policy.Rate)) (requests []loader.Request) {
	for _, target := range o.Interfaces {
		for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
			if rate := o.Rates[direction]; !rate.IsZero() {
				requests = append(requests, loader.Request{Target: target, Direction: direction, Edit: func(limit *policy.Limit) error {
					edit(limit, rate)
					return nil
				}})
			}
		}
	}
	return requests
}

// enter adds the group's rule to the end of a limit.
func (g *group) enter(limit *policy.Limit, rate policy.Rate) {
	g.leave(limit, rate)
	rule := policy.Rule{Name: g.name(), Match: policy.Match{Cgroup: g.Cgroup}}
	rule.Shared.Rate = rate
	limit.Rules = append(limit.Rules, rule)
}

// leave removes the group's rule, and those of killed runs.
func (g *group) leave(limit *policy.Limit, _ policy.Rate) {
	limit.Rules = slices.DeleteFunc(limit.Rules, func(rule policy.Rule) bool { return rule.Name == g.name() || !g.dir.IsHeld(rule.Name) })
}
