// Package run limits the traffic of one command and its children.
//
// The command gets a cgroup of its own, and each interface a temporary limit with one rule for it.
package run

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/signal"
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

	limits, end, err := options.Loader.Temporary()
	if err != nil {
		return err
	}
	group, err := newGroup(ctx, state.Dir(options.Loader.StateDir()))
	if err != nil {
		return errors.Join(err, end())
	}
	defer func() { err = errors.Join(err, end(), group.close()) }()

	changes, err := limits.Apply(ctx, options.requests(group.Cgroup), loader.ApplyOptions{})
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

func (o Options) requests(cgroup string) (requests []loader.Request) {
	for _, target := range o.Interfaces {
		for _, direction := range []policy.Direction{policy.Egress, policy.Ingress} {
			rule := policy.Rule{Name: "run", Match: policy.Match{Cgroup: cgroup}}
			if rule.Shared.Rate = o.Rates[direction]; !rule.Shared.Rate.IsZero() {
				limit := policy.Limit{Rules: []policy.Rule{rule}}
				requests = append(requests, loader.Request{Target: target, Direction: direction, Edit: loader.Replace(limit)})
			}
		}
	}
	return requests
}
